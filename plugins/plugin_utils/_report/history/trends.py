"""Which figures fall from run to run, beyond their noise."""

from __future__ import annotations

import math
import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....module_utils._core.payloads import spec_for
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.text import MIB, counted, figure, natural
from ..._diagnosis.verdict.snapshot import Shape, Snapshot
from ..content.naming import in_one_unit
from ..storage.stored import snapshot_of
from .packed import ByPart, HostPart, Partners

_LEAST_RUNS, _MOST_RUNS = 3, 30  # that a line is fitted to
_MOST_SHOWN = 12  # of a series, the latest
_LEAST_FALL, _LEAST_NOISE = 0.05, 0.005
_CHANCE = 0.02  # that any healthy part of a series is listed


class Series(NamedTuple):
    group: str
    test: str
    peers: str  # a rail, a device test's variant, or a size of message and of set
    marks: tuple[str | None, ...]

    @property
    def spec(self) -> Spec:
        return spec_for(self.test, *self.marks)


class _Points:
    """One figure, run by run."""

    def __init__(self) -> None:
        self.runs = array("I")  # their numbers
        self.speeds = array("d")

    def add(self, run: int, speed: float) -> None:
        self.runs.append(run)
        self.speeds.append(speed)


@dataclass(frozen=True)
class RunFigures:
    """Every judged figure of one run."""

    parts: Mapping[Series, ByPart]
    sets: Mapping[Series, float] = field(default_factory=dict)
    partners: Partners = field(default_factory=lambda: Partners({}))


def figures_of(report: Report) -> RunFigures:
    snapshot = snapshot_of(report)
    return RunFigures(_of_parts(snapshot), _of_sets(snapshot), _partners_in(report))


def _of_parts(snapshot: Snapshot) -> dict[Series, ByPart]:
    found: dict[Series, dict[HostPart, float]] = defaultdict(dict)
    for part, speed in snapshot.parts.items():
        peers = part.name if part.spec.kind is Kind.RAIL else part.way
        speeds = found[Series(part.group, part.test, peers, part.marks)]
        speeds[part.host, part.name] = min(speed, speeds.get((part.host, part.name), speed))
    return {series: ByPart(speeds) for series, speeds in found.items()}


def _of_sets(snapshot: Snapshot) -> dict[Series, float]:
    found = {}
    for shape in sorted(snapshot.collectives, key=lambda shape: shape.size_bytes):
        alike = [each for each in snapshot.collectives if (each.group, each.test) == (shape.group, shape.test)]
        if shape.size_bytes >= 0.75 * max(each.size_bytes for each in alike):
            series = Series(shape.group, shape.test, _about(shape, max(each.hosts for each in alike)), shape.marks)
            found[series] = snapshot.collectives[shape]
    return found


def _partners_in(report: Report) -> Partners:
    partners: dict[HostPart, set[str]] = defaultdict(set)
    for item in report.measurements:
        if item.rail and item.environment is None:
            for host in item.hosts:
                partners[host, item.rail].update(set(item.hosts) - {host})
    return Partners(partners)


def _about(shape: Shape, most_hosts: int) -> str:
    """All hosts are a few more or less from night to night, and so is a message that is rounded to suit them."""
    size = f"of {figure(2 ** round(math.log2(shape.size_bytes / MIB)))} MiB" if shape.size_bytes else ""
    hosts = "all hosts" if shape.hosts == most_hosts > 2 else counted(shape.hosts, "host")
    return " ".join(filter(None, (shape.variant, size, f"on {hosts}")))


def trends(runs: Sequence[RunFigures]) -> list[Json]:
    """Each series' median, and then the parts that fall behind their peers."""
    medians: dict[Series, _Points] = defaultdict(_Points)
    members: dict[Series, set[HostPart]] = defaultdict(set)
    for number, run in enumerate(runs):
        for series, speed in run.sets.items():
            medians[series].add(number, speed)
        for series, speeds in run.parts.items():
            medians[series].add(number, statistics.median_high(speeds.numbers))
            members[series].update(speeds.parts)
    found = []
    for series, points in medians.items():
        falls = _falls(points.speeds, _noise([points.speeds]), among=len(medians))
        found.append(_trend(f"group {series.group}", series, points, falls=falls))
    everyone = sum(map(len, members.values()))
    for series in members:
        own = _points_by_part(runs, series)  # one series at a time, to save memory
        falling = _falling_parts(own, medians[series], among=everyone)
        partners = _last_partners(runs, {part: own[part].runs[-1] for part in falling})
        for name, part in _without_partners(falling, partners, is_rail=series.spec.kind is Kind.RAIL):
            found.append(_trend(name, series, own[part], falls=True))
    return found


