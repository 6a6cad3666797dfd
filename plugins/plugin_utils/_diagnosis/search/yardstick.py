"""What a healthy part reaches, by the measurements of its peers, and so what a pair must reach."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .outcomes import ALIKE, REPEATS, Outcome

WEAK_RATIO = 0.94  # a NIC that passes, but stays under this share of its peers' speed, is warned of


def upper_quartile(speeds: Sequence[float]) -> float:
    """Of three or more it is never the highest, because one high reading must not set the speed for all."""
    if len(speeds) < REPEATS:
        return max(speeds, default=0.0)
    return sorted(speeds)[min(3 * len(speeds) // 4, len(speeds) - 2)]


def reference_speed(outcomes: Iterable[Outcome], ratio: float) -> float | None:
    """The median of the speeds that are not slow beside the fastest ones.

    A plain median would sink when most pairs hold a slow NIC.
    """
    by_set = defaultdict(list)
    for item in outcomes:
        if item.failure is None and item.speeds:
            by_set[item.hosts].append(item)
    if not by_set:
        return None
    telling = [_telling(own) for own in by_set.values()]
    speeds = [speed for item in telling for speed in item.speeds]
    # The fastest pair may be the only healthy one. Its turns have repeated its speed, if that stood out.
    top = max([upper_quartile(speeds), *(min(item.speeds) for item in telling if len(item.hosts) == 2)])
    return statistics.median([speed for speed in speeds if speed >= ratio * top])


def _telling(trials: Sequence[Outcome]) -> Outcome:
    """Of one set: its best trial, or the second best if it was measured twice more."""
    if len(trials) == 1:
        return trials[0]
    return sorted(trials, key=lambda item: min(item.speeds))[-2 if len(trials) >= REPEATS else -1]


class Yardstick:
    """For the two-host trials of one lane."""

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        ratio: float,
        *,
        floor: float = 0.0,
        duplex_ratio: float = 0.0,
        most_loss: float = 1.0,
    ) -> None:
        self.outcomes, self.most_loss = outcomes, most_loss
        self.reference = reference_speed(outcomes, ratio)
        self.threshold = max(floor, ratio * (self.reference or 0.0))
        self.duplex_reference = self._usual_duplex()
        self.duplex_threshold = duplex_ratio * (self.duplex_reference or 0.0)
        self.passed: list[Outcome] = []
        self.failed: list[Outcome] = []
        for item in outcomes:
            if self.passes(item):
                self.passed.append(item)
            else:
                self.failed.append(item)
        self._best_pass = {host: item for item in sorted(self.passed, key=self.speed_of) for host in item.hosts}
        self.bests = self._speeds_of_the_best_passes()
        self.level = upper_quartile(self.bests)  # unlike the reference, it does not sink where many NICs are weak

    @property
    def duplex_share(self) -> float:
        return self.duplex_reference / self.reference if self.duplex_reference and self.reference else 1.0

    def _usual_duplex(self) -> float | None:
        """One high reading does no harm here, because it cannot exceed what one direction reaches."""
        fast = [item for item in self.outcomes if item.duplex and min(item.speeds) >= self.threshold]
        if not fast or not self.reference:
            return None
        alone = [item.duplex for item in fast if item.load == 1]
        return min(self.reference, max([upper_quartile([item.duplex for item in fast]), *alone]))

    def _speeds_of_the_best_passes(self) -> list[float]:
        """Each pair once, and no other trials, so that retests do not weigh them towards the weak hosts."""
        by_pair = {item.hosts: item for item in self._best_pass.values()}
        return [speed for item in by_pair.values() for speed in item.speeds]

    def may_be_the_partners(self, failure: Outcome, partner: str) -> bool:
        """A partner that lies on the threshold passes and fails by turns, whoever is at the other end."""
        best = self.speed_of(self._best_pass[partner])
        is_weak = best < WEAK_RATIO * (self.reference or 0.0)
        return is_weak and self.is_slow(failure) and self.speed_of(failure) > ALIKE * best

    def speed_of(self, item: Outcome) -> float:
        """Its slowest measurement. That for both directions at once is scaled, so that it has the same threshold."""
        slowest = min(item.speeds) if item.speeds else self.threshold
        if item.duplex and self.duplex_threshold:
            return min(slowest, item.duplex * self.threshold / self.duplex_threshold)
        return slowest

    def share_of(self, item: Outcome) -> float:
        return self.speed_of(item) / self.reference if self.reference else 1.0

    def is_slow(self, item: Outcome) -> bool:
        return item.failure is None and self.speed_of(item) < self.threshold

    def passes(self, item: Outcome) -> bool:
        return item.failure is None and item.loss <= self.most_loss and self.speed_of(item) >= self.threshold
