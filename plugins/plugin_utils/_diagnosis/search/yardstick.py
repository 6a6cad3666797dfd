"""The speed that a pair of one lane must reach."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .outcomes import Outcome
from .references import Peak, find_peak, steady_reference

ALIKE = 0.85  # two speeds are alike if the lower is at least this share of the higher
WEAK_RATIO = 0.94  # a NIC that passes, but stays under this share of its peers' speed, is warned of
DUPLEX_RATIO = 0.75  # the least share of what peers reach while both directions run


def upper_quartile(speeds: Sequence[float]) -> float:
    return sorted(speeds)[3 * len(speeds) // 4] if speeds else 0.0


@dataclass(frozen=True)
class Yardstick:
    outcomes: Sequence[Outcome]
    ratio: float
    usual: float | None  # what the better pairs reach, as `steady_reference` gives it
    elsewhere: float = 0.0  # the same, on the fastest other rail
    floor: float = 0.0
    duplex_ratio: float = 0.0
    most_loss: float = 1.0

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], ratio: float, *, floor: float = 0.0) -> Yardstick:
        return cls(outcomes, ratio, steady_reference(outcomes, ratio), floor=floor)

    @cached_property
    def peak(self) -> Peak | None:
        return find_peak(self.outcomes, self.usual, self.ratio, elsewhere=self.elsewhere) if self.usual else None

    @cached_property
    def reference(self) -> float | None:
        """A peak counts until it is refuted, because a stored run cannot repeat it. The planner does that first."""
        if not self.peak:
            return self.usual
        least = self.ratio * self.peak.speed
        return statistics.median(
            speed for item in self.outcomes if item.failure is None for speed in item.speeds if speed >= least
        )

    @cached_property
    def threshold(self) -> float:
        return max(self.floor, self.ratio * (self.reference or 0.0))

    @cached_property
    def duplex_reference(self) -> float | None:
        """One high figure does no harm here: it cannot exceed what one direction reaches."""
        speeds = [item.duplex for item in self.outcomes if item.duplex and min(item.speeds) >= self.threshold]
        speeds.sort(reverse=True)
        if not speeds or not self.reference:
            return None
        alone = [item.duplex for item in self.outcomes if item.duplex and item.purpose == "alone"]
        return min(self.reference, max([speeds[len(speeds) // 10], *alone]))

    @cached_property
    def _duplex_to_one_way(self) -> float:
        least = self.duplex_ratio * (self.duplex_reference or 0.0)
        return self.threshold / least if least else 0.0

    def speed_of(self, item: Outcome) -> float:
        """Its slowest figure. That for both directions at once is scaled, so that it has the same threshold."""
        slowest = min(item.speeds) if item.speeds else self.threshold
        both = (item.duplex or 0.0) * self._duplex_to_one_way
        return both if 0 < both < slowest else slowest

    def share_of(self, item: Outcome) -> float:
        return self.speed_of(item) / self.reference if self.reference else 1.0

    def times_slower(self, item: Outcome) -> float:
        one_way = (self.reference or 0.0) / (min(item.speeds) or 1.0)
        return max(one_way, (self.duplex_reference or 0.0) / item.duplex) if item.duplex else one_way

    def is_slow(self, item: Outcome) -> bool:
        return item.failure is None and self.speed_of(item) < self.threshold

    def passes(self, item: Outcome) -> bool:
        return item.failure is None and item.loss <= self.most_loss and self.speed_of(item) >= self.threshold
