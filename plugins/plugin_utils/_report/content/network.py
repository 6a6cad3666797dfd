"""Findings for the network's owner: those about switches and paths, with the pairs that show them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils._core.checks import CHECKS, verdict_of
from ....module_utils._core.records import Finding
from ....module_utils._core.report import Report
from ....module_utils._core.text import counted
from .figures import Figures
from .naming import all_of
from .pairs import Lane, PairTest, pair_tests
from .table import Cell, Table

TITLE = "For the network's owner"
EXPLANATION = "These findings are about switches, uplinks or routes. None of them marks a host as bad."
_MOST_PAIRS = 16
_SEVERITIES = {"fail": "Failure", "warn": "Warning", "info": "Note"}


@dataclass(frozen=True)
class NetworkFinding:
    finding: Finding
    pairs: Table

    @property
    def headline(self) -> str:
        item = self.finding
        where = f"leaf {item.leaf}" if item.leaf else item.component
        return ": ".join(filter(None, (_SEVERITIES[item.severity], where)))

    @property
    def consequence(self) -> str:
        hosts = self.finding.hosts
        if not hosts:
            return ""
        named = f"It affects {counted(len(hosts), 'host')}: {all_of(hosts)}."
        if verdict := verdict_of(self.finding):
            return f"{named} They are {verdict} until it is corrected and they are tested again."
        return f"{named} It does not change their verdicts."


def network_findings(figures: Figures) -> list[NetworkFinding]:
    report = figures.report
    findings = [item for item in report.findings if CHECKS[item.check].for_network_owner and not item.waived]
    lanes = set()
    for item in findings:
        for sender, __ in item.pairs[:_MOST_PAIRS]:
            lanes.update(_lanes_of(report, item, sender))
    tests = pair_tests(report, lanes)
    return [NetworkFinding(item, _pairs_table(figures, item, tests)) for item in findings]


def _lanes_of(report: Report, item: Finding, host: str) -> list[Lane]:
    """The host's rails that the finding is about, or all of them where it does not say."""
    rails = report.hosts[host].rails
    named = [rail for rail in rails if rail.label == item.component]
    on_the_leaf = [rail for rail in rails if item.leaf and rail.switch == item.leaf]
    return [(host, rail.label) for rail in named or on_the_leaf or rails]


def _pairs_table(figures: Figures, item: Finding, tests: Mapping[Lane, list[PairTest]]) -> Table:
    rows = []
    for sender, receiver in item.pairs[:_MOST_PAIRS]:
        lanes = _lanes_of(figures.report, item, sender)
        own = list(_between(sender, receiver, [tests.get(lane, []) for lane in lanes]))
        rows.append((Cell(sender, is_host=True), Cell(receiver, is_host=True), *_result(figures, sender, own)))
    note = "Each row is the slowest test of its pair. A pair that is slow only under load points to full uplinks."
    if len(item.pairs) > _MOST_PAIRS:
        note += f" These are {_MOST_PAIRS} of {len(item.pairs)} pairs; report.json lists them all."
    header = ("Sender", "Receiver", "Rail", "Best speed", "While all pairs sent at once", "Expected")
    return Table("The pairs that show it", note, header, rows)


def _between(sender: str, receiver: str, by_lane: Sequence[Sequence[PairTest]]) -> Iterator[PairTest]:
    for tests in by_lane:
        yield from (test for test in tests if test.partner_of(sender) == receiver)


def _result(figures: Figures, sender: str, tests: Sequence[PairTest]) -> tuple[object, ...]:
    if not tests:
        return "", "", "", ""
    test = min(tests, key=lambda each: min(each.speed, each.sent_by(sender).loaded_gb_per_s or each.speed))
    scale = figures.scale(figures.report.hosts[sender].group or "", test.spec, test.rail)
    expected = scale.figure.text(scale.expected) if scale.expected else ""
    if test.failure:
        return test.rail, Cell(test.failure, is_bad=True), "", expected
    sent = test.sent_by(sender)
    under_load = scale.cell(sent.loaded_gb_per_s) if sent.loaded_gb_per_s else Cell("not measured")
    return test.rail, scale.cell(test.spec.figure.speed(sent)), under_load, expected
