"""Who is to blame on one lane. A NIC that never passes is bad once its partners rule out the way to them."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from ....module_utils._core import nccl_errors
from .outcomes import ALIKE, Outcome, is_lost_traffic, is_of_a_link
from .pair_trials import by_host, partners_in
from .paths import Paths

_PARTNERS = 3  # with which a NIC must fail, unless they are on its own leaf
PARTNERS_AGAINST_BAD_PATHS = 10  # they are chosen among the hosts that are likeliest to share its leaf
_MANY_SUSPECTS = 1 / 3  # of the hosts


class PairEvidence:
    def __init__(self, paths: Paths, all_rails: Sequence[Paths] = (), *, uplinks_have_passed: bool = False) -> None:
        self.trials = trials = paths.trials
        self.hosts, self.yardstick, self.paths, self._all_rails = trials.hosts, trials.yardstick, paths, all_rails
        self._failures = by_host(item for item in trials.failures if not self.paths.crosses_a_failed_leaf(item.hosts))
        self._unsteady = by_host(filter(is_lost_traffic, self.paths.unexplained)).keys()
        self._sound = trials.cleared.intersection(self.hosts) - self.paths.intermittence.convicted.keys()
        self._sound_on = Counter(map(trials.leaves.get, self._sound))
        self._suspects = self._speeds_of_suspects()
        always_failing = {host: self.against(host) for host in self._suspects if self._is_proven_bad(host)}
        self.failed_leaves = {**self.paths.failed_leaves, **self._leaves_of_only(always_failing)}
        self.behind_failed_leaves = {host for host, leaf in trials.leaves.items() if leaf in self.failed_leaves}
        self.doubts = {host: why for host in self._suspects if not uplinks_have_passed and (why := self._doubt(host))}
        self.convicted = {**self._by_their_own_fault(always_failing), **self.paths.intermittence.convicted}
        self.healthy = [host for host in self.hosts if host in self._sound]
        self.open = [host for host in self.hosts if host not in trials.cleared and host not in always_failing]
        settled = trials.cleared.union(self.convicted, self.behind_failed_leaves)
        self.unresolved = [host for host in self.hosts if host not in settled and trials.of_host[host]]
        self.blamed = self.behind_failed_leaves.union(self.convicted, self.unresolved, *self.paths.broken)

    def against(self, host: str) -> list[Outcome]:
        """Its failures with witnesses. Those pass with others, and have no such failures of their own to explain."""
        found = []
        for item in self._failures[host]:
            partner = item.partner(host)
            if partner not in self._sound or (item.failure and partner in self._unsteady):
                continue
            if not self.yardstick.may_be_the_partners(item, partner):
                found.append(item)
        return found

    def _speeds_of_suspects(self) -> dict[str, float]:
        """Of the hosts that have never passed, and have failed with two witnesses. A dead NIC has 0."""
        speeds, never_passed = {}, self._failures.keys() - self.trials.cleared
        for host in self.hosts:
            if host in never_passed and len(partners_in(proof := self.against(host), host)) > 1:
                speeds[host] = statistics.median(map(_speed, proof))
        return speeds

    def _by_their_own_fault(self, failing: dict[str, list[Outcome]]) -> dict[str, list[Outcome]]:
        found = {}
        for host, proof in failing.items():
            if self.fails_at_home(host) or (host not in self.behind_failed_leaves and host not in self.doubts):
                found[host] = proof
        return found

    def _is_proven_bad(self, host: str) -> bool:
        if not self.trials.is_beyond_noise(self.against(host)):
            return False
        if self.fails_at_home(host):
            return True
        if self._suspects[host] > self.paths.usual_speed * ALIKE:
            return False
        if not self.trials.took_turns:
            return True
        partners = partners_in(self._failures[host], host)
        needed = PARTNERS_AGAINST_BAD_PATHS if self.paths.are_in_doubt else _PARTNERS
        return (len(partners) >= needed or partners >= self._sound) and not any(self.suspects_to_try(host))

    def fails_at_home(self, host: str) -> bool:
        """With two sound hosts of its own leaf, or with the only one. No uplink can explain that."""
        at_home = partners_in((item for item in self.against(host) if self.trials.share_a_leaf(item.hosts)), host)
        return bool(at_home) and len(at_home) >= min(2, self._sound_on[self.trials.leaves[host]])

    def _doubt(self, host: str) -> str | None:
        """Why its leaf's uplinks may be the cause, and not its NIC."""
        proof = self.against(host)
        if self.fails_at_home(host) or not all(map(_may_be_an_uplinks, proof)):
            return None
        if self.trials.is_alone_on_its_leaf(host):
            return "no other host is on its leaf"
        best = max(map(_speed, proof))
        if any(ALIKE * _speed(item) > best for item in self.trials.of_host[host]):
            return "tests with a host that fails too are faster"
        others = (speed for other, speed in self._suspects.items() if other != host)
        if host in self._sharing and any(0 < ALIKE * speed <= best for speed in others):
            return "the speed falls further while other hosts that fail send too"
        its_own = [item for rail in self._all_rails for item in rail.between_islands if host in item.hosts]
        is_as_slow = any(_are_alike(_speed(item), best) for item in (*self.paths.between_islands, *its_own))
        if is_as_slow or self._suspects[host] > self.paths.usual_speed * ALIKE:
            return "sound NICs are as slow on some paths"
        return None

    @cached_property
    def _sharing(self) -> list[str]:
        """The suspects that load slowed more than any sound pair. A NIC's limit is its own, but an uplink is shared."""
        slowed = [item for item in self.yardstick.outcomes if item.slowed_to]
        least = min((item.slowed_to for item in slowed if item.hosts <= self.trials.cleared), default=math.inf)
        times = Counter(host for item in slowed if item.slowed_to < ALIKE * least for host in item.hosts)
        return [host for host in self._suspects if times[host] > 1]

    def suspects_to_try(self, host: str) -> Iterator[str]:
        """Hosts that fail alike may share a leaf with a narrow uplink. They would then be faster with each other."""
        if host not in self._suspects or self.fails_at_home(host):
            return
        speed, tried, is_sharing = self._suspects[host], self.trials.partners(host), host in self._sharing
        # Where many hosts fail, or other paths do, there may be several such leaves.
        are_many = self.paths.are_in_doubt or len(self._suspects) > _MANY_SUSPECTS * len(self.hosts)
        enough = _PARTNERS if are_many or len(self._suspects) <= _PARTNERS + 1 else 1
        if is_sharing or (speed and are_many):  # a dead NIC gets fewer, as each of its rounds lasts until a deadline
            enough = PARTNERS_AGAINST_BAD_PATHS
        if sum(self._fails_at(speed, other) for other in tried) < enough:
            for other in self._sharing if is_sharing else self._suspects:
                if other != host and other not in tried and self._fails_at(speed, other):
                    yield other

    def _fails_at(self, speed: float, host: str) -> bool:
        return host in self._suspects and _are_alike(self._suspects[host], speed)

    def _leaves_of_only(self, failing: dict[str, list[Outcome]]) -> dict[str, list[Outcome]]:
        """The leaves of several hosts, on which every host that takes part fails."""
        members = defaultdict(list)
        for host, leaf in self.trials.leaves.items():
            members[leaf].append(host)
        failed = [leaf for leaf in members if self.trials.leaf_sizes[leaf] > 1 and failing.keys() >= set(members[leaf])]
        return {leaf: [item for host in members[leaf] for item in failing[host]] for leaf in failed}


def _speed(item: Outcome) -> float:
    return min(item.speeds, default=0.0)


def _are_alike(one: float, other: float) -> bool:
    return min(one, other) >= ALIKE * max(one, other)


def _may_be_an_uplinks(item: Outcome) -> bool:
    return is_of_a_link(item) and not (item.failure and nccl_errors.is_local(item.failure.error or ""))
