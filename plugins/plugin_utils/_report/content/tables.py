"""The tables that Markdown, HTML and the PDF share."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._core.report import Report
from ....module_utils._core.text import MIB, figure, listing
from ..._diagnosis.verdict.bests import WAYS
from . import tuning
from .acceptance import criteria_table
from .figures import Curves, Figures, RailMap
from .table import Table

MOST_ROWS = 48  # of hosts; beyond it, only the worst are listed


def all_tables(figures: Figures) -> Iterator[Table]:
    tables = (
        *(tuning.table(group, result) for group, result in figures.report.tuning.items()),
        criteria_table(list(figures.report.criteria)),
        changes(figures.report),
        *map(rails, figures.rail_maps),
        *map(bandwidths, figures.curves),
        steps(figures),
        devices(figures),
        versions(figures),
        hosts(figures.report),
    )
    return (table for table in tables if table.rows)


def shown_hosts(rail_map: RailMap) -> list[str]:
    names = list(rail_map.speeds)
    return names if len(names) <= MOST_ROWS else sorted(names, key=rail_map.lowest)[: MOST_ROWS // 4]


def rails(rail_map: RailMap) -> Table:
    measured = rail_map.spec.figure

    def cell(host: str, rail: str) -> str:
        speeds = [rail_map.speeds[host].get((rail, way)) for way in WAYS]
        if None in speeds:
            return ""
        return " / ".join(figure(measured.shown(speed or 0)) for speed in speeds) if any(speeds) else "failed"

    names = shown_hosts(rail_map)
    rows = [(name, *(cell(name, rail) for rail in rail_map.expected)) for name in names]
    rows.append(("expected", *(figure(measured.shown(speed)) if speed else "" for speed in rail_map.expected.values())))
    note = f"Each NIC's best speed in {measured.unit}, sending / receiving."
    note += f" The slowest {len(names)} of {len(rail_map.speeds)} hosts." if len(names) < len(rail_map.speeds) else ""
    return Table(f"{rail_map.spec.name} in {rail_map.group}", note, ("Host", *rail_map.expected), rows)


def bandwidths(curves: Curves) -> Table:
    rows = [
        (
            name,
            figure(point.size_bytes / MIB) if point.size_bytes else "",
            f"{len(point.values)}" + (f", and {point.failed} failed" if point.failed else ""),
            *(map(figure, (point.values[0], point.median or 0, point.values[-1])) if point.values else [""] * 3),
            figure(point.latency_s * 1e6) if point.latency_s else "",
        )
        for name, points in curves.series.items()
        for point in points
    ]
    note = "Bus bandwidth in GB/s, as nccl-tests defines it." if curves.spec.rails else f"{curves.quantity}."
    note += f" Between hosts, the rails allow {figure(curves.limit)}." if curves.limit else ""
    header = ("On", "MiB", "Figures", "Least", "Median", "Most", "Latency, µs")
    return Table(f"{curves.spec.name} in {curves.group}", note, header, rows)


def steps(figures: Figures) -> Table:
    rows = [
        (s.group, s.hosts, s.strategy + " (fastest)" * s.fastest, figure(s.time_s * 1000), figure(s.bytes_sent / MIB))
        for s in figures.steps
    ]
    header = ("Group", "Hosts", "Strategy", "Step, ms", "Sent by a rank, MiB")
    return Table("Gradient sync", "One training step under each strategy.", header, rows)


def devices(figures: Figures) -> Table:
    rows = []
    for spread in figures.spreads:
        slowest, values = spread.devices[0], spread.values
        figures_shown = map(figure, (values[0], values[len(values) // 2], values[-1]))
        rows.append((spread.group, spread.title, spread.unit, *figures_shown, f"{slowest.host} {slowest.name}"))
    header = ("Group", "Test", "Unit", "Least", "Median", "Most", "Slowest")
    return Table(
        "Devices", "Each device's best figure. A CPU's speed is only its load, and is not judged.", header, rows
    )


def versions(figures: Figures) -> Table:
    rows = [
        (group, what, version, "all" if len(seen) == 1 else f"{len(names)}: {listing(names, most=4)}")
        for (group, what), seen in figures.versions.items()
        for version, names in seen
    ]
    return Table("Versions", "A kind with several rows has drifted.", ("Group", "Of", "Version", "Hosts"), rows)


def changes(report: Report) -> Table:
    listed, against = (report.baseline.changes, report.baseline.id) if report.baseline else ((), "")
    rows = [(change.what, change.before, change.now, listing(change.hosts, most=4)) for change in listed]
    return Table("Changes since the baseline", f"Against {against}.", ("Of", "Then", "Now", "Hosts"), rows)


def hosts(report: Report) -> Table:
    many = len(report.hosts) > MOST_ROWS
    rows = [
        (
            name,
            host.verdict,
            host.group or "",
            host.record.profile.name if host.record.profile else "",
            ", ".join(host.tests),
        )
        for name, host in report.hosts.items()
        if not many or host.verdict in ("bad", "unreachable")
    ]
    note = "Only the bad and the unreachable; report.html lists every host." if many else ""
    return Table("Hosts", note, ("Host", "Verdict", "Group", "Profile", "Tests"), rows)
