"""What a rail's uplinks carry while all pairs send at once. Leaves are compared with each other, as NICs are."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .noise import FALSE_ALARMS_A_PART
from .outcomes import ALIKE, REPEATS, Outcome
from .pair_evidence import PairEvidence
from .significance import is_faster
from .yardstick import DUPLEX_RATIO, upper_quartile

# Where flows only collide under ECMP, some pairs keep more than this share of their speed. On full uplinks none does.
_FULL = 0.6


class Load(NamedTuple):
    """One round in which nearly all of a leaf's hosts crossed its uplinks. Speeds are in GB/s, each way."""

    own: list[Outcome]
    others: list[Outcome]  # the crossings between other leaves
    carried: float
    peers_carried: float

    @property
    def is_narrow(self) -> bool:
        """Both must hold: a leaf with few hosts carries little, and one with many gives each of them little."""
        own, others = (statistics.fmean(_speeds(trials)) for trials in (self.own, self.others))
        return own < DUPLEX_RATIO * others and self.carried < ALIKE * self.peers_carried


class Uplinks:
    def __init__(self, evidence: PairEvidence) -> None:
        self._trials, yardstick = evidence.trials, evidence.yardstick
        self._full_speed = yardstick.duplex_reference or yardstick.reference or 1.0
        sound = {host for host in evidence.healthy if self._trials.leaves.get(host) not in evidence.failed_leaves}
        crowded = filter(self._trials.was_crowded, yardstick.outcomes)
        telling = (*yardstick.passed, *crowded, *evidence.paths.by_design)
        crossings = [item for item in telling if item.hosts <= sound and not self._trials.share_a_leaf(item.hosts)]
        loads = self._loads(crossings, Counter(map(self._trials.leaves.get, sound)))
        suspects = {leaf: own for leaf, own in loads.items() if all(load.is_narrow for load in own)}
        self.narrow = {leaf: own for leaf, own in suspects.items() if _is_proven(own)}
        self.are_in_doubt = len(self.narrow) < len(suspects)
        crossings = [item for item in crossings if self._trials.leaves_crossed(item.hosts).isdisjoint(self.narrow)]
        slow_paths = [item for own in evidence.paths.broken.values() for item in own if item.loaded]
        slowed = [item for item in (*crossings, *slow_paths) if item.loaded < yardstick.duplex_threshold]
        # The share of its speed that a ring can count on, as it goes at the pace of its slowest hop.
        self.worst_share = min(map(self.share_of, slowed)) if len(slowed) > 1 else 1.0
        by_round = _by_round(crossings).values()
        self.fullest: list[Outcome] = max(by_round, key=lambda own: sum(map(self._is_slowed, own)), default=[])
        self.slowed = sorted(filter(self._is_slowed, self.fullest), key=self.share_of)

    def share_of(self, item: Outcome) -> float:
        return item.loaded / self._full_speed

    def _is_slowed(self, item: Outcome) -> bool:
        return self.share_of(item) < ALIKE

    def _loads(self, crossings: Sequence[Outcome], sizes: Counter[str | None]) -> dict[str, list[Load]]:
        found = defaultdict(list)
        for trials in _by_round([item for item in crossings if self._trials.leaves_crossed(item.hosts)]).values():
            through = defaultdict(list)
            for item in trials:
                for leaf in self._trials.leaves_crossed(item.hosts):
                    through[leaf].append(item)
            carried = {leaf: sum(_speeds(own)) for leaf, own in through.items()}
            for leaf, own in through.items():
                if 2 * len(own) > sizes[leaf] > 1 and len(own) < len(trials):
                    others = [item for item in trials if leaf not in map(self._trials.leaves.get, item.hosts)]
                    peers = statistics.median_high(total for other, total in carried.items() if other != leaf)
                    found[leaf].append(Load(own, others, carried[leaf], peers))
        return found

    @property
    def oversubscription(self) -> float | None:
        """How many times slower pairs are when all cross at once, where more than collisions must be the cause."""
        crossing = [item for item in self.fullest if self._trials.leaves_crossed(item.hosts)] or self.slowed
        if len(self.slowed) < 2 or max(map(self.share_of, crossing)) >= _FULL:
            return None
        return 1 / statistics.median(map(self.share_of, crossing))

    @property
    def is_uneven(self) -> bool:
        """Uplinks that are all alike slow most pairs, and collisions slow many of theirs only a little."""
        are_far_slower = upper_quartile([self.share_of(item) for item in self.slowed]) < _FULL
        return are_far_slower and REPEATS < len(self.slowed) < len(self.fullest) / 2


def _is_proven(loads: Sequence[Load]) -> bool:
    """On new connections each time, since ECMP draws their paths anew."""
    own = [speed for load in loads for speed in _speeds(load.own)]
    others = [speed for load in loads for speed in _speeds(load.others)]
    return len(loads) >= REPEATS and is_faster(others, own, chance=FALSE_ALARMS_A_PART)


def _speeds(trials: Sequence[Outcome]) -> list[float]:
    return [item.loaded for item in trials]


def _by_round(trials: Sequence[Outcome]) -> dict[int, list[Outcome]]:
    found = defaultdict(list)
    for item in trials:
        found[item.round].append(item)
    return found
