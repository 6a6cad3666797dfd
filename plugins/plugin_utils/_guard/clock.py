"""A clock for deadlines that stands still while this process does."""

from __future__ import annotations

import time

TICK_S = 0.1
_LONGEST_STEP_S = 1.0


class Clock:
    """Slurm can suspend a whole job for hours. When it resumes, no host is lost and nothing has stalled.

    It must be read several times a second.
    """

    def __init__(self) -> None:
        self._read_at_s = time.monotonic()
        self._elapsed_s = 0.0

    def now_s(self) -> float:
        before_s, self._read_at_s = self._read_at_s, time.monotonic()
        self._elapsed_s += min(_LONGEST_STEP_S, self._read_at_s - before_s)
        return self._elapsed_s
