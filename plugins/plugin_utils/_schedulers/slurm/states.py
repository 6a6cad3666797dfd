"""Our marks in Slurm: the state DRAIN, with a reason."""

from __future__ import annotations

import re

from ..policy import Mark, Standing
from .commands import Node, nodes, slurm

# It ends our reasons, with the terms and the tests that the node must pass again. sinfo -R shows only a reason's start.
# Slurm adds what happens to the node later, such as " : reboot issued" and " : Not responding".
_MARK = re.compile(r"(.*?) ?(?:\[terms: ([^\[\]]*)\] )?\[preflight: ([\w.,-]+)\](?: : .*)?$")
_SILENT = "Not responding"  # Slurm's own reason, which nobody has chosen
_MAY_HIDE_A_DRAIN = ("reboot", "inval")  # sinfo shows these states in its place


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
        """A current Slurm that keeps no accounts does not clear the reason, so our mark is overwritten."""
        slurm("scontrol", "update", f"NodeName={node}", "State=RESUME", "Reason=resumed by preflight")


def _standing(node: Node) -> Standing:
    """A node in service may still show the reason of an earlier drain, which then means nothing."""
    may_be_drained = node.is_drained or node.state.startswith(_MAY_HIDE_A_DRAIN)
    ours = _MARK.match(node.reason) if may_be_drained else None
    if ours:
        terms = None if ours[2] is None else ours[2].split()
        record = {"reason": ours[1], "terms": terms, "tests": ours[3].split(",")}
        return Standing(Mark.load(record, node.reason_time_s), is_idle=False, hostname=node.hostname)
    was_set_down = node.state.startswith("down") and not node.reason.endswith(_SILENT)
    is_held = node.is_drained or (bool(node.reason) and (may_be_drained or was_set_down))
    held = f"{node.state}: {node.reason}" if is_held else None
    return Standing(held=held, is_idle=node.state == "idle", hostname=node.hostname)
