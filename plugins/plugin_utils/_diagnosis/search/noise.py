"""How much healthy measurements scatter, and so how many slow ones are beyond chance."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .outcomes import ALIKE, REPEATS, Outcome

MOST_SLOW_TRIALS = 12  # what these do not decide is too noisy to judge
FALSE_ALARMS_A_PART = 1e-5
_FALSE_ALARMS_A_RUN = 0.001
FAILS_BY_ACCIDENT = 0.001  # the share of trials between sound parts that fail in all their turns
_UNSEEN_PASSES = 20  # so that one slowdown among few trials is not taken for their habit
DEVIATIONS = 3  # a measurement within so many standard deviations of a threshold may lie on either side of it


def spread_of(samples: Iterable[Sequence[float]]) -> float:
    """The standard deviation, as a share. Each sample holds speeds that should be equal.

    Faults and traffic only make things slower, so it is taken from the speeds above the median.
    """
    gaps: list[float] = []
    for speeds in samples:
        if len(speeds) > 1 and (middle := statistics.median(speeds)):
            for_few = math.sqrt(len(speeds) / (len(speeds) - 1))
            gaps += [for_few * (speed / middle - 1) for speed in sorted(speeds)[len(speeds) // 2 :]]
    return statistics.fmean(gaps) * math.sqrt(math.pi / 2) if gaps else 0.0


@dataclass(frozen=True)
class Noise:
    """Speeds are shares of the reference."""

    spread: float
    parts: int  # each of which could be unlucky
    slow_once: Sequence[float] = ()  # the first speeds of parts that passed when repeated, where a test takes no turns

    def chance_of(self, share: float) -> float:
        """That a healthy part is this slow in one trial: as often as others were, or as a bell curve says."""
        seen = sum(ALIKE * other <= share for other in self.slow_once) / (self.parts + _UNSEEN_PASSES)
        # The reference is a measurement too, and its noise adds to that of the part.
        by_the_curve = math.erfc(max(0.0, 1 - share) / self.spread / 2) if self.spread else 0.0
        return min(1.0, seen + by_the_curve)

    def is_beyond_chance(self, shares: Sequence[float]) -> bool:
        """For slow trials in a row. The mildest counts: one deep slowdown must not carry the others."""
        allowed = min(FALSE_ALARMS_A_PART, _FALSE_ALARMS_A_RUN / max(1, self.parts))
        return self.chance_of(max(shares)) ** len(shares) <= allowed


def is_lasting(failures: Sequence[Outcome], trials: int) -> bool:
    """Whether these of so many trials have a cause that stays. A whole round can be upset, so one is left out."""
    count = len(failures) - max(Counter(item.round for item in failures).values(), default=0)
    log_of_chance = math.log(math.comb(max(trials, count), count)) + count * math.log(FAILS_BY_ACCIDENT)
    return count >= REPEATS and log_of_chance <= math.log(FALSE_ALARMS_A_PART)
