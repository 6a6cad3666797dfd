"""Size a trial from a first short measurement, so that a slow link or a small GPU stays within its deadlines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from ....module_utils._core.text import MIB

# An operation this long is bound by bandwidth, not by latency, so a larger one would give the same figure.
LONG_ENOUGH_S = 0.1


@dataclass(frozen=True)
class Ladder:
    """The sizes to choose from. Each is `step` times the one before, and takes at most `cost` times as long."""

    first_bytes: int
    step: int
    cost: int

    def climb(self, planned_bytes: int, seconds_at: Callable[[int], float]) -> int:
        """The first size that takes long enough, or else the planned one. A fast part needs one or two looks."""
        size_bytes = self.first_bytes
        while size_bytes < planned_bytes:
            at_most_s = seconds_at(size_bytes)
            if at_most_s >= LONG_ENOUGH_S:
                return size_bytes
            while at_most_s < LONG_ENOUGH_S and size_bytes < planned_bytes:
                size_bytes *= self.step
                at_most_s *= self.cost
        return planned_bytes


MESSAGES = Ladder(first_bytes=2 * MIB, step=2, cost=2)
