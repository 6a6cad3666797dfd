"""Who is to blame on one lane. A NIC that never passes is bad once its partners rule out the way to them."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from .outcomes import ALIKE, REPEATS, Outcome, is_lost_traffic
from .pair_trials import PairTrials, by_host, partners_in
from .paths import Paths

PARTNERS_AGAINST_BAD_PATHS = 10  # they are chosen among the hosts that are likeliest to share its leaf


class PairEvidence:
    def __init__(self, trials: PairTrials, *, paths_are_slow: bool = False) -> None:
        self.trials, self.hosts, self.yardstick = trials, trials.hosts, trials.yardstick
        self.paths = Paths(trials, are_known_to_be_slow=paths_are_slow)
        self._failures = by_host(item for item in trials.failures if not self.paths.crosses_a_failed_leaf(item.hosts))
        self._unsteady = by_host(filter(is_lost_traffic, self.paths.unexplained)).keys()
        self._sound = trials.cleared.intersection(self.hosts) - self.paths.intermittence.convicted.keys()
        self._sound_on = Counter(map(trials.leaves.get, self._sound))
        self._suspects = self._speeds_of_suspects()
        always_failing = {host: self.against(host) for host in self._suspects if self._is_proven_bad(host)}
        self.failed_leaves = {**self.paths.failed_leaves, **self._leaves_of_only(always_failing)}
        self.behind_failed_leaves = {host for host, leaf in trials.leaves.items() if leaf in self.failed_leaves}
        self.convicted = {**self._by_their_own_fault(always_failing), **self.paths.intermittence.convicted}
        self.healthy = [host for host in self.hosts if host in self._sound]
        self.open = [host for host in self.hosts if host not in trials.cleared and host not in always_failing]
        self.unresolved = [host for host in self.open if trials.of_host[host] and host not in self.behind_failed_leaves]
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
                speeds[host] = statistics.median(min(item.speeds, default=0.0) for item in proof)
        return speeds

    def _by_their_own_fault(self, failing: dict[str, list[Outcome]]) -> dict[str, list[Outcome]]:
        found = {}
        for host, proof in failing.items():
            if host not in self.behind_failed_leaves or self._fails_at_home(host):
                found[host] = proof
        return found

    def _is_proven_bad(self, host: str) -> bool:
        if not self.trials.is_beyond_noise(self.against(host)):
            return False
        if self._fails_at_home(host):
            return True
        if self._suspects[host] > self.paths.usual_speed * ALIKE:
            return False
        if not self.trials.took_turns:
            return True
        partners = partners_in(self._failures[host], host)
        needed = PARTNERS_AGAINST_BAD_PATHS if self.paths.are_in_doubt else REPEATS
        return (len(partners) >= needed or partners >= self._sound) and not any(self.suspects_to_try(host))

    def _fails_at_home(self, host: str) -> bool:
        """With two sound hosts of its own leaf, or with the only one. No uplink can explain that."""
        at_home = partners_in((item for item in self.against(host) if self.trials.share_a_leaf(item.hosts)), host)
        return bool(at_home) and len(at_home) >= min(2, self._sound_on[self.trials.leaves[host]])

    def suspects_to_try(self, host: str) -> Iterator[str]:
        """Hosts that fail alike may share a leaf with a narrow uplink. They would then be faster with each other."""
        if host not in self._suspects or self._fails_at_home(host):
            return
        speed, tries = self._suspects[host], Counter(item.partner(host) for item in self.trials.of_host[host])
        no_faster = [item for item in self._failures[host] if ALIKE * min(item.speeds, default=0.0) <= speed]
        # Where many hosts are slow alike, or other paths are, there may be several such leaves.
        are_many = self.paths.are_in_doubt or REPEATS * len(self._suspects) > len(self.hosts)
        enough = PARTNERS_AGAINST_BAD_PATHS if speed and are_many else 1
        ruled_out = partners_in(no_faster, host)
        if sum(self._fails_alike(other, speed) for other in ruled_out) < enough:
            ruled_out.update([host], (other for other, count in tries.items() if count > 1))
            others = (other for other in self._suspects if other not in ruled_out)
            yield from (other for other in others if self._fails_alike(other, speed))

    def _fails_alike(self, host: str, speed: float) -> bool:
        return host in self._suspects and ALIKE * speed <= self._suspects[host] <= speed / ALIKE

    def _leaves_of_only(self, failing: dict[str, list[Outcome]]) -> dict[str, list[Outcome]]:
        """The leaves of several hosts, on which every host that takes part fails."""
        members = defaultdict(list)
        for host, leaf in self.trials.leaves.items():
            members[leaf].append(host)
        failed = [leaf for leaf in members if self.trials.leaf_sizes[leaf] > 1 and failing.keys() >= set(members[leaf])]
        return {leaf: [item for host in members[leaf] for item in failing[host]] for leaf in failed}
