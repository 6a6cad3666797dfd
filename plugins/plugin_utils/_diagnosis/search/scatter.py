"""How much healthy figures scatter, and so how many slow ones in a row are beyond chance."""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

MOST_SLOW_TRIALS = 12  # what these do not decide is too noisy to judge
NOISY = 0.05
_FALSE_ALARMS_A_RUN = 0.001
_FALSE_ALARMS_A_PART = 1e-5
_BETWEEN_THOSE_QUANTILES = 0.851  # standard deviations, from two thirds to nine tenths of a bell curve
_ON_THE_THRESHOLD = 3  # standard deviations
_RARE = 0.02
_UNSEEN_PASSES = 20  # so that one dip among few trials is not taken for their habit
_ABOUT_AS_SLOW = 1.1
_DOUBT_OF_FEW_TRIALS = 1.5
_REFERENCE_MAY_BE_HIGH = 0.5  # by so many standard deviations, as it is taken from the better figures
_WIDER_THAN_IT_SEEMS = 1.2  # the spread is taken from figures that passed, which leaves out the lowest


@dataclass(frozen=True)
class Scatter:
    """Speeds are shares of the reference."""

    spread: float  # the standard deviation of one figure
    slow_once: Sequence[float]  # of the trials that were slow, and passed when repeated
    trials: int  # those, and the ones that passed
    parts: int  # each of which could be unlucky
    threshold: float

    def is_a_dip(self, share: float) -> bool:
        """A part that lies on the threshold passes and fails by turns, without ever changing."""
        return share < self.threshold - _ON_THE_THRESHOLD * self.spread and self.chance_by_noise(share) < _RARE

    @cached_property
    def _sorted_dips(self) -> list[float]:
        return sorted(filter(self.is_a_dip, self.slow_once))

    @property
    def least_chance(self) -> float:
        return min(_FALSE_ALARMS_A_PART, _FALSE_ALARMS_A_RUN / max(1, self.parts))

    def chance_of(self, share: float, *, own_dips: int = 0) -> float:
        """That a healthy part is this slow in one trial: as often as others were, or as a bell curve says."""
        as_slow = bisect.bisect_right(self._sorted_dips, _ABOUT_AS_SLOW * share) - own_dips
        seen = max(0, as_slow) / (self.trials + _UNSEEN_PASSES)
        return min(1.0, seen + self.chance_by_noise(share))

    def chance_by_noise(self, share: float) -> float:
        """For a trial of two figures. The fewer trials the spread comes from, the wider it may really be."""
        spread = self.spread * (_WIDER_THAN_IT_SEEMS + _DOUBT_OF_FEW_TRIALS / math.sqrt(1 + self.trials))
        shortfall = max(0.0, 1 - share - _REFERENCE_MAY_BE_HIGH * spread)
        return math.erfc(shortfall / spread / math.sqrt(2)) if spread else 0.0

    def is_beyond_chance(self, chances: Sequence[float], *, among_trials: int = 0) -> bool:
        """For slow trials in a row, or for so many among more trials."""
        ways = math.comb(max(among_trials, len(chances)), len(chances))
        # By the mildest of them: one deep dip, which any trial may have, must not carry the others.
        return ways * max(chances) ** len(chances) <= self.least_chance


def spread_between_directions(trials: Iterable[Sequence[float]]) -> float:
    """A slow NIC or uplink mostly slows both directions alike, so their difference is noise alone."""
    gaps = [abs(both[0] - both[1]) / (both[0] + both[1]) for both in trials if len(both) == 2 and both[0]]
    return statistics.fmean(gaps) * math.sqrt(math.pi) if gaps else 0.0


def spread_of_the_faster_half(ordered: Sequence[float]) -> float:
    """Faults only make things slower."""
    last = len(ordered) - 1
    upper, lower = ordered[9 * last // 10], ordered[2 * last // 3]
    return (upper / lower - 1) / _BETWEEN_THOSE_QUANTILES if lower else 0.0
