"""What a group's measurements show so far, and what to measure next. It keeps no state, so any leader can resume."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ...module_utils._core.records import Group, Json, Measurement, Member, Trial, without_collecting
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import DEVICE_TESTS, RAIL_TESTS
from .collective_search import CollectiveSearch
from .device_search import DeviceSearch
from .outcomes import is_established, outcomes_by_lane
from .rail_search import RailSearch, RailState
from .rounds import Round

NO_RDMA = "its rails are not RDMA devices"
NO_RDMA_WRITE = "its NICs cannot do RDMA writes"


def why_no_perftest(member: Member) -> str | None:
    if not member.rails or not all(rail.device for rail in member.rails):
        return NO_RDMA
    if not member.rdma_write:
        return NO_RDMA_WRITE
    return None if member.perftest else "ib_write_bw is missing; install the perftest package"


class Investigation:
    @without_collecting()
    def __init__(
        self, group: Group, settings: Settings, present: Collection[str], measurements: Sequence[Measurement]
    ) -> None:
        self.group = group
        self.hosts = [member.name for member in group.members if member.name in present]
        self.devices: list[DeviceSearch] = []
        self.rails: dict[str, RailSearch] = {}  # by test
        self.collectives: list[CollectiveSearch] = []
        lanes, left = outcomes_by_lane(measurements, gpus=group.gpus), self.hosts
        without_perftest = {member.name for member in group.members if why_no_perftest(member)}
        # Each test takes the hosts that the earlier ones have left.
        for test in settings.chosen_tests:
            if test in DEVICE_TESTS:
                self.devices.append(DeviceSearch(test, group, settings, left, measurements))
                left = self.devices[-1].survivors
            elif test in RAIL_TESTS:
                able = [host for host in left if test == "rail" or host not in without_perftest]
                self.rails[test] = RailSearch(test, group, settings, able, lanes)
                out = self.rails[test].blamed()
                left = [host for host in left if host not in out]
            else:
                speeds = [speed for rail in self._rail_states() if (speed := rail.evidence.reference)]
                outcomes = lanes.get((test, None), [])
                ports = self.rails["rail"].ports_in_doubt() if "rail" in self.rails and test == "allreduce" else []
                self.collectives.append(CollectiveSearch(test, group, settings, left, outcomes, speeds, ports))
                left = self.collectives[-1].survivors

    def _rail_states(self) -> Iterable[RailState]:
        return self.rails["rail"].rails.values() if "rail" in self.rails else ()

    def references(self) -> Json:
        """By test, what its figures are held against: for each rail, each kind of copy, or between `hosts`."""
        found: Json = {search.lane.test: {"hosts": search.rails_allow} for search in self.collectives}
        for devices in self.devices:
            found[devices.lane.test] = {variant or "": speed for variant, speed in devices.references.items()}
        for test, rails in self.rails.items():
            found[test] = {label: rails.expected(rail) for label, rail in rails.rails.items()}
        return found

    @without_collecting()
    def next_round(self) -> list[Trial]:
        """Empty once there is nothing more to learn."""
        round_ = Round(self.group)
        for devices in self.devices:
            if not round_.trials:
                devices.plan(round_)
        self._follow_device_surveys(round_)
        for rails in self.rails.values():
            if not round_.trials:
                rails.plan(round_)
        for search in self.collectives:
            if not round_.trials:
                self._return_to_rails(search, round_)
            if not round_.trials:
                search.plan(round_)
        return round_.trials

    def _follow_device_surveys(self, round_: Round) -> None:
        """All that a host does by itself is one round."""
        surveys = [trial for trial in round_.trials if not trial.is_retry]
        searches: list[DeviceSearch | CollectiveSearch] = [*self.devices, *self.collectives]
        for search in searches:
            due = search.not_tried_alone()
            for trial in surveys:
                if trial.test != search.lane.test and trial.hosts[0] in due:
                    round_.follow_up(search.lane, trial.hosts[0])

    def _return_to_rails(self, search: CollectiveSearch, round_: Round) -> None:
        """Where a collective has found a culprit, see whether one rail is the cause, so that the part can be named."""
        evidence = search.pairs.evidence
        failures = [item for proof in evidence.convicted.values() for item in proof[-1:]]
        failures += [seen[0] for seen in evidence.paths.values() if is_established(seen)]
        for rail in self._rail_states():
            for failure in failures:
                seen = rail.evidence.trials[min(failure.hosts)]
                if not any(item.hosts == failure.hosts and item.round > failure.round for item in seen):
                    round_.add(rail.search.lane, failure.hosts, "recheck")
