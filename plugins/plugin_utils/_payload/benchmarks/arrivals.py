"""The speed of a stream, from the times at which its steps arrived."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

_START_SKEW_S = 0.002  # by which a sender may start after its receiver


def steps_per_s(arrivals_s: Sequence[float], turn_s: float) -> float:
    """The times count from the start of the turn. The other streams stop after `turn_s`, so the rest is not timed.

    A busy host notes an arrival late, and never early. So the speed is taken between the most punctual arrival near
    the start and the most punctual one near the end. That also leaves out the burst that an idle link lets through.
    """
    timed_s = arrivals_s[: bisect_left(arrivals_s, turn_s) + 1]
    mean_s = timed_s[-1] / len(timed_s)

    def lateness_s(step: int) -> float:
        return timed_s[step] - step * mean_s

    first_quarter = range(bisect_left(timed_s, turn_s / 4))
    first = min(first_quarter, key=lateness_s, default=0)
    last_from_s = max(turn_s * 3 / 4, timed_s[first] + turn_s / 2)
    last_quarter = range(bisect_left(timed_s, last_from_s), len(timed_s))
    if not last_quarter:  # it was very slow, or it stalled at the start
        return 1 / mean_s
    last = min(last_quarter, key=lateness_s)
    between = (last - first) / (timed_s[last] - timed_s[first])
    # Where all the early arrivals were noted late, that is too fast. But nothing was sent before the start.
    since_the_start = (last + 1) / (timed_s[last] - _START_SKEW_S)
    return min(between, since_the_start)
