"""Failures between NICs that pass with others. They are the fault of a leaf, of an intermittent NIC, or of a path."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from .intermittence import Intermittence
from .noise import FAILS_BY_ACCIDENT, MOST_SLOW_TRIALS, is_lasting
from .outcomes import ALIKE, REPEATS, Outcome, is_established, is_of_a_link
from .pair_trials import PairTrials, by_host, partners_in
from .yardstick import upper_quartile

Pair = frozenset[str]
_MOST_OVERSUBSCRIBED = 4  # to one, by design


class Paths:
    """Each step takes the failures that the steps before it have not explained."""

    def __init__(self, trials: PairTrials, *, are_known_to_be_slow: bool = False) -> None:
        """With `are_known_to_be_slow`, the rails' test has already said why some paths are slow."""
        self.trials = trials
        failures = trials.between_cleared_hosts()
        slow = self._slow_across_uplinks(failures)
        self.by_design = slow if are_known_to_be_slow else self._slow_by_design(slow)
        self.usual_speed = self._speed_of_most_paths(slow)
        self.between_islands = self._between_islands(list(filter(is_of_a_link, failures)))
        left = _without(failures, self.by_design)
        self.failed_leaves = self._failed_leaves(left)
        left = [item for item in left if not self.crosses_a_failed_leaf(item.hosts)]
        # A host whose leaf is not known may be behind one that has failed.
        unplaced = set(trials.hosts).difference(trials.leaves) if self.failed_leaves else set()
        self.intermittence = Intermittence(left, trials, unplaced)
        self.unexplained = [item for item in left if item.hosts.isdisjoint(self.intermittence.convicted)]
        of_links = [item for item in self.unexplained if item.turns and is_of_a_link(item)]
        self.are_widespread = self._are_in_many_pairs(of_links)
        is_more_than_usual = len(of_links) > FAILS_BY_ACCIDENT * len(trials.yardstick.outcomes)
        self.are_in_doubt = any((is_more_than_usual, self.by_design, unplaced, are_known_to_be_slow))
        self.failing, self.transient = self._since_the_last_pass()
        self.broken = {pair: own for pair, own in self.failing.items() if self._is_broken(own)}

    def _slow_across_uplinks(self, failures: Sequence[Outcome]) -> list[Outcome]:
        slow = filter(self.trials.yardstick.is_slow, failures)
        return [item for item in slow if not self.trials.share_a_leaf(item.hosts)]

    def _speed_of_most_paths(self, slow: Sequence[Outcome]) -> float:
        """Infinite, unless most paths are slow. A NIC must then be slower still to be blamed."""
        # A run without turns did not look for further paths, so two that were slow alone must stand for most.
        alone = {item.hosts for item in slow if item.load == 1 and not item.turns}
        are_most = len({item.hosts for item in slow}) >= max(2, len(self.trials.yardstick.passed))
        if self.by_design or are_most or len(alone) > 1:
            return statistics.median(min(item.speeds) for item in self.by_design or slow)
        return math.inf

    def _between_islands(self, failures: list[Outcome]) -> list[Outcome]:
        """Narrow uplinks part the hosts into islands, which no chain of passes joins. Other faults of paths do not."""
        if len({item.hosts for item in failures}) < REPEATS:
            return []
        island = {host: {host} for host in self.trials.cleared}
        for item in self.trials.yardstick.passed:
            smaller, larger = sorted((island[host] for host in item.hosts), key=len)
            if smaller is not larger:
                larger |= smaller
                island.update(dict.fromkeys(smaller, larger))
        return [] if any(item.hosts <= island[min(item.hosts)] for item in failures) else failures

    def _are_in_many_pairs(self, failures: Sequence[Outcome]) -> bool:
        """Under ECMP a new connection takes another path, so its faults show in many pairs and seldom twice in one."""
        pairs = {item.hosts for item in failures}
        return len(pairs) >= REPEATS and is_lasting(failures, len(self.trials.yardstick.outcomes))

    def _slow_by_design(self, slow: Sequence[Outcome]) -> list[Outcome]:
        """A leaf of two or three hosts may have an uplink that is slower than one NIC. Then all leaves have."""
        trials, passed = self.trials, self.trials.yardstick.passed
        have_passed = {item.hosts for item in passed} if slow else set()
        slow = [item for item in slow if item.hosts not in have_passed]
        if not slow:
            return []
        if len(trials.leaves) == len(trials.hosts):
            are_all_slow = not any(trials.leaves_crossed(item.hosts) for item in passed)
            largest_leaf = max(Counter(trials.leaves.values()).values())
        else:
            are_all_slow = by_host(slow).keys() >= trials.cleared.intersection(trials.hosts)
            largest_leaf = 1 + max(len(partners_in(own, host)) for host, own in by_host(passed).items())
        usual = upper_quartile([min(item.speeds) for item in slow])
        least = ALIKE * (trials.yardstick.reference or 0.0) * largest_leaf / _MOST_OVERSUBSCRIBED
        if not are_all_slow or usual < least:
            return []
        return [item for item in slow if min(item.speeds) >= ALIKE * usual]

    def _failed_leaves(self, failures: Sequence[Outcome]) -> dict[str, list[Outcome]]:
        """The leaf with the most failed crossings first. They then do not count against the leaf at the other end."""
        trials, found = self.trials, {}
        fail_at_home = by_host(item for item in failures if trials.share_a_leaf(item.hosts))
        left = [item for item in failures if trials.leaves_crossed(item.hosts) and item.hosts.isdisjoint(fail_at_home)]
        votes = Counter(leaf for item in left for leaf in trials.leaves_crossed(item.hosts))
        for leaf in sorted(votes, key=lambda leaf: (-votes[leaf], leaf)):
            own = [item for item in left if leaf in trials.leaves_crossed(item.hosts)]
            if self._is_the_leafs_fault(leaf, own):
                found[leaf] = own
                # Where all failures lie between the same two leaves, either may be at fault.
                others = {other for item in own for other in trials.leaves_crossed(item.hosts)} - {leaf}
                if len(others) > 1 or votes[min(others)] < len(own):
                    left = _without(left, own)
        return found

    def _is_the_leafs_fault(self, leaf: str, failures: Sequence[Outcome]) -> bool:
        hosts = {host for host in self.trials.cleared if self.trials.leaves.get(host) == leaf}
        crossings = self.crossings(leaf)
        if not self.trials.took_turns:
            return bool(failures) and not any(map(self.trials.yardstick.passes, crossings))
        affected = hosts.intersection(by_host(failures))
        return len(affected) >= min(REPEATS, len(hosts)) and is_lasting(failures, len(crossings))

    def crossings(self, leaf: str) -> list[Outcome]:
        """The trials between a leaf and another, of hosts that have both passed with somebody."""
        trials = self.trials
        own = [item for host, name in trials.leaves.items() if name == leaf for item in trials.of_host[host]]
        return [item for item in own if trials.leaves_crossed(item.hosts) and item.hosts <= trials.cleared]

    def crosses_a_failed_leaf(self, pair: Pair) -> bool:
        return bool(self.failed_leaves) and not self.trials.leaves_crossed(pair).isdisjoint(self.failed_leaves)

    def _since_the_last_pass(self) -> tuple[dict[Pair, list[Outcome]], list[Outcome]]:
        """Each pair's failures since it last passed, and those that a later pass has shown to be transient."""
        as_expected = (*self.trials.yardstick.passed, *self.by_design) if self.unexplained else ()
        last_pass = {item.hosts: item.round for item in sorted(as_expected, key=lambda item: item.round)}
        failing, transient = defaultdict(list), []
        for item in self.unexplained:
            if self.are_widespread or item.round >= last_pass.get(item.hosts, 0):
                failing[item.hosts].append(item)
            else:
                transient.append(item)
        return dict(failing), transient

    def _is_broken(self, failures: Sequence[Outcome]) -> bool:
        return self.are_widespread or any(item.failure for item in failures) or not self.needs_repeating(failures)

    def needs_repeating(self, failures: Sequence[Outcome]) -> bool:
        is_proven = is_established(failures) and self.trials.is_beyond_noise(failures)
        return not is_proven and len(failures) < MOST_SLOW_TRIALS


def _without(trials: Sequence[Outcome], explained: Sequence[Outcome]) -> list[Outcome]:
    gone = {(item.hosts, item.round) for item in explained}
    return [item for item in trials if (item.hosts, item.round) not in gone]
