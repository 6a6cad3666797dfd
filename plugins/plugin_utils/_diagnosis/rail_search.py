"""The search for bad NICs on all of a group's rails."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._core.records import Group
from ...module_utils._core.settings import Settings
from .outcomes import Outcome, usual_loss
from .pair_evidence import PairEvidence
from .pair_search import EXHAUSTIVE_HOSTS, PairSearch
from .rounds import Lane, Round

# Each such round lasts until a deadline. Stopping here bounds the time that any number of dead NICs can cost.
MOST_ROUNDS_WITH_TIMEOUTS = 11
# Up to this many hosts, two slow ones can sit in every first-round pair of every rail.
_TOO_FEW_TO_AGREE = 5
_RAILS_THAT_AGREE = 4  # each starts with other pairs, so that this many cannot all have missed the fast ones
_MOST_ROUNDS_WITHOUT_A_SIGN = 5  # enough for every pair of six hosts


@dataclass(frozen=True)
class RailState:
    search: PairSearch
    limit_gb_per_s: float | None  # the port rate, or what the user declared
    sibling: tuple[float, str] | None  # the speed and label of the fastest other rail with such ports
    out_of_time: bool

    @property
    def evidence(self) -> PairEvidence:
        return self.search.evidence


def switches_of(group: Group) -> dict[str, str]:
    return {member.name: member.switch for member in group.members if member.switch}


class RailSearch:
    def __init__(
        self,
        test: str,
        group: Group,
        settings: Settings,
        hosts: Sequence[str],
        lanes: Mapping[tuple[str, str | None], list[Outcome]],
    ) -> None:
        self.test, self.group, self.settings, self.hosts = test, group, settings, hosts
        self._by_rdma = group.rdma or test == "rdma"
        outcomes = {label: lanes.get((test, label), []) for label in group.labels}
        switches = switches_of(group)
        self.usual_loss = usual_loss(outcomes.values())
        most_loss = max(settings.loss_ratio, 4 * self.usual_loss)
        evidence = {
            label: PairEvidence(hosts, seen, ratio=settings.slow_ratio, switches=switches, most_loss=most_loss)
            for label, seen in outcomes.items()
        }
        port_gbps = {
            label: statistics.median_high(member.rails[index].rate_gbps or 0 for member in group.members)
            for index, label in enumerate(group.labels)
        }
        self.rails: dict[str, RailState] = {}
        for index, label in enumerate(group.labels):
            lane = Lane(test, settings.sizes_bytes(test, gpus=group.gpus), label)
            siblings = [
                (speed, other)
                for other in group.labels
                if other != label and port_gbps[other] == port_gbps[label] and (speed := evidence[other].reference)
            ]
            nics = max(1, len(group.members[0].rails[index].devices))
            declared_gbps = group.rail_gbps and group.rail_gbps * nics
            self.rails[label] = RailState(
                search=PairSearch(lane, evidence[label], offset=index % len(group.members)),
                limit_gb_per_s=(declared_gbps or port_gbps[label]) / 8 or None,
                sibling=max(siblings, default=None),
                out_of_time=len({item.round for item in outcomes[label] if item.failure}) >= MOST_ROUNDS_WITH_TIMEOUTS,
            )

    def lags_sibling(self, rail: RailState) -> bool:
        speed = rail.evidence.reference
        return bool(speed and rail.sibling and speed < self.settings.slow_ratio * rail.sibling[0])

    def _reference_in_doubt(self, rail: RailState) -> bool:
        speed, hosts = rail.evidence.reference, len(rail.evidence.hosts)
        if speed is None or self.lags_sibling(rail) or self.usual_loss > self.settings.loss_ratio:
            return speed is not None
        if rail.limit_gb_per_s and (self._by_rdma or self.group.rail_gbps):
            if self._is_left_to_allreduce(rail) and self._have_looked_enough(rail):
                return False
            return speed < self.settings.rail_warn_ratio * rail.limit_gb_per_s
        return 2 < hosts <= (_TOO_FEW_TO_AGREE if rail.sibling else EXHAUSTIVE_HOSTS)

    def _have_looked_enough(self, rail: RailState) -> bool:
        """For a faster pair, on a rail that is below its port's rate as a healthy one may be."""
        if self.settings.level == "full" or rail.evidence.blamed:
            return False
        if len(self.rails) >= _RAILS_THAT_AGREE:
            return True
        rounds = {item.round for seen in rail.evidence.trials.values() for item in seen}
        return len(rounds) >= _MOST_ROUNDS_WITHOUT_A_SIGN

    def _is_left_to_allreduce(self, rail: RailState) -> bool:
        """Nobody knows what share of a port a send between two GPUs reaches, so only another rail is a yardstick."""
        return self.test == "rail" and self.group.gpus and not self.lags_sibling(rail)

    def is_far_below_its_rate(self, rail: RailState) -> bool:
        speed = rail.evidence.reference
        return speed is not None and speed < self.settings.rail_fail_ratio * self.attainable(rail)

    def failed_as_a_whole(self, rail: RailState) -> bool:
        # Under four hosts, a slow rail cannot be told from slow NICs in every pair, and those must not pass.
        if self.lags_sibling(rail) and (rail.limit_gb_per_s is None or len(rail.search.healthy) < 4):
            return True
        return self.is_far_below_its_rate(rail) and not self._is_left_to_allreduce(rail)

    def ports_in_doubt(self) -> list[float]:
        """What each rail should carry, if it takes an all-reduce to tell whether they do."""
        rails = self.rails.values()
        if any(self.is_far_below_its_rate(rail) and not self.failed_as_a_whole(rail) for rail in rails):
            return [self.attainable(rail) for rail in rails]
        return []

    def attainable(self, rail: RailState) -> float:
        """One TCP stream is bound by the CPU, not by a fast port. Without a known limit, this is 0."""
        limit = rail.limit_gb_per_s or 0.0
        return limit if self._by_rdma or self.group.rail_gbps else min(limit, 10 / 8)

    def expected(self, rail: RailState) -> float | None:
        """What a healthy NIC reaches. Where the whole rail is slow, that is not what its peers reach."""
        if rail.sibling and self.lags_sibling(rail):
            return rail.sibling[0]
        return rail.limit_gb_per_s if self.failed_as_a_whole(rail) else rail.evidence.reference

    def passed(self) -> set[str]:
        cleared = [rail.evidence.cleared for rail in self.rails.values()]
        return set.intersection(*cleared) if cleared else set()

    def blamed(self) -> set[str]:
        rails = self.rails.values()
        return {
            host
            for rail in rails
            for host in (rail.evidence.hosts if self.failed_as_a_whole(rail) else rail.evidence.blamed)
        }

    def plan(self, round_: Round) -> None:
        rails = [rail for rail in self.rails.values() if not rail.out_of_time]
        for rail in rails:
            rail.search.search(round_)
        waiting = {host for rail in rails for host in rail.evidence.open}
        for rail in rails:
            rail.search.confirm(round_, waiting)
        for step in (self._question_reference, self._cross_switches, self._survey_paths):
            busy = {trial.rail for trial in round_.trials}
            for rail in rails:
                # With nothing failed, a host that had no partner need not have the next round to itself.
                fits_in = step != self._survey_paths and not rail.evidence.failing
                if fits_in or rail.search.lane.rail not in busy:
                    step(rail, round_)

    def _question_reference(self, rail: RailState, round_: Round) -> None:
        if self._reference_in_doubt(rail):
            rail.search.look_for_faster_pair(round_)

    def _cross_switches(self, rail: RailState, round_: Round) -> None:
        rail.search.cross_switches(round_)

    def _survey_paths(self, rail: RailState, round_: Round) -> None:
        # Every path once is enough, and `rail` takes the job's own way.
        if self.settings.level == "full" and (self.test == "rail" or "rail" not in self.settings.chosen_tests):
            rail.search.survey_paths(round_)
