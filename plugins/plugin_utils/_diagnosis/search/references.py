"""What a healthy part reaches, by the figures of its peers."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from .outcomes import Outcome

_DRIFT = 0.01


def near_the_top(bests: Collection[float], speeds: Iterable[float], ratio: float) -> float:
    """The median of the figures that are not slow beside the best tenth of the parts.

    A plain median would sink when most pairs hold a slow NIC, and the maximum would rise with the number of hosts.
    """
    top = sorted(bests, reverse=True)[len(bests) // 10]
    return statistics.median(speed for speed in speeds if speed >= ratio * top)


def reference_speed(outcomes: Iterable[Outcome], ratio: float) -> float | None:
    best: dict[str, float] = defaultdict(float)
    speeds: list[float] = []
    for item in outcomes:
        if item.failure is None and item.speeds:
            speeds += item.speeds
            fastest = max(item.speeds)
            for host in item.hosts:
                if fastest >= best[host]:
                    best[host] = fastest
    return near_the_top(best.values(), speeds, ratio) if best else None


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
