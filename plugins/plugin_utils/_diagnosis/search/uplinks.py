"""What a rail's uplinks carry while all pairs send at once. Leaves are compared with each other, as NICs are."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from .noise import FALSE_ALARMS_A_PART
from .outcomes import ALIKE, REPEATS, Outcome
from .pair_evidence import PairEvidence
from .significance import is_faster
from .yardstick import upper_quartile

# Where flows only collide under ECMP, some pairs keep more than this share of their speed. On full uplinks none does.
_FULL = 0.6
_NARROW = 0.75  # the pairs of a narrow leaf get under this share of what other pairs get
_MOST_OF_ITS_HOSTS = 0.6


class Load(NamedTuple):
    """One round in which a leaf's hosts crossed its uplinks together. Speeds are in GB/s, each way."""

    own: list[Outcome]
    crossings: list[Outcome]  # all of that round's
    carried: float
    peers_carried: float
    is_narrow: bool


class Uplinks:
    def __init__(self, evidence: PairEvidence, narrow_by_design: Collection[str]) -> None:
        """The leaves of the hosts in `narrow_by_design` are not held to the others."""
        self._trials, yardstick = evidence.trials, evidence.yardstick
        self._full_speed = yardstick.duplex_reference or yardstick.reference or 1.0
        crossings = self._crossings_of_sound_hosts(evidence)
        suspects = self._always_narrow(self._loads(crossings), narrow_by_design)
        self.narrow = {leaf: own for leaf, own in suspects.items() if self._is_proven(own, suspects)}
        self.are_in_doubt = len(self.narrow) < len(suspects)
        if self.narrow:
            crossings = [item for item in crossings if self._trials.leaves_crossed(item.hosts).isdisjoint(self.narrow)]
        self.worst_share = self._worst_share([*crossings, *chain(*evidence.paths.broken.values())])
        by_round = _by_round(crossings).values()
        self.fullest: list[Outcome] = max(by_round, key=lambda own: sum(map(self._is_slowed, own)), default=[])
        self.slowed = sorted(filter(self._is_slowed, self.fullest), key=self.share_of)

    def _crossings_of_sound_hosts(self, evidence: PairEvidence) -> list[Outcome]:
        """The trials that may have used an uplink, and that nothing else has slowed."""
        sound = set(evidence.healthy) - evidence.behind_failed_leaves
        crowded = filter(self._trials.was_crowded, evidence.yardstick.outcomes)
        telling = (*evidence.yardstick.passed, *crowded, *evidence.paths.by_design)
        return [item for item in telling if item.hosts <= sound and not self._trials.share_a_leaf(item.hosts)]

    def _always_narrow(self, loads: dict[str, list[Load]], exempt: Collection[str]) -> dict[str, list[Load]]:
        accepted = set(map(self._trials.leaves.get, exempt))
        return {
            leaf: own for leaf, own in loads.items() if leaf not in accepted and all(each.is_narrow for each in own)
        }

    def _worst_share(self, trials: Sequence[Outcome]) -> float:
        """The share of its speed that a ring can count on, as it goes at the pace of its slowest hop."""
        slowed = [item for item in trials if 0 < item.loaded < self._trials.yardstick.duplex_threshold]
        return min(map(self.share_of, slowed)) if len(slowed) > 1 else 1.0

    def share_of(self, item: Outcome) -> float:
        return item.loaded / self._full_speed

    def _is_slowed(self, item: Outcome) -> bool:
        return self.share_of(item) < ALIKE

    def _loads(self, crossings: Sequence[Outcome]) -> dict[str, list[Load]]:
        found = defaultdict(list)
        for trials in _by_round([item for item in crossings if self._trials.leaves_crossed(item.hosts)]).values():
            through = self._by_leaf(trials)
            carried = {leaf: sum(_speeds(own)) for leaf, own in through.items()}
            total, peers = sum(_speeds(trials)), statistics.median_high(carried.values())
            for leaf, own in through.items():
                if 1 < len(own) < len(trials):
                    # Both must hold: a leaf with few hosts carries little, and one with many gives each of them little.
                    each, others = carried[leaf] / len(own), (total - carried[leaf]) / (len(trials) - len(own))
                    is_narrow = each < _NARROW * others and carried[leaf] < ALIKE * peers
                    found[leaf].append(Load(own, trials, carried[leaf], peers, is_narrow))
        # A round in which few of its hosts crossed did not fill its uplinks.
        most = {leaf: max(len(load.own) for load in loads) for leaf, loads in found.items()}
        return {
            leaf: [load for load in loads if len(load.own) > _MOST_OF_ITS_HOSTS * most[leaf]]
            for leaf, loads in found.items()
        }

    def _is_proven(self, loads: Sequence[Load], suspects: Collection[str]) -> bool:
        """A leaf counts once a round: ECMP draws its paths anew each round, and other users load it as a whole."""
        own = [load.carried / len(load.own) for load in loads]
        others = [speed for load in loads for speed in self.on_other_leaves(load, suspects)]
        return len(loads) >= REPEATS and len(others) > 1 and is_faster(others, own, chance=FALSE_ALARMS_A_PART)

    def on_other_leaves(self, load: Load, leaves: Collection[str]) -> list[float]:
        """Each other leaf's mean speed in a round, over the crossings that touch none of these leaves."""
        apart = [item for item in load.crossings if self._trials.leaves_crossed(item.hosts).isdisjoint(leaves)]
        return [statistics.fmean(_speeds(own)) for own in self._by_leaf(apart).values()]

    def _by_leaf(self, crossings: Sequence[Outcome]) -> dict[str, list[Outcome]]:
        through = defaultdict(list)
        for item in crossings:
            for leaf in self._trials.leaves_crossed(item.hosts):
                through[leaf].append(item)
        return through

    @property
    def oversubscription(self) -> float | None:
        """How many times slower pairs are when all cross at once, where more than collisions must be the cause."""
        if 2 * len(self.slowed) <= len(self.fullest):
            return None
        shares = [self.share_of(item) for item in self.fullest if self._trials.leaves_crossed(item.hosts)]
        fastest = max(shares, default=0.0)
        if not shares:  # without leaves, some of the pairs stay within theirs, and leave the others more room
            shares = [self.share_of(item) for item in self.slowed]
            fastest = upper_quartile(shares)
        return 1 / statistics.median(shares) if fastest < _FULL else None

    @property
    def is_uneven(self) -> bool:
        """Uplinks that are all alike slow most pairs, and collisions slow many of theirs only a little."""
        are_far_slower = upper_quartile([self.share_of(item) for item in self.slowed]) < _FULL
        return are_far_slower and 1 < len(self.slowed) < len(self.fullest) / 2


def _speeds(trials: Sequence[Outcome]) -> list[float]:
    return [item.loaded for item in trials]


def _by_round(trials: Sequence[Outcome]) -> dict[int, list[Outcome]]:
    found = defaultdict(list)
    for item in trials:
        found[item.round].append(item)
    return found
