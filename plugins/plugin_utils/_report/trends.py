"""Which figures fall from run to run, beyond their noise."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils._core.payloads import spec_for
from ...module_utils._core.records import Json
from ...module_utils._core.report import Report
from ...module_utils._core.spec import Kind, Spec
from ...module_utils._core.text import MIB, counted, figure, listing
from .._diagnosis.verdict.snapshot import Shape
from .stored import snapshot_of

HostPart = tuple[str, str]  # a host and its part
Points = list[tuple[int, float]]  # by the number of the run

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


@dataclass
class RunFigures:
    """Every judged figure of one run."""

    parts: dict[Series, dict[HostPart, float]] = field(default_factory=lambda: defaultdict(dict))
    sets: dict[Series, float] = field(default_factory=dict)
    partners: dict[HostPart, set[str]] = field(default_factory=lambda: defaultdict(set))  # of each NIC


def figures_of(report: Report) -> RunFigures:
    snapshot, found = snapshot_of(report), RunFigures()
    for part, speed in snapshot.parts.items():
        peers = part.name if part.spec.kind is Kind.RAIL else part.way
        speeds = found.parts[Series(part.group, part.test, peers, part.marks)]
        speeds[part.host, part.name] = min(speed, speeds.get((part.host, part.name), speed))
    for item in report.measurements:
        for host in item.hosts if item.rail and item.environment is None else ():
            found.partners[host, item.rail or ""].update(set(item.hosts) - {host})
    for shape in sorted(snapshot.collectives, key=lambda shape: shape.size_bytes):
        alike = [each for each in snapshot.collectives if (each.group, each.test) == (shape.group, shape.test)]
        if shape.size_bytes >= 0.75 * max(each.size_bytes for each in alike):
            series = Series(shape.group, shape.test, _about(shape, max(each.hosts for each in alike)), shape.marks)
            found.sets[series] = snapshot.collectives[shape]
    return found


def _about(shape: Shape, most_hosts: int) -> str:
    """All hosts are a few more or less from night to night, and so is a message that is rounded to suit them."""
    size = f"of {figure(2 ** round(math.log2(shape.size_bytes / MIB)))} MiB" if shape.size_bytes else ""
    hosts = "all hosts" if shape.hosts == most_hosts > 2 else counted(shape.hosts, "host")
    return " ".join(filter(None, (shape.variant, size, f"on {hosts}")))


def trends(runs: Sequence[RunFigures]) -> list[Json]:
    """Each series' median, and then the parts that fall behind their peers."""
    medians: dict[Series, Points] = defaultdict(list)
    parts: dict[Series, dict[HostPart, Points]] = defaultdict(lambda: defaultdict(list))
    for number, run in enumerate(runs):
        for series, speed in run.sets.items():
            medians[series].append((number, speed))
        for series, speeds in run.parts.items():
            medians[series].append((number, statistics.median_high(speeds.values())))
            for part, speed in speeds.items():
                parts[series][part].append((number, speed))
    found = []
    for series, points in medians.items():
        speeds_in_order = [speed for __, speed in points]
        falls = _falls(speeds_in_order, _noise([speeds_in_order]), among=len(medians))
        found.append(_trend(f"group {series.group}", series, points, falls=falls))
    everyone = sum(map(len, parts.values()))
    for series, own in parts.items():
        falling = _falling_parts(own, dict(medians[series]), among=everyone)
        for name, part in _without_partners(falling, runs, own, is_rail=series.spec.kind is Kind.RAIL):
            found.append(_trend(name, series, own[part], falls=True))
    return found


def _falling_parts(parts: Mapping[HostPart, Points], medians: Mapping[int, float], *, among: int) -> list[HostPart]:
    shares = {part: [speed / medians[number] for number, speed in points] for part, points in parts.items()}
    noise = _noise([[speed for __, speed in points] for points in parts.values()])
    return [part for part, own in shares.items() if _falls(own, noise, among=among)]


def _without_partners(
    falling: list[HostPart], runs: Sequence[RunFigures], points: Mapping[HostPart, Points], *, is_rail: bool
) -> Iterator[tuple[str, HostPart]]:
    """A NIC is only as fast as its partner. It is to blame if it was also slow beside one that has not slowed."""
    slowed = {host for host, __ in falling}

    def partners(part: HostPart) -> set[str]:
        return runs[points[part][-1][0]].partners[part]

    proven = {part[0] for part in falling if not is_rail or partners(part) - slowed}
    for part in falling:
        host, name = part
        if host in proven:
            yield f"{host} {name}", part
        elif proven.isdisjoint(partners(part)) and host == min({host, *partners(part)}):
            yield f"{listing({host, *partners(part)}).replace(' and ', ' or ')} {name}", part


def _noise(series: Sequence[Sequence[float]]) -> float:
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


def _trend(who: str, series: Series, points: Points, *, falls: bool) -> Json:
    shown = series.spec.figure
    values = [shown.shown(speed) for __, speed in points]
    return {
        "of": who,
        "test": ", ".join(filter(None, (f"{series.test} {series.peers}".strip(), shown.unit))),
        "figures": values[-_MOST_SHOWN:],
        "change": values[-1] / values[0] - 1,
        "falls": falls,
        "points": [(number, value) for (number, __), value in zip(points, values)],
    }
