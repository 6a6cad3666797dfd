"""What a group's measurements show so far, and what to measure next. It keeps no state, so any leader can resume."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...module_utils._core.records import Group, Measurement, Trial
from ...module_utils._core.settings import Settings
from .collective_search import CollectiveSearch
from .outcomes import is_established, outcomes_by_lane
from .rail_search import RailSearch
from .rounds import Round


class Investigation:
    def __init__(
        self, group: Group, settings: Settings, present: Collection[str], measurements: Iterable[Measurement]
    ) -> None:
        self.group = group
        self.hosts = [member.name for member in group.members if member.name in present]
        lanes = outcomes_by_lane(measurements)
        self.rails = RailSearch(group, settings, self.hosts, lanes) if "rail" in settings.chosen_tests else None
        out = self.rails.blamed() if self.rails else set()
        speeds = (
            [speed for rail in self.rails.rails.values() if (speed := rail.evidence.reference)] if self.rails else []
        )
        left = [host for host in self.hosts if host not in out]
        self.collectives: list[CollectiveSearch] = []
        for test in (test for test in settings.chosen_tests if test != "rail"):
            self.collectives.append(CollectiveSearch(test, group, settings, left, lanes.get((test, None), []), speeds))
            left = self.collectives[-1].survivors

    def next_round(self) -> list[Trial]:
        """Empty once there is nothing more to learn."""
        round_ = Round(self.group)
        if self.rails:
            self.rails.plan(round_)
        for search in self.collectives:
            if not round_.trials:
                self._return_to_rails(search, round_)
            if not round_.trials:
                search.plan(round_)
        return round_.trials

    def _return_to_rails(self, search: CollectiveSearch, round_: Round) -> None:
        """Where a collective has found a culprit, see whether one rail is the cause, so that the part can be named."""
        evidence = search.pairs.evidence
        failures = [item for proof in evidence.convicted.values() for item in proof[-1:]]
        failures += [seen[0] for seen in evidence.paths.values() if is_established(seen)]
        for rail in self.rails.rails.values() if self.rails else ():
            for failure in failures:
                seen = rail.evidence.trials[min(failure.hosts)]
                if not any(item.hosts == failure.hosts and item.round > failure.round for item in seen):
                    round_.add(rail.search.lane, failure.hosts, "recheck")
