"""The measurements that show why a host is marked as bad."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.payloads import spec_of
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.spec import Kind, Spec
from ..._diagnosis.verdict.thresholds import DUPLEX, LOSS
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


@dataclass(frozen=True)
class _Limits:
    """What a test of two hosts had to meet. A report of an earlier release has only the first."""

    one_way: Scale
    both_ways: Scale
    most_loss: float | None = None

    def is_slow_both_ways(self, test: PairTest) -> bool:
        return 0 < test.duplex_speed < (self.both_ways.threshold or 0)

    def is_lossy(self, test: PairTest) -> bool:
        return test.loss > (self.most_loss or 1)

    def sentences(self, tests: Sequence[PairTest]) -> Iterator[str]:
        yield self.one_way.sentence
        if self.both_ways.threshold and any(test.duplex_speed for test in tests):
            least = self.both_ways.figure.text(self.both_ways.threshold)
            yield f"While both directions run, the threshold is {least} each way."
        if self.most_loss and any(test.loss >= LOSS_WORTH_NAMING for test in tests):
            yield f"At most {self.most_loss:.1%} of the packets may be retransmitted."


def _limits(figures: Figures, group: str, spec: Spec, rail: str | None) -> _Limits:
    scale, stored = figures.scale(group, spec, rail), figures.report.thresholds.get(group, {})

    def of_the_rail(key: str) -> float:
        return stored.get(key, {}).get(rail or "", 0.0)

    least = of_the_rail(spec.name) / spec.figure.factor
    if least and scale.threshold and scale.expected:
        # Where the whole rail is slow, a NIC is held against its peers, and not against what the rail should reach.
        scale = replace(scale, threshold=least, expected=scale.expected * least / scale.threshold)
    both_ways = replace(scale, threshold=of_the_rail(DUPLEX.format(spec.name)) / spec.figure.factor)
    return _Limits(scale, both_ways, of_the_rail(LOSS.format(spec.name)))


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
    for host, table in (*_within_hosts(report, blamed), *_of_devices(figures)):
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
    limits = _limits(figures, figures.report.hosts[host].group or "", spec, rail)
    shown = _most_telling(tests)
    columns = [_speed_columns(test, host, limits) for test in shown]
    names = list(dict.fromkeys(name for own in columns for name in own))
    rows = []
    for test, own in zip(shown, columns):
        partner = test.partner_of(host)
        elsewhere = _with_others(test, host, of_partners[partner, rail or spec.name], limits)
        rows.append((test.when, Cell(partner, is_host=True), *(own.get(name, "") for name in names), elsewhere))
    note = " ".join((spec.meaning, *limits.sentences(shown)))
    if len(shown) < len(tests):
        note += f" These are the slowest {len(shown)} of its {len(tests)} tests."
    title = f"{host}: NIC {part}, in the {spec.name} test" if rail else f"{host}: the {spec.name} test"
    return Table(title, note.strip(), ("When", "Partner", *names, "Partner's best with other hosts"), rows)


def _most_telling(tests: Sequence[PairTest]) -> list[PairTest]:
    slowest = sorted(range(len(tests)), key=lambda index: tests[index].speed)[:_MOST_TESTS]
    return [tests[index] for index in sorted(slowest)]


def _speed_columns(test: PairTest, host: str, limits: _Limits) -> dict[str, Cell]:
    """By the column's heading. A NIC may be fast in each direction, and still be lossy or slow in both at once."""
    spec, scale = test.spec, limits.one_way
    first = f"{host} sends" if spec.needs_two_hosts else "Together"
    if test.failure:
        return {first: Cell(test.failure, is_bad=True)}
    sent, received = test.sent_by(host), test.sent_by(test.partner_of(host))
    columns = {first: scale.cell(spec.figure.speed(sent)) if spec.judged else Cell("passed")}
    if spec.needs_two_hosts:
        columns[f"{host} receives"] = scale.cell(spec.figure.speed(received))
    if test.duplex_speed:
        columns["Each way at once"] = limits.both_ways.cell(test.duplex_speed)
    if sent.load is not None:
        columns["Other transfers at that time"] = Cell(str(max(sent.load, received.load or 1) - 1))
    if limits.is_lossy(test):
        columns["TCP retransmissions"] = Cell(f"{test.loss:.1%} (too many)", is_bad=True)
    elif test.loss >= LOSS_WORTH_NAMING:
        columns["TCP retransmissions"] = Cell(f"{test.loss:.1%}")
    return columns


def _with_others(own: PairTest, host: str, tests: Sequence[PairTest], limits: _Limits) -> Cell:
    """Where the host's own test was fast in each direction, this also has the measurement in which it failed."""
    partner, name, scale = own.partner_of(host), own.spec.name, limits.one_way
    others = [test for test in tests if test.spec.name == name and test.partner_of(partner) != host]
    if not others:
        return Cell("not tested in another pair")
    if all(test.failure for test in others):
        return Cell("failed", is_bad=True)
    best = max(test.speed for test in others)
    cell = scale.cell(best) if best else Cell("passed")
    if own.speed < (scale.threshold or 0):
        return cell
    said, timed = [cell.text], [test for test in others if not test.failure]
    if limits.is_slow_both_ways(own) and (both := max(test.duplex_speed for test in timed)):
        said.append(f"{scale.figure.text(both)} each way at once")
    if limits.is_lossy(own):
        said.append(f"{min(test.loss for test in timed):.1%} retransmitted")
    return replace(cell, text="; ".join(said))


def _within_hosts(report: Report, blamed: Mapping[Lane, str]) -> Iterator[tuple[str, Table]]:
    """Collectives that are slow among a host's own ranks. Only the largest message is judged."""
    runs = defaultdict(list)
    for item in report.measurements if blamed else ():
        if len(item.hosts) == 1 and (item.hosts[0], item.test) in blamed and item.environment is None:
            runs[item.hosts[0], item.test].append(item)
    for (host, test), own in runs.items():
        spec, least = spec_of(own[0]), report.thresholds.get(own[0].group, {}).get(test, {}).get("1")
        if not least or spec.kind is Kind.DEVICE:
            continue
        scale = Scale(spec.figure, None, spec.figure.value_at(least / spec.figure.factor))
        timed = [item for item in own if spec.figure.speed(item)]
        largest = max((item.size_bytes for item in timed), default=0)
        rows = [(f"round {m.round}", scale.cell(spec.figure.speed(m))) for m in timed if m.size_bytes == largest]
        if rows:
            title = f"{host}: the {test} test, within the host"
            yield host, Table(title, f"{spec.meaning} {scale.sentence}".strip(), ("When", "Result"), rows)


def _of_devices(figures: Figures) -> Iterator[tuple[str, Table]]:
    rows, meanings = defaultdict(list), defaultdict(list)
    for spread in figures.spreads:
        scale = spread.scale
        for device in spread.devices:
            if not scale.threshold or device.speed >= scale.threshold:
                break
            if figures.report.hosts[device.host].verdict == "bad":
                peers = scale.figure.text(scale.expected) if scale.expected else ""
                against = (scale.figure.text(scale.threshold), peers)
                rows[device.host].append((spread.title, device.place, scale.cell(device.speed), *against))
                if spread.meaning:
                    meanings[device.host].append(f"{spread.title}: {spread.meaning}")
    header = ("Test", "Device", "Its best result", "Threshold", "Its peers")
    for host, own in rows.items():
        yield host, Table(f"{host}: results beyond the threshold", " ".join(dict.fromkeys(meanings[host])), header, own)
