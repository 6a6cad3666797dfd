"""A payload on sets of hosts: the search of our collectives, and a second look at a host that is far ahead alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ....module_utils._core.records import Group
from ....module_utils._core.settings import RunSettings
from .collective_bars import RailSpeeds
from .collective_search import CollectiveSearch
from .device_search import DeviceSearch
from .outcomes import Outcome, Results
from .rounds import Round


class PayloadOnSets(CollectiveSearch):
    def __init__(
        self, results: Results, group: Group, settings: RunSettings, hosts: Sequence[str], in_one_rack: bool | None
    ) -> None:
        are_alike = len({member.ranks for member in group.members}) == 1
        alone = [item for item in results.in_order() if len(item.hosts) == 1 and are_alike]
        as_lenient = replace(settings, device_ratio=settings.collective_ratio)
        self.alone = DeviceSearch(results.spec, group, as_lenient, hosts, alone)
        outcomes = _without_second_looks(results.outcomes(None).get(None, []), self.alone.far_ahead_at_first)
        super().__init__(results.spec, group, settings, hosts, outcomes, RailSpeeds(), in_one_rack)

    def plan(self, round_: Round) -> None:
        super().plan(round_)
        if round_.trials:
            return
        for host in sorted(self.alone.far_ahead_in_doubt.intersection(self.evidence.survivors)):
            round_.add(self.lane, (host,), is_retest=True)


def _without_second_looks(outcomes: Sequence[Outcome], ahead: Collection[str]) -> list[Outcome]:
    """One host's repeats must not become the bar for all the others. A failure, and the run after it, still count."""
    kept, have_passed = [], set()
    for item in outcomes:
        if item.failure:
            have_passed.discard(item.hosts)
        elif item.hosts in have_passed:
            continue
        elif len(item.hosts) == 1 and min(item.hosts) in ahead:
            have_passed.add(item.hosts)
        kept.append(item)
    return kept
