"""What the trials of one test on sets of hosts prove."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

from .collective_bars import CollectiveBars
from .noise import Noise, spread_of
from .outcomes import Outcome, is_lost_traffic
from .pair_evidence import PairEvidence
from .pair_trials import PairTrials
from .paths import Paths
from .yardstick import Yardstick

Hosts = frozenset[str]


class CollectiveEvidence:
    """The smallest set that fails takes the blame: a host by itself, then a pair, then a larger set."""

    def __init__(self, hosts: Sequence[str], bars: CollectiveBars, leaves: Mapping[str, str]) -> None:
        self._hosts, self._outcomes, self._bars = hosts, bars.outcomes, bars
        self._least = {count: bars.bar_for(count).least for count in bars.by_count}
        self._passes: list[Outcome] = []
        self.failing: dict[Hosts, list[Outcome]] = {}  # each set's failures since it last passed
        self.transient: list[Outcome] = []
        for item in self._outcomes:
            if item.reaches(self._least[len(item.hosts)]):
                self._passes.append(item)
                self.transient += self.failing.pop(item.hosts, ())
            elif len(item.hosts) != 2:  # pairs have rules of their own
                self.failing.setdefault(item.hosts, []).append(item)
        alone = {min(members): own for members, own in self.failing.items() if len(members) == 1}
        self.failing_alone = {host: alone[host] for host in hosts if host in alone}
        sound = [host for host in hosts if host not in alone]
        yardstick = Yardstick(bars.by_count.get(2, []), bars.ratio, floor=bars.bar_for(2).least)
        placed = {host: leaves[host] for host in sound if host in leaves}
        trials = PairTrials(sound, yardstick, placed, Noise(spread_of([yardstick.bests]), len(sound)))
        paths = Paths(trials, are_known_to_be_slow=bars.rails.paths_are_slow)
        self.pairs = PairEvidence(paths, uplinks_have_passed=bool(bars.rails.measured))
        self.transient += self.pairs.paths.transient

    @cached_property
    def passes(self) -> list[Outcome]:
        """With the trials that only warn, unless a host that is to blame may have slowed them."""
        warned = (members for members in self._only_doubted if members.isdisjoint(self.pairs.blamed))
        return self._passes + [self.failing[members][-1] for members in warned]

    @cached_property
    def _only_doubted(self) -> list[Hosts]:
        """Sets that miss only a bar which nobody has measured at their size, and hold no set that misses another."""
        binding = {count: self._bars.binding_bar_for(count).least for count in self._bars.by_count}
        doubted, failed = [], []
        for members, own in self.failing.items():
            if own[-1].reaches(binding[len(members)]):
                doubted.append(members)
            else:
                failed.append(members)
        return [members for members in doubted if not any(part < members for part in failed)]

    @cached_property
    def slow_at_their_size(self) -> list[Hosts]:
        """Sets with two parts that share no host and are both slow. No smaller set can explain that."""
        slow = [members for members, own in self.failing.items() if not any(item.failure for item in own)]
        found: list[Hosts] = []
        unblamed = set(self.pairs.hosts) - self.pairs.blamed
        for members in sorted((each for each in slow if len(each) > 2), key=len, reverse=True):
            parts = [part for part in slow if part < members and len(part) > 2]
            if members <= unblamed and any(one.isdisjoint(other) for one, other in combinations(parts, 2)):
                found.append(members)
                unblamed -= members
        return found

    @cached_property
    def failing_sets(self) -> list[Hosts]:
        """Those of three hosts or more that hold no smaller failing set."""
        failed = [members for members in self.failing if members not in self._only_doubted]
        return self._smallest(failed, set(self.pairs.hosts) - self.pairs.blamed)

    @cached_property
    def doubted_sets(self) -> list[Hosts]:
        """They are searched like failing ones. If that finds no smaller set that fails, they only warn."""
        return self._smallest(self._only_doubted, set(self.survivors))

    def _smallest(self, sets: list[Hosts], unblamed: set[str]) -> list[Hosts]:
        found = [members for members in self.slow_at_their_size if members in sets and members <= unblamed]
        unblamed = unblamed.difference(*found)
        for members in sorted(sets, key=len):
            if len(members) > 2 and members <= unblamed:
                found.append(members)
                unblamed -= members
        return found

    @cached_property
    def survivors(self) -> list[str]:
        blamed = self.pairs.blamed.union(*self.failing_sets)
        return [host for host in self.pairs.hosts if host not in blamed]

    def in_lost_traffic(self) -> dict[str, int]:
        """By host, the last round in which a trial hung or failed that may have been its NIC's doing."""
        present, rounds = set(self._hosts), {}
        for item in self._outcomes:
            if len(item.hosts) > 1 and is_lost_traffic(item) and item.hosts <= present:
                culprits = item.hosts.intersection(self.pairs.convicted)
                ends = [pair for pair in self.pairs.paths.broken if pair <= item.hosts]
                rounds.update(dict.fromkeys(culprits.union(*ends) or item.hosts, item.round))
        return rounds

    def in_the_first_hang(self) -> dict[str, int]:
        """The same for the first such round alone. Until the rails are known to be steady, subsets would mislead."""
        hangs = [item for item in self._outcomes if len(item.hosts) > 1 and is_lost_traffic(item)]
        first = [item for item in hangs if item.round == hangs[0].round and item.hosts.issubset(self._hosts)]
        return {host: item.round for item in first for host in item.hosts}

    def doubts_a_large_set(self) -> bool:
        latest = {item.hosts: item for item in self._outcomes if len(item.hosts) > 2}
        for members, item in latest.items():
            if not item.reaches(max(self._bars.speed_that_raises_doubt, self._least[len(members)])):
                return True
        return False
