"""NICs that pass some trials and fail others. A pass does not erase a failure; a run of passes does."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .outcomes import REPEATS, Outcome, is_lost_traffic, is_of_a_link
from .pair_trials import PairTrials, by_host, partners_in

_PASSES_THAT_CLEAR = 7  # a NIC that fails half of the time has as many in a row in under 1% of cases
_MOST_TRIALS_ON_PROBATION = 24
_TIMES_THE_REST = 3  # hosts explain most failures if they have so many times as many as all others
_MUTUAL_FAILURES = 1 / 3  # the least share of their trials with each other that intermittent NICs fail


class Intermittence:
    def __init__(self, failures: Sequence[Outcome], trials: PairTrials, exempt: Collection[str]) -> None:
        """`failures` are those between hosts that have each passed with somebody."""
        self._all, self._trials = failures, trials
        self.failures = by_host(failures)
        self.candidates = self._fail_with_steadier_partners()
        is_the_only_one = len(self.candidates) == 1 and self._explain_most(self.candidates)
        share_no_uplink = self._candidates_share_no_dead_uplink()
        self.convicted = {}
        for host, proof in self.candidates.items():
            # A bad uplink spares a leaf's own pairs, and does not choose one of its hosts.
            is_no_path = is_the_only_one or any(trials.share_a_leaf(item.hosts) for item in proof)
            is_no_path |= share_no_uplink and any(map(is_lost_traffic, proof))
            may_be_its_uplink = trials.is_alone_on_its_leaf(host) and all(map(is_of_a_link, proof))
            if is_no_path and not may_be_its_uplink and host not in exempt:
                self.convicted[host] = proof

    def _fail_with_steadier_partners(self) -> dict[str, list[Outcome]]:
        """The host with the most failures first. They are then explained, and do not count against its partners."""
        found: dict[str, list[Outcome]] = {}
        for host in sorted(self.failures, key=lambda host: (-len(self.failures[host]), host)):
            own = [item for item in self.failures[host] if item.partner(host) not in found]
            proof = [item for item in own if self._is_far_steadier(item.partner(host), host, found)]
            partners = len(partners_in(proof, host))
            # Two partners could both be intermittent themselves, so they must have failed with it more often.
            is_enough = partners >= min(REPEATS, len(self._trials.cleared) - 1) or len(proof) > REPEATS
            if partners > 1 and len(proof) >= REPEATS and is_enough and self._trials.is_beyond_noise(proof):
                found[host] = proof
        return found

    def _is_far_steadier(self, partner: str, than: str, explained: Collection[str]) -> bool:
        others = [item.partner(partner) for item in self.failures[partner]]
        failures = sum(other != than and other not in explained for other in others)
        trials = sum(than not in item.hosts for item in self._trials.of_host[partner])
        return failures <= trials * len(self.failures[than]) / len(self._trials.of_host[than]) / 2

    def _explain_most(self, hosts: Collection[str]) -> bool:
        own = len({id(item) for host in hosts for item in self.failures[host]})
        return own >= _TIMES_THE_REST * (len(self._all) - own)

    def _candidates_share_no_dead_uplink(self) -> bool:
        """The hosts behind one are many, and pass with each other. Intermittent NICs do worst with each other."""
        candidates = self.candidates.keys()
        mutual = [item for host in candidates for item in self._trials.of_host[host] if item.hosts <= candidates]
        if not self._trials.took_turns:
            return True
        if not mutual:
            return len(candidates) <= REPEATS and self._explain_most(candidates)
        return sum(not self._trials.yardstick.passes(item) for item in mutual) >= _MUTUAL_FAILURES * len(mutual)

    def on_probation(self) -> dict[str, list[Outcome]]:
        """With their unexplained failures: lost traffic, or slowness with two partners that no path explains."""
        found = {}
        for host, failures in self.failures.items():
            own = [item for item in failures if item.hosts.isdisjoint(self.convicted)]
            is_often_slow = len(partners_in(own, host)) > 1 and (self._trials.leaves or self._explain_most([host]))
            if any(map(is_lost_traffic, own)) or is_often_slow:
                # A candidate has failed often enough. It goes on until it has been compared with the others.
                last = self._trials.of_host[host][-1] if host in self.candidates else own[-1]
                if is_on_probation(self._trials.of_host[host], own[0].round, last.round):
                    found[host] = own
        return found


def is_on_probation(trials: Sequence[Outcome], first_failure: int, last_failure: int) -> bool:
    """The failures go by their rounds."""
    has_had_enough = sum(item.round > first_failure for item in trials) >= _MOST_TRIALS_ON_PROBATION
    return sum(item.round > last_failure for item in trials) < _PASSES_THAT_CLEAR and not has_had_enough
