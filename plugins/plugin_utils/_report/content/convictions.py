"""The pairs that led to each conviction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.payloads import spec_of
from ....module_utils._core.records import Finding, Measurement
from ....module_utils._core.report import Report
from ....module_utils._core.spec import Figure
from ..._diagnosis.verdict.bests import WAYS, Part
from .figures import Figures

_Trials = dict[tuple[int, str], list[Measurement]]  # by round and partner


@dataclass(frozen=True)
class Pairing:
    round: int
    partner: str
    speeds: tuple[float | None, float | None]  # of the convicted host, sending and receiving
    failure: str | None
    partners_best: float | None  # with any host, in its slower direction


@dataclass(frozen=True)
class Conviction:
    host: str
    component: str
    figure: Figure
    is_rail: bool
    expected: float | None
    pairings: list[Pairing]


def convictions(figures: Figures) -> list[Conviction]:
    trials, found = _pairs_of_bad_hosts(figures.report), []
    for name, host in figures.report.hosts.items():
        blamed = [item.component for item in host.findings if _rests_on_pairs(item)]
        for component in filter(None, dict.fromkeys(blamed)):
            lane = next((rail.label for rail in host.rails if rail.name == component), component)
            if (name, lane) in trials:
                found.append(_conviction(figures, name, component, trials[name, lane]))
    return found


def _pairs_of_bad_hosts(report: Report) -> dict[tuple[str, str], _Trials]:
    """By host, and by rail or test."""
    bad = {name for name, host in report.hosts.items() if host.verdict == "bad"}
    trials: dict[tuple[str, str], _Trials] = defaultdict(lambda: defaultdict(list))
    for item in report.measurements:
        if len(item.hosts) == 2 and not bad.isdisjoint(item.hosts) and item.ran and item.environment is None:
            for host, partner in (item.hosts, item.hosts[::-1]):
                if host in bad:
                    trials[host, item.rail or item.test][item.round, partner].append(item)
    return trials


def _rests_on_pairs(item: Finding) -> bool:
    return CHECKS[item.check].verdict == "bad" and not CHECKS[item.check].skippable


def _conviction(figures: Figures, host: str, component: str, trials: _Trials) -> Conviction:
    last = trials[max(trials)][0]
    expected = figures.references(last.group, last.test).get(last.rail or "hosts")
    pairings = [_pairing(figures, host, partner, trials[number, partner]) for number, partner in sorted(trials)]
    return Conviction(host, component, spec_of(last).figure, bool(last.rail), expected, pairings)


def _pairing(figures: Figures, host: str, partner: str, items: list[Measurement]) -> Pairing:
    first, largest = items[0], max(item.size_bytes for item in items)
    by_sender = {item.hosts[0]: spec_of(item).figure.speed(item) for item in items if item.size_bytes == largest}
    either = next(iter(by_sender.values()))  # a collective has one figure for both
    bests = [figures.bests.get(Part(first.group, first.test, 0, partner, first.rail or "", way)) for way in WAYS]
    return Pairing(
        first.round,
        partner,
        (by_sender.get(host, either), by_sender.get(partner, either)),
        None if first.status == "ok" else f"{first.status} in phase '{first.phase}'",
        min(filter(None, bests), default=None),
    )
