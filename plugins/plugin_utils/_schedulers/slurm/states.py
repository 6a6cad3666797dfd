"""Our marks in Slurm: the state DRAIN, with a reason."""

from __future__ import annotations

import re

from ..policy import Mark, Standing
from .commands import Node, nodes, slurm

# It ends our reasons, with the terms and the tests that the node must pass again. sinfo -R shows only a reason's start.
# Slurm adds what happens to the node later, such as " : reboot issued" and " : Not responding".
_MARK = re.compile(r"(.*?) ?(?:\[terms: ([^\[\]]*)\] )?\[preflight: ([\w.,-]+)\](?: : .*)?$")
_SILENT = "Not responding"  # Slurm's own reason, which nobody has chosen


class Slurm:
    name = "Slurm"

    def standings(self) -> dict[str, Standing]:
        return {name: _standing(node) for name, node in nodes().items()}

    def drain(self, node: str, mark: Mark) -> None:
        record, reason = mark.to_json(), mark.reason.replace('"', "'")
        if record["terms"] is not None:
            reason += f" [terms: {' '.join(record['terms'])}]"
        slurm(
            "scontrol",
            "update",
            f"NodeName={node}",
            "State=DRAIN",
            f"Reason={reason} [preflight: {','.join(record['tests'])}]",
        )

    def resume(self, node: str) -> None:
        slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")


def _standing(node: Node) -> Standing:
    # While a node reboots, or its registration is invalid, sinfo shows that in place of the drain.
    ours = _MARK.match(node.reason) if node.is_drained or node.is_down else None
    if ours:
        terms = None if ours[2] is None else ours[2].split()
        record = {"reason": ours[1], "terms": terms, "tests": ours[3].split(",")}
        return Standing(Mark.load(record, node.reason_time_s), is_idle=False, hostname=node.hostname)
    is_held = node.is_drained or node.reason not in ("", _SILENT)
    held = f"{node.state}: {node.reason}" if is_held else None
    return Standing(held=held, is_idle=node.state == "idle", hostname=node.hostname)
