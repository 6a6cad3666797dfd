"""The measurements that show why a host is marked as bad."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.report import HostReport, Report
from ..._diagnosis.verdict.wording import LOSS_WORTH_NAMING
from .pairs import Lane, PairTest, Scale, pair_tests
from .table import Cell, Table

if TYPE_CHECKING:
    from .figures import Figures

TITLE = "Why these hosts are marked as bad"
HOW_TO_READ = (
    "A NIC is marked as bad when it fails with two partners that pass with other hosts, and a device when it misses "
    "the threshold again and again. A finding on a NIC gives the median of its slow tests, so it can differ a little "
    "from each test and from its best result."
)
_MOST_TESTS, _MOST_HOSTS = 12, 12


def proofs(figures: Figures) -> dict[str, list[Table]]:
    """By host. One that is bad by its inspection alone has none."""
    report, found = figures.report, defaultdict(list)
    blamed = dict(_blamed_lanes(report))
    own = pair_tests(report, blamed.keys())
    partners = {(test.partner_of(host), lane) for (host, lane), tests in own.items() for test in tests}
    of_partners = pair_tests(report, partners)
    for (host, lane), part in blamed.items():
        by_name = defaultdict(list)
        for test in own.get((host, lane), ()):
            by_name[test.spec.name].append(test)
        for tests in by_name.values():
            found[host].append(_of_pairs(figures, host, part, tests, of_partners))
    for host, table in _of_devices(figures):
        found[host].append(table)
    return {name: found[name] for name in report.hosts if name in found}


def first_tables(by_host: Mapping[str, list[Table]]) -> list[Table]:
    """For an output about the whole run."""
    return [table for tables in list(by_host.values())[:_MOST_HOSTS] for table in tables]


def explanation(by_host: Mapping[str, list[Table]]) -> str:
    if len(by_host) <= _MOST_HOSTS:
        return HOW_TO_READ
    return f"{HOW_TO_READ} These are the first {_MOST_HOSTS} of {len(by_host)} hosts; each host's ticket has its own."


def _blamed_lanes(report: Report) -> Iterator[tuple[Lane, str]]:
    """Each with the part's name on its host."""
    for name, host in report.hosts.items():
        for part in _parts_blamed_by_tests(host):
            yield (name, next((rail.label for rail in host.rails if rail.name == part), part)), part


def _parts_blamed_by_tests(host: HostReport) -> Iterator[str]:
    for item in host.findings:
        check = CHECKS[item.check]
        if item.component and check.verdict == "bad" and not check.skippable:
            yield item.component


def _of_pairs(
    figures: Figures, host: str, part: str, tests: Sequence[PairTest], of_partners: Mapping[Lane, list[PairTest]]
) -> Table:
    spec, rail = tests[0].spec, tests[0].rail
    scale = figures.scale(figures.report.hosts[host].group or "", spec, rail)
    shown = _most_telling(tests)
    columns = [_speed_columns(test, host, scale) for test in shown]
    names = list(dict.fromkeys(name for own in columns for name in own))
    rows = []
    for test, own in zip(shown, columns):
        partner = test.partner_of(host)
        elsewhere = _with_others(partner, host, spec.name, of_partners[partner, rail or spec.name], scale)
        rows.append((test.when, Cell(partner, is_host=True), *(own.get(name, "") for name in names), elsewhere))
    note = f"{spec.meaning} {scale.sentence}"
    if len(shown) < len(tests):
        note += f" These are the slowest {len(shown)} of its {len(tests)} tests."
    title = f"{host}: NIC {part}, in the {spec.name} test" if rail else f"{host}: the {spec.name} test"
    return Table(title, note.strip(), ("When", "Partner", *names, "Partner's best with other hosts"), rows)


def _most_telling(tests: Sequence[PairTest]) -> list[PairTest]:
    slowest = sorted(range(len(tests)), key=lambda index: tests[index].speed)[:_MOST_TESTS]
    return [tests[index] for index in sorted(slowest)]


def _speed_columns(test: PairTest, host: str, scale: Scale) -> dict[str, Cell]:
    """By the column's heading. A NIC may be fast in each direction, and still be lossy or slow in both at once."""
    spec = test.spec
    first = f"{host} sends" if spec.needs_two_hosts else "Together"
    if test.failure:
        return {first: Cell(test.failure, is_bad=True)}
    sent, received = test.sent_by(host), test.sent_by(test.partner_of(host))
    columns = {first: scale.cell(spec.figure.speed(sent)) if spec.judged else Cell("passed")}
    if spec.needs_two_hosts:
        columns[f"{host} receives"] = scale.cell(spec.figure.speed(received))
    if spec.duplex and (both := spec.duplex.speed(sent)):
        columns["Both directions at once"] = Cell(scale.figure.text((both + (spec.duplex.speed(received) or both)) / 2))
    if sent.load is not None:
        columns["Other transfers at that time"] = Cell(str(max(sent.load, received.load or 1) - 1))
    loss = max(sent.retransmitted or 0.0, received.retransmitted or 0.0)
    if loss >= LOSS_WORTH_NAMING:
        columns["TCP retransmissions"] = Cell(f"{loss:.1%}")
    return columns


def _with_others(partner: str, host: str, name: str, tests: Sequence[PairTest], scale: Scale) -> Cell:
    others = [test for test in tests if test.spec.name == name and test.partner_of(partner) != host]
    if not others:
        return Cell("not tested in another pair")
    if all(test.failure for test in others):
        return Cell("failed", is_bad=True)
    best = max(test.speed for test in others)
    return scale.cell(best) if best else Cell("passed")


def _of_devices(figures: Figures) -> Iterator[tuple[str, Table]]:
    rows, meanings = defaultdict(list), defaultdict(list)
    for spread in figures.spreads:
        scale = spread.scale
        for device in spread.devices:
            if not scale.threshold or device.speed >= scale.threshold:
                break
            if figures.report.hosts[device.host].verdict == "bad":
                against = (scale.figure.text(scale.threshold), scale.figure.text(scale.expected or scale.threshold))
                rows[device.host].append((spread.title, device.place, scale.cell(device.speed), *against))
                if spread.meaning:
                    meanings[device.host].append(f"{spread.title}: {spread.meaning}")
    header = ("Test", "Device", "Its best result", "Threshold", "Its peers")
    for host, own in rows.items():
        yield host, Table(f"{host}: results beyond the threshold", " ".join(dict.fromkeys(meanings[host])), header, own)
