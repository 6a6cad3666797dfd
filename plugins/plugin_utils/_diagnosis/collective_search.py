"""Run one collective on the hosts that are left, and narrow a failure down to the fewest of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...module_utils._core.records import Group
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import COLLECTIVES, HOP_TESTS
from ...module_utils._core.text import natural
from .outcomes import Outcome, is_established, reference_speed
from .pair_evidence import PairEvidence
from .pair_search import EXHAUSTIVE_HOSTS, PairSearch
from .rail_search import switches_of
from .rounds import Lane, Round

Hosts = frozenset[str]
_LEAST_REMAINDER = 3  # hosts; a smaller group would be a pair, and start a search among pairs


def honest_share(hosts: int, other_hosts: int) -> float:
    """The least share of another group's bus bandwidth that a healthy group of a different size reaches."""
    return 0.5 / (1 + abs(math.log2(hosts / other_hosts)) / 2)


class CollectiveSearch:
    def __init__(
        self,
        test: str,
        group: Group,
        settings: Settings,
        hosts: Sequence[str],
        outcomes: Sequence[Outcome],
        rail_speeds: Sequence[float],
        ports_in_doubt: Sequence[float] = (),
    ) -> None:
        self.lane = Lane(test, settings.sizes_bytes(test, gpus=group.gpus))
        self.hosts, self._group, self._settings = hosts, group, settings
        self._ranks = {member.name: member.ranks for member in group.members}
        by_count = defaultdict(list)
        for item in outcomes:
            by_count[len(item.hosts)].append(item)
        self.references = {
            count: speed for count, seen in by_count.items() if (speed := reference_speed(seen, settings.slow_ratio))
        }
        # Only an all-reduce is sure to use the rails fully, in every library.
        self._leeway = 1.0 if test == "allreduce" else 0.5
        # Gloo takes one rail at a time.
        rails_in_use = min(self._ranks.values()) if group.gpus else 1
        self.all_rails = sum(sorted(rail_speeds)[:rails_in_use])
        all_ports = sum(sorted(ports_in_doubt)[:rails_in_use])
        self.ports_allow = min(all_ports, self.references.get(1, math.inf) if rails_in_use > 1 else math.inf)
        self.best_across = max((speed for count, speed in self.references.items() if count > 1), default=None)
        self.rails_allow = self._speed_from_rails()
        # Gloo's other collectives vary by a third between healthy pairs, as ACKs queue behind data.
        steady = group.gpus or test in ("allreduce", *HOP_TESTS)
        self._ratio = settings.collective_ratio * (1 if steady else 2 / 3)
        self._sizes = settings.hosts_per_trial(test, alltoall_hosts=group.alltoall_hosts)
        self.passes: list[Outcome] = []
        self.transient: list[Outcome] = []
        self.failing: dict[Hosts, list[Outcome]] = {}  # each set's failures since it last passed
        thresholds = {count: self.threshold(count)[0] for count in by_count}
        for item in outcomes:
            if item.reaches(thresholds[len(item.hosts)]):
                self.passes.append(item)
                self.transient += self.failing.pop(item.hosts, [])
            elif len(item.hosts) != 2:
                self.failing.setdefault(item.hosts, []).append(item)

        self.failing_alone = {
            host: self.failing[frozenset([host])] for host in hosts if frozenset([host]) in self.failing
        }
        sound = [host for host in hosts if host not in self.failing_alone]
        evidence = PairEvidence(
            sound, by_count[2], ratio=self._ratio, switches=switches_of(group), floor=self.threshold(2)[0]
        )
        self.pairs = PairSearch(self.lane, evidence)
        # A slow host drags a large group down by too little to fail it, but shows in a pair.
        lagging = settings.slow_ratio * (self.rails_allow or 0) * (test == "allreduce")
        latest = {item.hosts: item for item in outcomes if len(item.hosts) > 2}
        doubtful = any(not item.reaches(max(lagging, thresholds[len(item.hosts)])) for item in latest.values())
        # The only figure for so many hosts has nothing to be compared with but a repeat. NCCL's falls with their
        # number by itself.
        self._lone_dips = [
            seen[0].hosts
            for count, seen in by_count.items()
            if count > 2 and len(seen) == 1 and self._lags(count) and not group.gpus
        ]
        self._in_pairs = doubtful or self.is_far_below_the_ports() or bool(by_count[2]) or 2 in self._sizes
        left = {host for host in sound if host not in evidence.blamed}
        self.failing_sets: list[Hosts] = []  # those with no smaller failing set in them
        for members in sorted((members for members in self.failing if len(members) > 2), key=len):
            if members <= left:
                self.failing_sets.append(members)
                left -= members
        self.survivors = [host for host in hosts if host in left]

    def _speed_from_rails(self) -> float | None:
        across = self.all_rails
        if not across:
            return None
        if self.lane.test in ("alltoall", *HOP_TESTS):  # their figure is for one rank, and all cross at once
            return across / max(self._ranks.values())
        return min(across, (self._group.gpus and self.references.get(1)) or across)

    def is_slow_within_hosts(self) -> bool:
        """Peers cannot show it, and it lowers what is expected across hosts."""
        timed = self._group.gpus and self.lane.test == "allreduce" and min(self._ranks.values()) > 1
        return timed and self.references.get(1, math.inf) < self.all_rails / 4

    def is_far_below_the_ports(self) -> bool:
        """Two hosts' all-reduce is known to fill their ports, so it decides where all rails seemed slow."""
        return self.best_across is not None and self.best_across < self._settings.rail_fail_ratio * self.ports_allow

    def _lags(self, count: int) -> bool:
        expected = self._settings.collective_ratio * (self.rails_allow or 0)
        return self.lane.test == "allreduce" and self.references.get(count, math.inf) < expected

    def threshold(self, count: int) -> tuple[float, float, int]:
        """The least speed that passes on so many hosts; and the speed and host count it derives from (0: the rails)."""
        same = self.references.get(count, 0.0)
        if count == 1:
            # Without GPUs this measures only how busy the CPUs are.
            comparable = self._group.gpus and len(set(self._ranks.values())) == 1
            return (self._ratio * same if comparable else 0.0), same, 1
        bounds = [(self._ratio * same, same, count)]
        # Small messages are bound by latency, which grows with the number of hosts.
        if self.lane.sizes_bytes[-1] >= self._settings.sizes_bytes("rail", gpus=self._group.gpus)[0]:
            bounds += [
                (self._leeway * honest_share(count, n) * speed, speed, n)
                for n, speed in self.references.items()
                if n not in (1, count)
            ]
            if self.rails_allow:
                bounds.append((self._leeway * honest_share(count, 1) * self.rails_allow, self.rails_allow, 0))
        return max(bounds)

    def plan(self, round_: Round) -> None:
        for step in (self._within_hosts, self._repeat_dips, self._search_pairs, self._narrow_down, self._cover):
            if not round_.trials:
                step(round_)

    def not_tried_alone(self) -> set[str]:
        test = self.lane.test
        if test in HOP_TESTS:
            return set()
        tried = {host for item in self.passes if len(item.hosts) == 1 for host in item.hosts}
        due = set(self.hosts) - tried - self.failing_alone.keys()
        if len(self.hosts) == 1:
            return due
        worth_it = test in COLLECTIVES and not self._settings.only_proves_routes(test)
        return {host for host in due if worth_it and self._ranks[host] > 1}

    def _within_hosts(self, round_: Round) -> None:
        due = self.not_tried_alone()
        for host in self.hosts:
            if host in due:
                round_.add(self.lane, (host,), "survey")
            elif host in self.failing_alone and not is_established(self.failing_alone[host]):
                round_.add(self.lane, (host,), "recheck")

    def _repeat_dips(self, round_: Round) -> None:
        for members in self._lone_dips:
            if members.issubset(self.hosts):
                round_.add(self.lane, members, "recheck")

    def _search_pairs(self, round_: Round) -> None:
        if self._in_pairs:
            self.pairs.search(round_)
            self.pairs.confirm(round_, ())
            if not round_.trials and self._lags(2) and len(self.hosts) <= EXHAUSTIVE_HOSTS:
                self.pairs.look_for_faster_pair(round_)
            # The rails' own test has crossed the switches, and so has a larger group that passed.
            if not round_.trials and (self.failing_sets or not self.all_rails or 2 in self._sizes):
                self.pairs.cross_switches(round_)

    def _narrow_down(self, round_: Round) -> None:
        """Any two hosts share one of the six unions of a set's quarters, so a broken path halves the set each time."""
        for members in self.failing_sets:
            if not is_established(self.failing[members]):
                round_.add(self.lane, members, "recheck")
                continue
            since = self.failing[members][0].round
            passed = {item.hosts for item in self.passes if item.round > since}
            ordered = sorted(members, key=natural)
            quarters = [frozenset(ordered[start::4]) for start in range(4)]
            for one, other in ((0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2)):
                subset = quarters[one] | quarters[other]
                if len(subset) > 1 and subset not in passed:
                    round_.add(self.lane, subset, "retest")

    def _cover(self, round_: Round) -> None:
        """Measure every host at each group size, smallest first, and end with all of them together."""
        everyone = self.survivors
        sizes = {size if isinstance(size, int) else len(everyone) for size in self._sizes}
        for size in sorted({min(size, len(everyone)) for size in sizes} - {0, 1}):
            for members in self._groups(size):
                round_.add(self.lane, members, "survey")
            if round_.trials:
                return

    def _groups(self, size: int) -> list[Collection[str]]:
        everyone = self.survivors
        if size == len(everyone):
            return [] if any(item.hosts.issuperset(everyone) for item in self.passes) else [everyone]
        covered = {host for item in self.passes if len(item.hosts) == size for host in item.hosts}
        due = [host for host in everyone if host not in covered]
        passed = {item.hosts for item in self.passes}
        groups = [due[start : start + size] for start in range(0, len(due), size)]
        # Where the size is only a ceiling, a small remainder takes hosts from the group before it.
        may_borrow = size >= 2 * _LEAST_REMAINDER and not self._settings.group_sizes
        if may_borrow and len(groups) > 1 and len(groups[-1]) < _LEAST_REMAINDER:
            both = groups[-2] + groups[-1]
            groups[-2:] = both[:-_LEAST_REMAINDER], both[-_LEAST_REMAINDER:]
        # Any other remainder is a group of its own. A single host waits for others that have passed.
        if len(due) == 1:
            groups = [due + [host for host in everyone if host in covered][: size - 1]]
        return [members for members in groups if len(members) > 1 and frozenset(members) not in passed]
