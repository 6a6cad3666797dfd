"""Which progress of a run is printed as a line of its own, so that a log stays short whatever the number of hosts."""

from __future__ import annotations

import fcntl
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, NamedTuple

from ....module_utils._core.records import from_json
from ....module_utils._core.text import counted, duration
from .shelves import Log, Shelf

MOST_LINES = 30  # of a healthy run, with its summary
_LEAST_GAP_S = 10  # before one of a stage's later lines


class _Allowance(NamedTuple):
    first: int  # lines that are printed as they come
    later: int  # lines that are spread over the rest of the stage


_LINES_OF_STAGES = {
    "inspection": _Allowance(1, 1),
    "venv": _Allowance(1, 1),
    "launch": _Allowance(1, 0),
    "rounds": _Allowance(4, 2),
    "soak": _Allowance(1, 3),
    "tuning": _Allowance(1, 3),
}
_WORDS_OF_STAGES = {
    "inspection": "inspecting {hosts}",
    "venv": "preparing the venv on {hosts}",
    "launch": "starting the tests on {hosts}",
}


@dataclass(frozen=True)
class Progress:
    text: str
    stage: str | None = None  # None for news, such as a lost host, which is always printed
    share: float = 0  # of the stage, that is done


@dataclass(frozen=True)
class Printed:
    """A line of progress that is in the log."""

    stage: str | None
    at_s: float


def deserves_a_line(progress: Progress, printed: list[Printed], now_s: float) -> bool:
    if progress.stage is None:
        return True
    allowance = _LINES_OF_STAGES[progress.stage]
    so_far = sum(line.stage == progress.stage for line in printed)
    if so_far < allowance.first:
        return True
    later = so_far - allowance.first
    if later >= allowance.later or now_s - printed[-1].at_s < _LEAST_GAP_S:
        return False
    return progress.share >= (later + 1) / (allowance.later + 1)


@dataclass(frozen=True)
class Tally:
    """Of a stage in which each host takes one step."""

    hosts: int
    usual_s: float = 0  # for a step that may be long, how long it takes then
    begun: int = 0
    done: int = 0
    began_s: float = 0
    first_done_s: float = 0
    first_wave: int = 0  # the hosts that had begun when the first was done. They end together, so they give no rate

    def with_one_begun(self) -> Tally:
        return replace(self, begun=self.begun + 1, began_s=self.began_s or time.monotonic())

    def with_one_done(self) -> Tally:
        if self.done:
            return replace(self, done=min(self.hosts, self.done + 1))
        return replace(self, done=1, first_done_s=time.monotonic(), first_wave=self.begun)

    def progress(self, stage: str, now_s: float) -> Progress:
        parts = [_WORDS_OF_STAGES[stage].format(hosts=counted(self.hosts, "host"))]
        if self.done:
            parts.append(f"{self.done} done")
        if time_left := self._time_left(now_s):
            parts.append(time_left)
        return Progress("; ".join(parts), stage, self.done / self.hosts)

    def _time_left(self, now_s: float) -> str | None:
        if self.first_wave < self.done < self.hosts:
            each_s = (now_s - self.first_done_s) / (self.done - self.first_wave)
            return f"about {duration(max(1, each_s * (self.hosts - self.done)))} left"
        if self.done or not self.usual_s:
            return None
        spent_s = now_s - self.began_s
        if spent_s < self.usual_s:
            return f"a build has roughly {math.ceil((self.usual_s - spent_s) / 60)} min left"
        return f"{duration(spent_s)} so far, longer than usual"


class ProgressBook:
    """What the processes of a run share about its progress. A full disk must not end a run for the sake of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._printed = Log[Printed](folder, "printed", partial(from_json, Printed))
        self._tallies = Shelf[Tally](folder, "tally", partial(from_json, Tally))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(OSError):
                yield
        finally:
            os.close(descriptor)

    def takes_a_line(self, progress: Progress) -> bool:
        """If so, it counts as printed."""
        is_due = True
        with self._alone():
            is_due = deserves_a_line(progress, self._printed.entries(), time.monotonic())
            if is_due:
                self._printed.append(values=[Printed(progress.stage, time.monotonic())])
        return is_due

    def lines_left(self) -> int:
        return MOST_LINES - len(self._printed.entries())

    def expect(self, stage: str, hosts: int, usual_s: float = 0) -> None:
        self._tallies.put(stage, value=Tally(hosts, usual_s))

    def count(self, stage: str, change: Callable[[Tally], Tally]) -> Progress:
        with self._alone():
            self._tallies.put(stage, value=change(self._tallies.take(stage)))
        return self.of(stage)

    def of(self, stage: str) -> Progress:
        return self._tallies.take(stage).progress(stage, time.monotonic())
