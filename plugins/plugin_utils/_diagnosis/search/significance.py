"""Whether one variant's figures are better than another's by more than chance."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence


def gain(speeds: Sequence[float], usual: Sequence[float]) -> float:
    return statistics.geometric_mean(speeds) / statistics.geometric_mean(usual) - 1


def spread(speeds: Sequence[float]) -> float:
    """The standard deviation, as a share."""
    return statistics.stdev(map(math.log, speeds)) if len(speeds) > 1 else 0.0


def is_faster(speeds: Sequence[float], usual: Sequence[float], *, chance: float) -> bool:
    """Student's test on the logarithms. `chance` is how often it may say so of two that are the same."""
    return math.log1p(gain(speeds, usual)) > _margin(speeds, usual, chance)


def gain_range(speeds: Sequence[float], usual: Sequence[float]) -> list[float] | None:
    """The gain's 95% confidence interval, once both have been measured often enough to give one."""
    if min(len(speeds), len(usual)) < 3:
        return None
    middle, margin = math.log1p(gain(speeds, usual)), _margin(speeds, usual, 0.025)
    return [math.expm1(middle - margin), math.expm1(middle + margin)]


def _margin(speeds: Sequence[float], usual: Sequence[float], chance: float) -> float:
    freedom = len(speeds) + len(usual) - 2
    variance = ((len(speeds) - 1) * spread(speeds) ** 2 + (len(usual) - 1) * spread(usual) ** 2) / freedom
    error = math.sqrt(variance * (1 / len(speeds) + 1 / len(usual)))
    return student_quantile(1 - chance, freedom) * error


def student_quantile(share: float, freedom: int) -> float:
    """By its expansion around the normal distribution's."""
    z = statistics.NormalDist().inv_cdf(share)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return sum(term / freedom**power for power, term in enumerate(terms))
