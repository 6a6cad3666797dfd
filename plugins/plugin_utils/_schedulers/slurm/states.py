"""Our marks in Slurm: the state DRAIN, with a reason."""

from __future__ import annotations

import re
import zlib

from ....module_utils._core.checks import CHECKS
from ..policy import Mark, Standing
from .commands import Node, nodes, slurm

# It ends our reasons, with the terms and the tests that the node must pass again. sinfo -R shows only a reason's start.
# Slurm adds what happens to the node later, such as " : reboot issued" and " : Not responding".
_MARK = re.compile(r"(.*?) ?(?:\[terms: ([^\[\]]*)\] )?\[preflight: ([\w.,-]+)\](?: : .*)?$")
_CHECKSUM = "sum="  # among the terms. It is that of our own text, which an operator may quote in theirs
_START_OF_A_FINDING = re.compile(r"([a-z_]+\.[a-z_]+) [^ ]*: ")  # its check and its part
_SILENT = "Not responding"  # Slurm's own reason, which nobody has chosen
_MAY_HIDE_A_DRAIN = ("reboot", "inval")  # sinfo shows these states in its place


class Slurm:
    name = "Slurm"

    def standings(self) -> dict[str, Standing]:
        return {name: _standing(node) for name, node in nodes().items()}

    def drain(self, node: str, mark: Mark) -> None:
        record, reason = mark.to_json(), mark.reason.replace('"', "'")
        reason += f" [terms: {' '.join([*record['terms'], _checksum(reason)])}]"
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


def _checksum(reason: str) -> str:
    return f"{_CHECKSUM}{zlib.crc32(reason.strip().encode(errors='replace')):08x}"


def _is_as_we_wrote_it(reason: str, terms: list[str]) -> bool:
    """A mark of an earlier release has no checksum. It is a quotation if other words stand before its finding."""
    if any(term.startswith(_CHECKSUM) for term in terms):
        return _checksum(reason) in terms
    for found in _START_OF_A_FINDING.finditer(reason):
        if found[1] in CHECKS:
            return found.start() == 0
    return True


def _our_mark(node: Node) -> Mark | None:
    found = _MARK.match(node.reason)
    if not found:
        return None
    reason, words = found[1], (found[2] or "").split()
    if not _is_as_we_wrote_it(reason, words):
        return None
    terms = None if found[2] is None else [word for word in words if not word.startswith(_CHECKSUM)]
    return Mark.load({"reason": reason, "terms": terms, "tests": found[3].split(",")}, node.reason_time_s)


def _standing(node: Node) -> Standing:
    """A node in service may still show the reason of an earlier drain, which then means nothing."""
    may_be_drained = node.is_drained or node.state.startswith(_MAY_HIDE_A_DRAIN)
    if may_be_drained and (mark := _our_mark(node)):
        return Standing(mark, is_idle=False, hostname=node.hostname)
    was_set_down = node.state.startswith("down") and not node.reason.endswith(_SILENT)
    is_held = node.is_drained or (bool(node.reason) and (may_be_drained or was_set_down))
    held = f"{node.state}: {node.reason}" if is_held else None
    return Standing(held=held, is_idle=node.state == "idle", hostname=node.hostname)
