"""The tables that Markdown, HTML and the PDF share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ....module_utils._core.report import Report
from ....module_utils._core.soak import SOAK
from ....module_utils._core.suite import TESTS
from ....module_utils._core.text import MIB, figure
from ..._diagnosis.verdict.bests import WAYS
from .criteria import criteria_table, slowest_nics
from .figures import Curves, Figures, Point, RailMap
from .glossary import RAIL, glossary
from .naming import all_of, with_library
from .omissions import only_within_the_host
from .table import Cell, Table
from .tuning import tuned_groups

MOST_ROWS = 48  # of hosts; beyond it, only the worst are listed
DEVICES = "Each device counts with its best result. Where there is no threshold, the speed is not judged."


def all_tables(figures: Figures) -> Iterator[Table]:
    tables = (
        *(table for tuned in tuned_groups(figures.report) for table in (tuned.table, tuned.by_size)),
        criteria(figures),
        changes(figures.report),
        *map(rails, figures.rail_maps),
        *map(bandwidths, figures.curves),
        steps(figures),
        devices(figures),
        versions(figures),
        hosts(figures.report),
        *explanations(figures.report),
    )
    return (table for table in tables if table.rows)


def criteria(figures: Figures) -> Table:
    return criteria_table(figures.report.criteria, slowest_nics(figures.report), figures.timelines)


def explanations(report: Report) -> list[Table]:
    """With the tests that were not chosen, since the report names those too."""
    if not report.run.chosen_tests:
        return glossary(())
    return glossary({*TESTS, *report.run.chosen_tests, *([SOAK] if report.run.shared.soak else [])})


def shown_hosts(rail_map: RailMap) -> list[str]:
    names = list(rail_map.speeds)
    return names if len(names) <= MOST_ROWS else sorted(names, key=rail_map.lowest)[: MOST_ROWS // 4]


def rails(rail_map: RailMap) -> Table:
    measured = rail_map.figure

    def cell(host: str, rail: str) -> str:
        speeds = [rail_map.speeds[host].get((rail, way)) for way in WAYS]
        if None in speeds:
            return ""
        return " / ".join(figure(measured.shown(speed or 0)) for speed in speeds) if any(speeds) else "failed"

    names = shown_hosts(rail_map)
    rows = [(name, *(cell(name, rail) for rail in rail_map.expected)) for name in names]
    for label, share in (("(expected)", 1.0), ("(threshold)", rail_map.slow_ratio)):
        speeds = [figure(measured.shown(share * speed)) if speed else "" for speed in rail_map.expected.values()]
        rows.append((label, *speeds))
    note = f"Each NIC's best speed in {measured.unit}, as sending / receiving. Each column is a rail. {RAIL}"
    if len(names) < len(rail_map.speeds):
        note += f" These are the slowest {len(names)} of {len(rail_map.speeds)} hosts."
    return Table(rail_map.title, note, ("Host", *rail_map.expected), rows)


def bandwidths(curves: Curves) -> Table:
    rows = []
    for name, points in curves.series.items():
        for point in points:
            size = figure(point.size_bytes / MIB) if point.size_bytes else ""
            threshold = _threshold(curves, point) if point is points[-1] else ""
            latency = figure(point.latency_s * 1e6) if point.latency_s else ""
            rows.append((name, size, _count(point), *_range(point), threshold, latency))
    note = f"Measured: {curves.quantity}. {curves.explanation}".strip()
    header = ("On", "Message, MiB", "Measurements", "Lowest", "Median", "Highest", "Threshold", "Latency, µs")
    return Table(curves.title, note, header, rows)


def at_the_largest_size(curves: Curves) -> Table:
    rows = []
    for name, (*__, point) in curves.series.items():
        lowest, median, highest = _range(point)
        worst = highest if curves.spec.figure.lower_is_better else lowest
        rows.append((name, median, worst, _threshold(curves, point) or "none", point.failed or ""))
    header = ("On", "Median", "Worst", "Threshold", "Failed")
    columns = len(header) if any(row[-1] for row in rows) else -1
    return Table(curves.title, "", header[:columns], [row[:columns] for row in rows])


def _count(point: Point) -> str:
    return f"{len(point.values)}, and {point.failed} failed" if point.failed else str(len(point.values))


def _range(point: Point) -> list[str]:
    if not point.values:
        return ["", "", ""]
    return [figure(value) for value in (point.values[0], point.median or 0, point.values[-1])]


def _threshold(curves: Curves, point: Point) -> str:
    threshold = curves.threshold(point.hosts)
    return figure(threshold) if threshold and curves.spec.judges(point.variant or None) else ""


def steps(figures: Figures) -> Table:
    rows = [
        (s.group, s.hosts, s.strategy + " (fastest)" * s.fastest, figure(s.time_s * 1000), figure(s.bytes_sent / MIB))
        for s in figures.steps
    ]
    header = ("Group", "Hosts", "Strategy", "Step, ms", "Sent by a rank, MiB")
    return Table("Gradient synchronisation", "The gradsync test: one training step with each strategy.", header, rows)


def devices(figures: Figures) -> Table:
    rows = []
    for spread in figures.spreads:
        values = spread.values
        shown = map(figure, (values[0], values[len(values) // 2], values[-1]))
        threshold = figure(spread.threshold) if spread.threshold else "none"
        rows.append((spread.group, spread.title, spread.unit, *shown, threshold, spread.devices[0].place))
    header = ("Group", "Test", "Unit", "Lowest", "Median", "Highest", "Threshold", "Worst device")
    return Table("Tests within each host", DEVICES, header, rows)


def versions(figures: Figures) -> Table:
    rows = []
    for (group, what), seen in figures.versions.items():
        for number, (version, names) in enumerate(seen):
            where = "all" if len(seen) == 1 else all_of(names)
            rows.append((group, what, Cell(version, is_bad=number > 0), where))
    note = "A component has several rows where the hosts differ. Its most common version comes first."
    return Table("Versions", note, ("Group", "Component", "Version", "Hosts"), rows)


def changes(report: Report) -> Table:
    rows, against = [], ""
    if report.baseline:
        against = f"The baseline is the earlier run {report.baseline.id}."
        for change in report.baseline.changes:
            what = with_library(change.what, report.hosts[change.hosts[0]])
            rows.append((what, change.before, change.now, all_of(change.hosts)))
    return Table("Changes since the baseline", against, ("What", "Then", "Now", "Hosts"), rows)


def hosts(report: Report) -> Table:
    """Hosts that fared alike share a row."""
    within, alike = only_within_the_host(report), defaultdict(list)
    for name, host in report.hosts.items():
        profile = host.record.profile.name if host.record.profile else ""
        alike[host.verdict, host.group or "", profile, tests_that_ran(host.tests, within.get(name, ()))].append(name)
    rows = [(all_of(names), *about) for about, names in alike.items()]
    return Table("Hosts", "", ("Hosts", "Verdict", "Group", "Profile of settings", "Tests that ran"), rows)


def tests_that_ran(tests: Sequence[str], only_within: Collection[str]) -> str:
    named = [f"{test} (only within the host)" if test in only_within else test for test in tests]
    return ", ".join(named) or "none"
