"""How far each rank got in each process group, and who is behind."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils._core.text import counted
from .._diagnosis.votes import most_common

DEFAULT_GROUP = "0"
WORDS = frozenset({"ast enqueued", "WorkNCCL("})
_GROUP = re.compile(r"\[PG (?:ID \d+ PG )?(?:GUID )?(\w+)")
_STATUS = re.compile(r"ast enqueued (?:NCCL )?work: (-?\d{1,18}).{0,200}last completed (?:NCCL )?work: (-?\d{1,18})")
_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d{1,18})(?:, OpType=(ALLREDUCE, NumelIn=\d+|BROADCAST, NumelIn=\d+|\w+))?")
_NOT_COLLECTIVES = ("SEND", "RECV", "COALESCED")
_MOST_ENTRIES = 1_000_000
_IDLE_WEIGHT, _WAITING_WEIGHT = 9, 1


class Position(NamedTuple):
    enqueued: int
    completed: int
    operation: str | None = None  # the first that it has not completed

    @property
    def is_waiting(self) -> bool:
        return self.enqueued > self.completed


class Laggard(NamedTuple):
    rank: int
    weight: int
    reason: str


class Progress:
    def __init__(self) -> None:
        self._known: dict[tuple[str, int], Position] = {}  # by group and global rank
        self._timed_out_at: dict[tuple[str | None, int], int] = {}  # older torch names no group there
        self._calls: dict[int, set[str]] = defaultdict(set)  # by the number of a collective that timed out
        self._has_subgroups = False

    @property
    def ranks(self) -> set[int]:
        return {rank for __, rank in (*self._known, *self._timed_out_at)}

    def note(self, group: str, rank: int, position: Position) -> None:
        if len(self._known) < _MOST_ENTRIES and ((group, rank) not in self._known or position.operation):
            self._known[group, rank] = position

    def read(self, line: str, rank: int) -> None:
        group = found[1] if (found := _GROUP.search(line)) else None
        if status := _STATUS.search(line):
            self.note(group or DEFAULT_GROUP, rank, Position(max(0, int(status[1])), max(0, int(status[2]))))
        elif (group, rank) in self._timed_out_at or len(self._timed_out_at) >= _MOST_ENTRIES:
            return
        elif work := _WORK.search(line):
            self._timed_out_at[group, rank] = int(work[1])
            self._has_subgroups |= f"Rank {rank}]" not in line
            if work[2] and work[2] not in _NOT_COLLECTIVES:
                self._calls[int(work[1])].add(work[2])

    def has_mismatch(self, *, is_everybody_heard: bool) -> bool:
        """Whether ranks wait in different operations under one number. A timeout's line does not name its group."""
        if is_everybody_heard and not self._has_subgroups and any(len(calls) > 1 for calls in self._calls.values()):
            return True
        operations = defaultdict(set)
        for (group, __), position in self._known.items():
            if position.operation:
                operations[group, position.completed].add(position.operation)
        return any(len(called) > 1 for called in operations.values())

    def laggards(self) -> Iterator[Laggard]:
        groups = self._by_group()
        waiting = {rank for ranks in groups.values() for rank, position in ranks.items() if position.is_waiting}
        for group, ranks in groups.items():
            yield from _behind(group, ranks, waiting)

    def _by_group(self) -> dict[str, dict[int, Position]]:
        groups: dict[str, dict[int, Position]] = defaultdict(dict)
        for (group, rank), position in self._known.items():
            groups[group][rank] = position
        explained = {rank for (__, rank), position in self._known.items() if position.is_waiting}
        for (named, rank), number in self._timed_out_at.items():
            if named or rank not in explained:
                groups[named or DEFAULT_GROUP].setdefault(rank, Position(number, number - 1))
        return groups


def _behind(group: str, ranks: dict[int, Position], waiting: set[int]) -> Iterator[Laggard]:
    """A rank that is itself waiting, here or in another group, is more likely a victim."""
    awaited = [position.completed + 1 for position in ranks.values() if position.is_waiting]
    if not awaited:
        return
    number = most_common(awaited)
    level = {
        rank: position for rank, position in ranks.items() if position.completed + 1 == number <= position.enqueued
    }
    others = f"{counted(len(level), 'rank')} waited in collective {number} of process group {group}"
    for rank, position in ranks.items():
        if min(position.enqueued, position.completed + 1) < number:
            weight = _WAITING_WEIGHT if rank in waiting else _IDLE_WEIGHT
            place = (
                f"was still in {position.completed + 1}"
                if position.is_waiting
                else f"stopped after {position.completed}"
            )
            yield Laggard(rank, weight, f"Rank {rank} is behind: {others}, and it {place}.")
