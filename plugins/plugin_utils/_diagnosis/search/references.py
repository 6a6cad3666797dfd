"""What a healthy part reaches, by the figures of its peers."""

from __future__ import annotations

import heapq
import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .outcomes import Outcome

_DRIFT = 0.01
_REPEATS_THAT_REFUTE_A_PEAK = 2
_MOST_REFUTED_PEAKS = 2  # more are only the tail of the noise
_NEAR_ANOTHER_RAIL = 1.1


class Peak(NamedTuple):
    """A pair that is far faster than most. Either most are slow, or its figures are wrong."""

    hosts: frozenset[str]
    speed: float
    is_proven: bool


def near_the_top(bests: Collection[float], speeds: Iterable[float], ratio: float, *, most: float = math.inf) -> float:
    """The median of the figures that are not slow beside the best tenth of the parts.

    A plain median would sink when most pairs hold a slow NIC, and the maximum would rise with the number of hosts.
    """
    top = min(most, sorted(bests, reverse=True)[len(bests) // 10])
    return statistics.median(speed for speed in speeds if ratio * top <= speed <= most / ratio)


def second_best(speeds: Collection[float]) -> float:
    """No single figure may set a reference."""
    return heapq.nlargest(2, speeds)[-1]


def reference_speed(outcomes: Iterable[Outcome], ratio: float, *, least_trials: int = 2) -> float | None:
    """From `least_trials` on, the fastest trial alone cannot set it."""
    best: dict[str, float] = defaultdict(float)
    speeds: list[float] = []
    by_trial = []
    for item in outcomes:
        if item.failure is None and item.speeds:
            speeds += item.speeds
            fastest = max(item.speeds)
            by_trial.append(fastest)
            for host in item.hosts:
                if fastest >= best[host]:
                    best[host] = fastest
    if not best:
        return None
    most = second_best(by_trial) if len(by_trial) >= least_trials else math.inf
    return near_the_top(best.values(), speeds, ratio, most=most)


def find_peak(outcomes: Sequence[Outcome], usual: float, ratio: float, *, elsewhere: float) -> Peak | None:
    """A repeat proves or refutes it. So does `elsewhere`, the speed that another rail usually reaches."""
    for best in _best_trials_of_fast_pairs(outcomes, usual / ratio)[:_MOST_REFUTED_PEAKS]:
        speed = min(best.speeds)
        if speed <= _NEAR_ANOTHER_RAIL * elsewhere:
            return Peak(best.hosts, speed, is_proven=True)
        others = [item for item in outcomes if item.hosts == best.hosts and item is not best]
        again = max(map(_slower_direction, others), default=0.0)
        is_nearer_the_peak = again > (usual + speed) / 2
        if is_nearer_the_peak:
            return Peak(best.hosts, again, is_proven=True)
        is_refuted = sum(item.round > best.round for item in others) >= _REPEATS_THAT_REFUTE_A_PEAK
        if not is_refuted:
            return Peak(best.hosts, speed, is_proven=False)
    return None


def _slower_direction(item: Outcome) -> float:
    return min(item.speeds) if item.speeds and item.failure is None else 0.0


def _best_trials_of_fast_pairs(outcomes: Sequence[Outcome], least: float) -> list[Outcome]:
    """Fastest first."""
    fast = [item for item in outcomes if _slower_direction(item) > least]
    best: dict[frozenset[str], Outcome] = {}
    for item in sorted(fast, key=_slower_direction, reverse=True):
        best.setdefault(item.hosts, item)
    return list(best.values())


def steady_reference(outcomes: Sequence[Outcome], ratio: float) -> float | None:
    """The first round's, while later ones barely move it: a bar that creeps would reopen the pairs that just passed."""
    first_round = [item for item in outcomes if item.round == outcomes[0].round]
    first = reference_speed(first_round, ratio)
    whole = first if len(first_round) == len(outcomes) else reference_speed(outcomes, ratio)
    if first and whole and abs(first / whole - 1) < _DRIFT:
        return first
    return whole


def usual_loss(rails: Iterable[Sequence[Outcome]]) -> float:
    """What the better pairs of the best rail lose."""
    usual = []
    for outcomes in rails:
        losses = sorted(item.loss for item in outcomes if item.failure is None)
        if losses:
            usual.append(losses[len(losses) // 10])
    return min(usual, default=0.0)
