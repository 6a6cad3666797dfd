"""NCCL's RAS report, as `ncclras` prints it in text or JSON."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Callable

from ...module_utils._core.records import Json
from .kinds import Kind, Role

Add = Callable[[Kind, str, str], None]  # the kind, the node and the line

_MISSING = Kind("a process that NCCL's RAS cannot reach", Role.UNCLEAR, 9)
_BEHIND = Kind("a rank that NCCL's RAS shows behind the others", Role.UNCLEAR, 8)
_ERROR = Kind("a rank that reported an error to NCCL's RAS", Role.UNCLEAR, 2)
WORDS = frozenset({
    "communicator data", "considered dead", " reported ", "MISMATCH", "outlier", "operation counts", " launched ",
    " on node ",
})  # fmt: skip
_PROCESS = re.compile(r"(?:Process \d+|Rank \d+ .{0,200}process \d+) on node (\w[\w.:-]*)")
_REPORTED = re.compile(r"anks? (?:\d+ )?reported ")
_LAUNCHED = re.compile(r"ha(?:s|ve) (?:launched up to operation (\d{1,18})|not launched any operations)")


class RasText:
    """A heading says what the processes below it have in common."""

    def __init__(self, add: Add) -> None:
        self._add = add
        self._kind: Kind | None = None
        self._furthest = 0

    def read(self, line: str) -> bool:
        """Returns whether the line named a process."""
        if "Missing communicator data" in line or "considered dead" in line:
            self._kind = _MISSING
        elif _REPORTED.search(line):
            self._kind = _ERROR
        elif "MISMATCH" in line or "outlier" in line or "operation counts" in line:
            self._kind, self._furthest = None, 0
        elif launched := _LAUNCHED.search(line):  # the count that most ranks have comes first
            count = int(launched[1] or 0)
            self._furthest = max(self._furthest, count)
            self._kind = _BEHIND if count < self._furthest else None
        process = _PROCESS.search(line) if "rocess " in line else None
        if process and self._kind:
            self._add(self._kind, process[1], line)
        return bool(process)


def read_json(report: Json, add: Add) -> None:
    for communicator in report["communicators"]:
        for rank in communicator.get("missing_ranks", ()):
            add(_MISSING, str(rank["host"]), f"Rank {rank['rank']} is missing.")
        furthest: dict[str, int] = defaultdict(int)
        for rank in communicator["ranks"]:
            for operation, count in rank["collective_counts"].items():
                furthest[operation] = max(furthest[operation], count)
        for rank in communicator["ranks"]:
            if rank["status"].get("async_error"):
                add(_ERROR, str(rank["host"]), f"Rank {rank['rank']} has error {rank['status']['async_error']}.")
            for operation, count in rank["collective_counts"].items():
                if count < furthest[operation]:
                    words = f"Rank {rank['rank']} has launched {count} of {furthest[operation]} {operation} operations."
                    add(_BEHIND, str(rank["host"]), words)
