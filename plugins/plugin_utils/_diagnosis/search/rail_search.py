"""The search for bad NICs on all of a group's rails, and what is held against a rail as a whole."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....module_utils._core.records import Group
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Spec
from .collective_bars import RailSpeeds
from .noise import DEVIATIONS, Noise, spread_of
from .outcomes import ByRail, Outcome
from .pair_evidence import PARTNERS_AGAINST_BAD_PATHS, PairEvidence
from .pair_search import EXHAUSTIVE_HOSTS, PairSearch
from .pair_trials import PairTrials
from .paths import Paths
from .rounds import Lane, Round
from .uplinks import Uplinks
from .weakness import Weakness
from .yardstick import WEAK_RATIO, Yardstick

# Up to this many hosts, two slow ones can sit in every first-round pair of every rail. As many rounds pair them all.
_TOO_FEW_TO_AGREE = 5
_ENOUGH_RAILS = 4  # each starts with other pairs, so that so many cannot all have missed the fast ones
_TIMES_THE_USUAL_LOSS = 4
_ONE_TCP_STREAM_GB_PER_S = 10 / 8  # it is bound by the CPU, not by a fast port
_DUPLEX_RATIO = 0.75  # the least share of what peers reach while both directions run
_DUPLEX_RATIO_ON_SOCKETS = 0.6
_LEAST_DUPLEX_SHARE = 0.65  # of one direction's speed, for a whole rail


class Sibling(NamedTuple):
    """A typical one of the fastest other rails with ports of the same rate."""

    speed: float
    label: str


@dataclass(frozen=True)
class RailState:
    search: PairSearch
    evidence: PairEvidence
    uplinks: Uplinks
    weakness: Weakness
    speed: float | None  # what its healthy pairs reach
    limit_gb_per_s: float  # the port rate, or what the user declared; 0 where neither is known
    sibling: Sibling | None

    @property
    def is_out_of_time(self) -> bool:
        """Each round with a dead NIC lasts until a deadline. Stopping bounds the time that any number can cost."""
        trials = self.evidence.trials
        waits = {item.round for item in trials.failures if item.failure and not item.hosts <= trials.cleared}
        return len(waits) > PARTNERS_AGAINST_BAD_PATHS

    @property
    def is_slow_in_duplex(self) -> bool:
        duplex = self.evidence.yardstick.duplex_reference
        return bool(duplex and self.speed and duplex < _LEAST_DUPLEX_SHARE * self.speed)

    @property
    def behind_narrow_leaves(self) -> set[str]:
        return {host for host, leaf in self.evidence.trials.leaves.items() if leaf in self.uplinks.narrow}


class RailSearch:
    """For one variant of a test of kind RAIL."""

    def __init__(self, spec: Spec, group: Group, settings: RunSettings, hosts: Sequence[str], outcomes: ByRail) -> None:
        self.spec, self.group, self.settings, self.hosts = spec, group, settings, hosts
        self.usual_loss = _usual_loss(outcomes.values())
        self._port_gbps = {
            label: statistics.median_high(member.rails[index].rate_gbps or 0 for member in group.members)
            for index, label in enumerate(group.labels)
        }
        self._yardsticks = {label: self._yardstick(outcomes.get(label, [])) for label in group.labels}
        # A weak NIC mostly slows both directions alike, so they differ by the noise alone.
        both_ways = (item.speeds for each in self._yardsticks.values() for item in each.passed)
        self.noise = Noise(spread_of(both_ways), len(hosts) * len(group.labels))
        self._paths = {
            label: Paths(PairTrials(hosts, yardstick, group.topology.leaves(label), self.noise))
            for label, yardstick in self._yardsticks.items()
        }
        self.rails = {label: self._rail(index, label) for index, label in enumerate(group.labels)}

    def _yardstick(self, outcomes: Sequence[Outcome]) -> Yardstick:
        ratio = self.settings.slow_ratio
        duplex_ratio = min(ratio, _DUPLEX_RATIO if self.group.rdma else _DUPLEX_RATIO_ON_SOCKETS)
        most_loss = max(self.settings.loss_ratio, _TIMES_THE_USUAL_LOSS * self.usual_loss)
        return Yardstick(outcomes, ratio, duplex_ratio=duplex_ratio, most_loss=most_loss)

    def _rail(self, index: int, label: str) -> RailState:
        yardstick, sizes_bytes = self._yardsticks[label], self.settings.sizes_bytes(self.spec, gpus=self.group.gpus)
        evidence = PairEvidence(self._paths[label], list(self._paths.values()))
        expected = max(yardstick.level, yardstick.threshold / WEAK_RATIO), yardstick.duplex_share
        lane = Lane(self.spec.name, sizes_bytes, label, self.spec.by_perftest, *expected)
        search = PairSearch(lane, evidence, offset=index % len(self.group.members))
        limit_gbps = self._port_gbps[label]
        if self.group.rail_gbps:
            limit_gbps = self.group.rail_gbps * max(1, len(self.group.members[0].rails[index].devices))
        narrow_by_design = [member.name for member in self.group.members if member.may_be_narrow]
        judged = Uplinks(evidence, narrow_by_design), Weakness(evidence)
        return RailState(search, evidence, *judged, yardstick.reference, limit_gbps / 8, self._sibling(label))

    def _alike(self, label: str) -> dict[str, Yardstick]:
        others = [other for other, gbps in self._port_gbps.items() if other != label and gbps == self._port_gbps[label]]
        return {other: self._yardsticks[other] for other in others}

    def _sibling(self, label: str) -> Sibling | None:
        alike = [Sibling(each.reference, other) for other, each in self._alike(label).items() if each.reference]
        fastest = [each for each in alike if each.speed >= self.settings.slow_ratio * max(alike).speed]
        return sorted(fastest)[len(fastest) // 2] if fastest else None

    # What is held against a whole rail

    @property
    def _can_fill_its_limit(self) -> bool:
        return self.group.rdma or self.spec.by_perftest or bool(self.group.rail_gbps)

    def attainable(self, rail: RailState) -> float:
        return rail.limit_gb_per_s if self._can_fill_its_limit else min(rail.limit_gb_per_s, _ONE_TCP_STREAM_GB_PER_S)

    def lags_sibling(self, rail: RailState) -> bool:
        ratio = min(self.settings.slow_ratio, 1 - DEVIATIONS * self.noise.spread)
        return bool(rail.speed and rail.sibling and rail.speed < ratio * rail.sibling.speed)

    def _fails_in_duplex(self, rail: RailState) -> bool:
        """Sockets may be bound by the CPU, unless another rail shows that they are not."""
        if not rail.is_slow_in_duplex:
            return False
        others = [each.duplex_reference or 0.0 for each in self._alike(rail.search.lane.name).values()]
        own = rail.evidence.yardstick.duplex_reference or 0.0
        return self.group.rdma or own < _LEAST_DUPLEX_SHARE * max(others, default=0.0)

    def is_below(self, rail: RailState, ratio: float) -> bool:
        return rail.speed is not None and rail.speed < ratio * self.attainable(rail)

    def _is_left_to_allreduce(self, rail: RailState) -> bool:
        """Nobody knows what share of a port a GPU's send, or its host's memory, can fill. Another rail can tell."""
        return self.group.gpus and not self.lags_sibling(rail)

    @property
    def judges_whole_rails(self) -> bool:
        """perftest crosses the PCIe link to the host's memory, which a job's GPUs bypass. Some hosts have it narrow."""
        return not (self.spec.by_perftest and self.group.gpus and self.settings.rail_test)

    def failed_as_a_whole(self, rail: RailState) -> bool:
        if not self.judges_whole_rails:
            return False
        if self.lags_sibling(rail) or self._fails_in_duplex(rail):
            return True
        return self.is_below(rail, self.settings.rail_fail_ratio) and not self._is_left_to_allreduce(rail)

    def expected(self, rail: RailState) -> float | None:
        """What a healthy NIC reaches. Where the whole rail is slow, that is not what its peers reach."""
        if rail.sibling and self.lags_sibling(rail) and self.judges_whole_rails:
            return rail.sibling.speed
        if self.failed_as_a_whole(rail) and self.is_below(rail, self.settings.rail_fail_ratio):
            return rail.limit_gb_per_s
        return rail.speed

    def speeds(self) -> RailSpeeds:
        """For the collectives to be held against."""
        rails = self.rails.values()
        undecided = [rail for rail in rails if not self.failed_as_a_whole(rail)]
        seem_slow = any(self.is_below(rail, self.settings.rail_fail_ratio) for rail in undecided)
        return RailSpeeds(
            measured=[rail.speed for rail in rails if rail.speed],
            in_doubt=[self.attainable(rail) for rail in rails if seem_slow],
            share_under_load=min((rail.uplinks.worst_share for rail in rails), default=1.0),
            paths_are_slow=any(rail.evidence.paths.are_widespread or rail.evidence.paths.by_design for rail in rails),
        )

    def passed(self) -> set[str]:
        cleared = [rail.evidence.trials.cleared for rail in self.rails.values()]
        return set.intersection(*cleared) if cleared else set()

    def blamed(self) -> set[str]:
        blamed: set[str] = set()
        for rail in self.rails.values():
            blamed.update(
                self.hosts if self.failed_as_a_whole(rail) else rail.evidence.blamed, rail.behind_narrow_leaves
            )
        return blamed

    # What to measure next

    def plan(self, round_: Round) -> None:
        rails = [rail for rail in self.rails.values() if not rail.is_out_of_time]
        for rail in rails:
            rail.search.search(round_)
        if not round_.trials:  # all rails cross in the same round, as they may share their leaves
            for rail in rails:
                rail.search.cross_leaves(round_, is_in_doubt=rail.uplinks.are_in_doubt)
        lost_traffic = False
        for rail in rails:
            rail.search.check_paths(round_)
            lost_traffic |= rail.search.try_those_on_probation(round_)
            rail.search.retest_the_weak(round_, rail.weakness)
            rail.search.look_for_bad_paths(round_)
        for rail in rails:
            if self._reference_in_doubt(rail):
                rail.search.look_for_faster_pair(round_, (self.expected(rail) or 0) if self.lags_sibling(rail) else 0)
            # Every path once is enough, and the test that takes the job's own way is the one to do it.
            if self.settings.level == "full" and self.settings.rail_test in (self.spec, None):
                rail.search.survey_paths(round_)
        for rail in rails:
            if lost_traffic and round_.trials:
                rail.search.keep_all_busy(round_)

    def try_again(self, round_: Round, failed_in: Mapping[str, int]) -> None:
        for rail in self.rails.values():
            if failed_in and not rail.is_out_of_time:
                rail.search.try_again(round_, failed_in)

    def _reference_in_doubt(self, rail: RailState) -> bool:
        """Whether every pair so far may have held a slow end."""
        if rail.speed is None or not self.judges_whole_rails:
            return False
        if self.lags_sibling(rail) or self.usual_loss > self.settings.loss_ratio:
            return True
        if rail.limit_gb_per_s and self._can_fill_its_limit:
            if self._is_left_to_allreduce(rail) and self._have_looked_enough(rail):
                return False
            is_below_its_rate = self.is_below(rail, self.settings.rail_warn_ratio)
            if is_below_its_rate or self.group.rdma or self.spec.by_perftest:
                return is_below_its_rate
        return 2 < len(self.hosts) <= (_TOO_FEW_TO_AGREE if rail.sibling else EXHAUSTIVE_HOSTS)

    def _have_looked_enough(self, rail: RailState) -> bool:
        """For a faster pair, on a rail that is below its port's rate as a healthy one may be."""
        if self.settings.level == "full" or rail.evidence.blamed:
            return False
        rounds = {item.round for item in rail.evidence.yardstick.outcomes}
        return len(self.rails) >= _ENOUGH_RAILS or len(rounds) >= _TOO_FEW_TO_AGREE


def _usual_loss(rails: Iterable[Sequence[Outcome]]) -> float:
    """What the better pairs of the best rail lose."""
    usual = []
    for outcomes in rails:
        if losses := sorted(item.loss for item in outcomes if item.failure is None):
            usual.append(losses[len(losses) // 10])
    return min(usual, default=0.0)
