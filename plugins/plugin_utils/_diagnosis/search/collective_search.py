"""Run one test on the hosts that are left, and narrow a failure down to the fewest of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, groupby

from ....module_utils._core.expectations import figures_by_size, is_of_size
from ....module_utils._core.records import Group
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Spec
from .collective_bars import CollectiveBars, RailSpeeds
from .collective_evidence import CollectiveEvidence
from .outcomes import ALIKE, REPEATS, Outcome, is_established, is_timed
from .pair_search import EXHAUSTIVE_HOSTS, PairSearch
from .rounds import Lane, Round

_LEAST_REMAINDER = 3  # hosts; a smaller set would be a pair, and start a search among pairs


class CollectiveSearch:
    """For one variant of a test of kind SET or HOP."""

    def __init__(
        self,
        spec: Spec,
        group: Group,
        settings: RunSettings,
        hosts: Sequence[str],
        outcomes: Sequence[Outcome],
        rails: RailSpeeds,
        in_one_rack: bool | None = None,
    ) -> None:
        """NVLink is several times as fast as the NICs, so sets within racks and across them are searched apart."""
        self.spec, self.hosts, self._group, self._settings = spec, hosts, group, settings
        self.lane = Lane(spec.name, settings.sizes_bytes(spec, gpus=group.gpus), in_one_rack=in_one_rack)
        self._outcomes = [item for item in outcomes if self.lane.admits(item.hosts, group.topology)]
        self.bars = CollectiveBars(spec, group, settings, self._outcomes, rails, self.lane)
        leaves = group.topology.domains if in_one_rack else group.topology.leaves(None)
        self.evidence = CollectiveEvidence(hosts, self.bars, leaves)
        self.pairs = PairSearch(self._lane_for(2), self.evidence.pairs)
        self._sizes = settings.hosts_per_trial(spec, alltoall_hosts=group.alltoall_hosts)

    def _lane_for(self, count: int) -> Lane:
        """A set gets further turns while it is slow beside its like, or where it would fail or raise a doubt."""
        if not is_timed(self.spec, max(self.lane.sizes_bytes), gpus=self._group.gpus):
            return self.lane
        expected = self.bars.references.get(count, 0.0)
        if count == len(self.evidence.survivors):
            expected = max(expected, self.bars.speed_that_raises_doubt / ALIKE, self.bars.bar_for(count).least / ALIKE)
        return replace(self.lane, expected=expected)

    def _add(self, round_: Round, hosts: Collection[str], *, is_retest: bool = True) -> None:
        round_.add(self._lane_for(len(hosts)), hosts, is_retest=is_retest)

    def passed(self) -> set[str]:
        return {host for item in self.evidence.passes for host in item.hosts}

    def plan(self, round_: Round) -> None:
        steps = (self._within_hosts, self._repeat_a_lone_slow_set, self._search_pairs, self._narrow_down, self._cover)
        for step in (*steps, self._repeat_misses):
            if not round_.trials:
                step(round_)

    def not_tried_alone(self) -> set[str]:
        if self.spec.needs_two_hosts:
            return set()
        due = set(self.hosts) - self.evidence.failing_alone.keys()
        for item in self.evidence.passes:
            if len(item.hosts) == 1:
                due -= item.hosts
        if len(self.hosts) == 1:
            return due
        if self.spec.launch:
            return due if 1 in self._sizes else set()
        if not self.spec.is_collective or self._settings.only_proves_routes(self.spec):
            return set()
        return due & {member.name for member in self._group.members if member.ranks > 1}

    def _within_hosts(self, round_: Round) -> None:
        due, failing = self.not_tried_alone(), self.evidence.failing_alone
        for host in self.hosts:
            if host in due:
                round_.add(self.lane, (host,))
            elif host in failing and not is_established(failing[host]):
                round_.add(self.lane, (host,), is_retest=True)

    def _repeat_a_lone_slow_set(self, round_: Round) -> None:
        """It has nothing to be compared with but a repeat. On GPUs, the speed falls with the number of hosts anyway."""
        for count, (first, *later) in self.bars.by_count.items():
            is_slow = count > 2 and not self._group.gpus and self.bars.lags_the_rails(count)
            if is_slow and not later and first.hosts.issubset(self.hosts):
                self._add(round_, first.hosts)

    def _repeat_misses(self, round_: Round) -> None:
        """One transient slowdown must not miss an acceptance criterion."""
        if self.spec.name not in self._group.expected:
            return
        survivors, speeds = set(self.evidence.survivors), defaultdict(list)
        for item in self._outcomes:
            if item.hosts <= survivors:
                speeds[item.hosts].append(min(item.speeds, default=0))
        for size, agreed in figures_by_size(self._group.expected[self.spec.name]).items():
            for hosts, seen in speeds.items():
                if is_of_size(len(hosts), size, len(survivors)) and len(seen) < REPEATS and 0 < max(seen) < agreed:
                    self._add(round_, hosts)

    def _needs_pairs(self) -> bool:
        if 2 in self._sizes or 2 in self.bars.by_count:
            return True
        return self.evidence.doubts_a_large_set() or self.bars.is_far_below_the_ports()

    def _search_pairs(self, round_: Round) -> None:
        if not self._needs_pairs():
            return
        self.pairs.search(round_)
        self.pairs.check_paths(round_)
        if not round_.trials and self.bars.lags_the_rails(2) and len(self.hosts) <= EXHAUSTIVE_HOSTS:
            self.pairs.look_for_faster_pair(round_)
        if not round_.trials and not self.bars.all_rails:
            self.pairs.look_for_bad_paths(round_)
        # Otherwise the rails' own test has crossed the leaves, and so has a larger set that passed.
        has_failed = self.evidence.failing_sets or self.evidence.doubted_sets or self.evidence.pairs.paths.unexplained
        if not round_.trials and (has_failed or not self.bars.all_rails or 2 in self._sizes):
            self.pairs.cross_leaves(round_)

    def _narrow_down(self, round_: Round) -> None:
        """Any two hosts share one of the six unions of a set's quarters, so a broken path halves the set each time."""
        for members in (*self.evidence.failing_sets, *self.evidence.doubted_sets):
            failures = self.evidence.failing[members]
            if not is_established(failures):
                self._add(round_, members)
                continue
            if members in self.evidence.slow_at_their_size:
                self._find_where_it_falls_off(round_, self._in_order(members))
                continue
            # A pair that has run since is settled by the rules for pairs, whether or not it passed.
            settled = (*self.evidence.passes, *self.bars.by_count.get(2, ()))
            passed = {item.hosts for item in settled if item.round > failures[0].round}
            ordered = self._group.topology.in_order(members)
            quarters = [frozenset(ordered[start::4]) for start in range(4)]
            for one, other in combinations(quarters, 2):
                subset = one | other
                if len(subset) > 1 and subset not in passed:
                    self._add(round_, subset)

    def _find_where_it_falls_off(self, round_: Round, hosts: list[str]) -> None:
        """One set of each size, in one round."""
        start, size = 0, len(hosts) // 4
        while size > 2:
            if size not in self.bars.by_count:
                self._add(round_, hosts[start : start + size])
            start, size = start + size, size // 2

    def _in_order(self, hosts: Collection[str]) -> list[str]:
        """Neighbours in this order make a set. They share a leaf, unless the set is to cross racks."""
        ordered, racks = self._group.topology.in_order(hosts), self._group.topology.domains
        if self.lane.in_one_rack is False:
            seats = {host: seat for __, own in groupby(ordered, racks.get) for seat, host in enumerate(own)}
            ordered.sort(key=seats.__getitem__)
        return ordered

    def _cover(self, round_: Round) -> None:
        """Measure every host in a set of each size, smallest first, and end with all of them together."""
        parts = defaultdict(list)
        for host in self._in_order(self.evidence.survivors):
            parts[self._group.topology.domains[host] if self.lane.in_one_rack else None].append(host)
        for size in sorted({size if isinstance(size, int) else len(self.hosts) for size in self._sizes} - {1}):
            for hosts in parts.values():
                for members in self._sets_due(hosts, min(size, len(hosts))) if len(hosts) > 1 else ():
                    self._add(round_, members, is_retest=False)
            if round_.trials:
                return

    def _sets_due(self, everyone: list[str], size: int) -> list[list[str]]:
        passes = self.evidence.passes
        if size == len(everyone):
            return [] if any(item.hosts.issuperset(everyone) for item in passes) else [everyone]
        covered = {host for item in passes if len(item.hosts) == size for host in item.hosts}
        due = [host for host in everyone if host not in covered]
        # An acceptance criterion holds for sets of its own size, so a smaller one would leave its hosts without it.
        is_agreed = str(size) in figures_by_size(self._group.expected.get(self.spec.name, {}))
        if len(due) == 1 or (is_agreed and 0 < len(due) < size):  # they join others that have passed
            others = [host for host in everyone if host in covered]
            sets = [due + others[: size - len(due)]]
        elif is_agreed:
            sets = self._split(due[: len(due) - len(due) % size], size)
        else:
            sets = self._split(due, size)
        passed = {item.hosts for item in passes}
        return [members for members in sets if len(members) > 1 and frozenset(members) not in passed]

    def _split(self, hosts: list[str], size: int) -> list[list[str]]:
        sets = [hosts[start : start + size] for start in range(0, len(hosts), size)]
        # Where the size is only a ceiling, a small remainder takes hosts from the set before it.
        may_borrow = size >= 2 * _LEAST_REMAINDER and not self._settings.group_sizes
        if may_borrow and len(sets) > 1 and len(sets[-1]) < _LEAST_REMAINDER:
            both = sets[-2] + sets[-1]
            sets[-2:] = both[:-_LEAST_REMAINDER], both[-_LEAST_REMAINDER:]
        return sets
