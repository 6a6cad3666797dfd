"""The two-host trials of one lane, sorted by what they can prove. A pass clears both ends, whatever the load was."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from .noise import DEVIATIONS, Noise
from .outcomes import Outcome
from .yardstick import Yardstick

_HOSTS_FOR_A_QUIET_TRANSFER = 16  # uplinks have room for one transfer among so many hosts, even at 8:1
_CROWDED = 0.125  # a round is crowded with more slow pairs of sound hosts than this, for each pair that passed


def by_host(trials: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    found = defaultdict(list)
    for item in trials:
        for host in item.hosts:
            found[host].append(item)
    return found


def partners_in(trials: Iterable[Outcome], host: str) -> set[str]:
    return {item.partner(host) for item in trials}


class PairTrials:
    def __init__(self, hosts: Sequence[str], yardstick: Yardstick, leaves: Mapping[str, str], noise: Noise) -> None:
        self.hosts, self.yardstick, self.noise = hosts, yardstick, noise
        present = set(hosts)
        self.leaves = {host: leaf for host, leaf in leaves.items() if host in present}
        self.leaf_sizes = Counter(leaves.values())  # with the hosts that take no part
        if len(self.leaf_sizes) == len(leaves):  # a switch for each host is a part of that host's link
            self.leaves = {}
        self.cleared: set[str] = set().union(*(item.hosts for item in yardstick.passed))
        # Releases before 0.4.0 measured each connection once, and asked for no more proof than two good partners.
        self.took_turns = any(item.turns for item in yardstick.outcomes)
        # A host that has dropped out explains its own failures.
        failed = [item for item in yardstick.failed if item.hosts <= present]
        self.of_host = by_host(sorted((*yardstick.passed, *failed), key=lambda item: item.round))
        self._crowded = self._slowed_by_our_traffic(failed)
        self.failures = [item for item in failed if not self.was_crowded(item)]

    def _slowed_by_our_traffic(self, failed: Sequence[Outcome]) -> set[tuple[frozenset[str], int]]:
        """Slow trials that never had the network nearly to themselves, on a lane where load slows sound pairs too."""
        under_load = [item for item in failed if self.yardstick.is_slow(item) and not self._was_quiet(item)]
        crowded_rounds = self._crowded_rounds(under_load)
        if not crowded_rounds:
            return set()
        confirmed = self._confirmed_without_turns(failed, crowded_rounds)
        found = set()
        for item in under_load:
            may_be_our_traffic = item.round in crowded_rounds or item.hosts <= self.cleared
            if may_be_our_traffic and item.hosts.isdisjoint(confirmed):
                found.add((item.hosts, item.round))
        return found

    def _crowded_rounds(self, under_load: Sequence[Outcome]) -> set[int]:
        """Those in which several pairs of sound hosts were slow, and more than a few for each pair that passed."""
        sound_but_slow = Counter(item.round for item in under_load if item.hosts <= self.cleared)
        passed = Counter(item.round for item in self.yardstick.passed if item.round in sound_but_slow)
        return {number for number, count in sound_but_slow.items() if count > max(1, _CROWDED * passed[number])}

    def _confirmed_without_turns(self, failed: Sequence[Outcome], crowded_rounds: set[int]) -> set[str]:
        """In a run without turns, one failure with room on the uplinks confirmed a host's earlier ones."""
        if self.took_turns:
            return set()
        return by_host(item for item in failed if item.round not in crowded_rounds).keys() - self.cleared

    def was_crowded(self, item: Outcome) -> bool:
        return (item.hosts, item.round) in self._crowded

    def _was_quiet(self, item: Outcome) -> bool:
        if item.load == 1 or self.share_a_leaf(item.hosts):
            return True
        return item.turns > 1 and item.load * _HOSTS_FOR_A_QUIET_TRANSFER <= len(self.hosts)

    def between_cleared_hosts(self) -> list[Outcome]:
        """Their failures, but for those that lie on the threshold: such a pair passes and fails by turns."""
        yardstick = self.yardstick
        clearly_slow = yardstick.threshold - DEVIATIONS * self.noise.spread * (yardstick.reference or 0.0)
        found = [item for item in self.failures if item.hosts <= self.cleared]
        return [item for item in found if not yardstick.is_slow(item) or yardstick.speed_of(item) < clearly_slow]

    def is_beyond_noise(self, failures: Sequence[Outcome]) -> bool:
        """For failures in a row. Only slowness comes by chance."""
        if not all(map(self.yardstick.is_slow, failures)):
            return True
        return self.noise.is_beyond_chance([self.yardstick.share_of(item) for item in failures])

    def partners(self, host: str) -> set[str]:
        return partners_in(self.of_host[host], host)

    def share_a_leaf(self, pair: Iterable[str]) -> bool:
        one, other = map(self.leaves.get, pair)
        return one is not None and one == other

    def is_alone_on_its_leaf(self, host: str) -> bool:
        return host in self.leaves and self.leaf_sizes[self.leaves[host]] == 1

    def leaves_crossed(self, pair: Iterable[str]) -> set[str]:
        """Empty unless the pair is known to be on two leaves."""
        leaves = {self.leaves[host] for host in pair if host in self.leaves}
        return leaves if len(leaves) == 2 else set()