def _points_by_part(runs: Sequence[RunFigures], series: Series) -> dict[HostPart, _Points]:
    found: dict[HostPart, _Points] = defaultdict(_Points)
    for number, run in enumerate(runs):
        for part, speed in run.parts.get(series, ()):
            found[part].add(number, speed)
    return found


def _falling_parts(parts: Mapping[HostPart, _Points], medians: _Points, *, among: int) -> list[HostPart]:
    median_of_run = dict(zip(medians.runs, medians.speeds))
    noise = _noise(points.speeds for points in parts.values())
    falling = []
    for part, points in parts.items():
        shares = [speed / median_of_run[run] for run, speed in zip(points.runs, points.speeds)]
        if _falls(shares, noise, among=among):
            falling.append(part)
    return falling


def _last_partners(runs: Sequence[RunFigures], last_run: Mapping[HostPart, int]) -> dict[HostPart, set[str]]:
    partners = {}
    for number in set(last_run.values()):
        partners.update(runs[number].partners.of({part for part in last_run if last_run[part] == number}))
    return partners


def _without_partners(
    falling: list[HostPart], partners: Mapping[HostPart, set[str]], *, is_rail: bool
) -> Iterator[tuple[str, HostPart]]:
    """A NIC is only as fast as its partner. It is to blame if it was also slow beside one that has not slowed."""
    slowed = {host for host, __ in falling}
    proven = {part[0] for part in falling if not is_rail or partners[part] - slowed}
    for part in falling:
        host, name = part
        if host in proven:
            yield f"{host} {name}", part
        elif proven.isdisjoint(partners[part]) and host == min({host, *partners[part]}):
            yield f"{' or '.join(sorted({host, *partners[part]}, key=natural))} {name}", part


def _noise(series: Iterable[Sequence[float]]) -> float:
    """The usual deviation of one figure, from the steps between runs. A steady fall adds nothing to it."""
    steps = [math.log(new / old) for own in series for old, new in zip(own, own[1:])]
    usual = statistics.median(steps or [0])
    return max(_LEAST_NOISE, 1.05 * statistics.median([abs(step - usual) for step in steps] or [0]))


def _fitted_change(speeds: Sequence[float]) -> float:
    """From the first run to the last, as a logarithm, along the median slope between any two."""
    logs = [math.log(speed) for speed in speeds]
    slopes = [(logs[later] - logs[at]) / (later - at) for later in range(len(logs)) for at in range(later)]
    return statistics.median(slopes or [0]) * (len(logs) - 1)


def _falls(speeds: Sequence[float], noise: float, *, among: int) -> bool:
    speeds, count = speeds[-_MOST_RUNS:], min(len(speeds), _MOST_RUNS)
    if count < _LEAST_RUNS or min(speeds[-_LEAST_RUNS:]) > (1 - _LEAST_FALL) * max(speeds):
        return False
    deviations = statistics.NormalDist().inv_cdf(1 - _CHANCE / among)
    of_the_line = 1.1 * noise * math.sqrt(12 * (count - 1) / (count * (count + 1)))
    if -_fitted_change(speeds) >= max(_LEAST_FALL, deviations * of_the_line):
        return True
    # A line hardly sees a step near its end.
    before, lately = speeds[:-_LEAST_RUNS], speeds[-_LEAST_RUNS:]
    return bool(before) and math.log(statistics.median(before) / max(lately)) >= max(_LEAST_FALL, deviations * noise)


def _trend(who: str, series: Series, points: _Points, *, falls: bool) -> Json:
    shown = in_one_unit(series.spec.figure, max(points.speeds))
    values = [shown.shown(speed) for speed in points.speeds]
    return {
        "of": who,
        "test": ", ".join(filter(None, (f"{series.test} {series.peers}".strip(), shown.unit))),
        "figures": values[-_MOST_SHOWN:],
        "unit": shown.unit,
        "change": values[-1] / values[0] - 1,
        "falls": falls,
        "points": list(zip(points.runs, values)),
    }
