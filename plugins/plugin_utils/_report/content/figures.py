"""A report's measurements, arranged for tables and pictures. Every output draws on these."""

from __future__ import annotations

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ....module_utils._core.payloads import spec_for, spec_of
from ....module_utils._core.records import Json, Measurement
from ....module_utils._core.report import Report
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.suite import SPECS, TESTS
from ....module_utils._core.text import counted, natural
from ..._diagnosis.verdict.bests import Part, best_speeds
from ..._diagnosis.versions import all_versions
from .acceptance import sheet_of
from .soaks import timelines

_NOT_MEASURED = 0.9


@dataclass(frozen=True)
class RailMap:
    group: str
    spec: Spec
    expected: dict[str, float | None]  # by rail
    speeds: dict[str, dict[tuple[str, str], float]]  # by host, then by rail and direction

    def share(self, host: str, rail: str, way: str) -> float | None:
        """Of what is expected. None where it was not measured."""
        speed = self.speeds[host].get((rail, way))
        return speed and speed / (self.expected[rail] or speed)

    def lowest(self, host: str) -> float:
        """One that was not measured comes after the slow ones."""
        return min((self.share(host, *nic) or 0.0 for nic in self.speeds[host]), default=_NOT_MEASURED)


@dataclass(frozen=True)
class Point:
    size_bytes: int
    values: list[float]  # in order, in the figure's unit
    failed: int
    latency_s: float | None
    hosts: int = 0

    @property
    def median(self) -> float | None:
        return statistics.median(self.values) if self.values else None


@dataclass(frozen=True)
class Curves:
    group: str
    spec: Spec
    limit: float | None  # what the rails allow between hosts
    series: dict[str, list[Point]]

    @property
    def sizes(self) -> list[int]:
        return sorted({point.size_bytes for points in self.series.values() for point in points})

    @property
    def by_hosts(self) -> dict[str, list[tuple[int, float]]]:
        """By variant: the median for each number of hosts, at the largest size."""
        lines = defaultdict(list)
        for name, points in self.series.items():
            if points[-1].median:
                variant = re.sub(r"(, )?[0-9]+ hosts?(, [0-9]+ ranks)?$", "", name)
                lines[variant or self.spec.name].append((points[-1].hosts, points[-1].median))
        return lines

    @property
    def quantity(self) -> str:
        """What its figure is, in words."""
        figure = self.spec.figure
        named = figure.unit or "its figure" if self.spec.launch else f"{figure.name}, {figure.unit}"
        if self.spec.rails:
            return f"bus bandwidth, {figure.unit}"
        return f"{named}; {'lower' if figure.lower_is_better else 'higher'} is better"


class Device(NamedTuple):
    value: float  # in the figure's unit
    host: str
    name: str


@dataclass(frozen=True)
class Spread:
    group: str
    title: str
    unit: str
    reference: float | None
    devices: list[Device]  # slowest first

    @property
    def values(self) -> list[float]:
        return sorted(device.value for device in self.devices)


@dataclass(frozen=True)
class Step:
    """A gradient strategy's training step."""

    group: str
    hosts: int
    strategy: str
    time_s: float
    bytes_sent: int
    fastest: bool


class _Series(NamedTuple):
    hosts: int
    ranks: int
    variant: str


class Figures:
    def __init__(self, report: Report) -> None:
        self.report = report

    @cached_property
    def host_texts(self) -> dict[str, str]:
        """Each host as JSON, which both report.json and the page hold."""
        return {name: json.dumps(host.to_json(), check_circular=False) for name, host in self.report.hosts.items()}

    @cached_property
    def sheet(self) -> Json | None:
        return sheet_of(self.report) if self.report.run.shared.accept else None

    @cached_property
    def timelines(self) -> list[Json]:
        return timelines(self.report)

    @cached_property
    def bests(self) -> dict[Part, float]:
        return best_speeds(self.report.measurements)

    def references(self, group: str, test: str) -> Mapping[str, float | None]:
        return self.report.references.get(group, {}).get(test, {})

    @cached_property
    def rail_maps(self) -> list[RailMap]:
        found: dict[tuple[str, str], dict[str, dict[tuple[str, str], float]]] = defaultdict(lambda: defaultdict(dict))
        for part, speed in self.bests.items():
            if part.spec.kind is Kind.RAIL:
                found[part.group, part.test][part.host][part.name, part.way] = speed
        maps = []
        for (group, test), hosts in found.items():
            labels = sorted({label for speeds in hosts.values() for label, __ in speeds}, key=natural)
            expected = {**dict.fromkeys(labels), **self.references(group, test)}
            in_order = {name: hosts[name] for name, host in self.report.hosts.items() if host.group == group}
            maps.append(RailMap(group, SPECS[test], expected, in_order))
        return maps

    @cached_property
    def curves(self) -> list[Curves]:
        by_test = defaultdict(list)
        for item in self.report.measurements:
            if item.rail is None and item.ran and item.environment is None and _is_drawn(spec_of(item)):
                by_test[item.group, item.test].append(item)
        curves = []
        for group, test in sorted(by_test, key=lambda key: (key[0], (*TESTS, key[1]).index(key[1]))):
            spec, limit = spec_of(by_test[group, test][0]), self.references(group, test).get("hosts")
            curves.append(Curves(group, spec, limit, _series(spec, by_test[group, test])))
        return curves

    @cached_property
    def spreads(self) -> list[Spread]:
        found = defaultdict(list)
        for part, speed in self.bests.items():
            if part.spec.kind is Kind.DEVICE:
                found[part.group, part.test, part.way, part.marks].append((speed, part.host, part.name))
        spreads = []
        for (group, test, variant, marks), speeds in found.items():
            figure, reference = spec_for(test, *marks).figure, self.references(group, test).get(variant)
            devices = [Device(figure.shown(speed), host, name) for speed, host, name in sorted(speeds)]
            title = f"{test}, {variant}" if variant else test
            spreads.append(Spread(group, title, figure.unit, reference and reference * figure.factor, devices))
        return spreads

    @cached_property
    def steps(self) -> list[Step]:
        """From each group's last trial, which is its largest."""
        tests = {name for name, spec in SPECS.items() if spec.ranks_its_variants}
        by_group = defaultdict(list)
        for item in self.report.measurements:
            if item.test in tests and item.status == "ok":
                by_group[item.group].append(item)
        steps = []
        for group, done in by_group.items():
            last = [item for item in done if (item.round, item.hosts) == (done[-1].round, done[-1].hosts)]
            least_s = min(item.time_s or 0.0 for item in last)
            for item in last:
                time_s, strategy = item.time_s or 0.0, item.variant or ""
                steps.append(Step(group, len(item.hosts), strategy, time_s, item.bytes_sent or 0, time_s == least_s))
        return steps

    @cached_property
    def versions(self) -> dict[tuple[str, str], list[tuple[str, list[str]]]]:
        """By group and kind: each version with its hosts, the commonest first."""
        found: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, host in self.report.hosts.items():
            if host.record.facts:
                for what, version in all_versions(host.record.facts, host.rails, host.record.torch).items():
                    found[host.group or "", what][version].append(name)
        return {key: sorted(seen.items(), key=lambda entry: -len(entry[1])) for key, seen in found.items()}


def _is_drawn(spec: Spec) -> bool:
    has_a_figure = spec.judged or not spec.launch
    return spec.kind in (Kind.HOP, Kind.SET) and has_a_figure and not spec.ranks_its_variants


def _series(spec: Spec, measurements: Sequence[Measurement]) -> dict[str, list[Point]]:
    found: dict[_Series, dict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    smallest = min((item.size_bytes for item in measurements if item.size_bytes), default=0)  # for a failed payload
    for item in measurements:
        key = _Series(len(item.hosts), item.ranks, item.variant or "")
        found[key][item.size_bytes or smallest].append(item)
    return {
        _series_name(spec, key): [_point(spec, size, sizes[size]) for size in sorted(sizes)]
        for key, sizes in sorted(found.items())
    }


def _series_name(spec: Spec, key: _Series) -> str:
    name = counted(key.hosts, "host")
    if key.ranks > key.hosts:
        name += f", {key.ranks} ranks"
    if key.variant:
        name = f"{key.variant}, {name}"
    elif spec.kind is Kind.HOP:
        name = f"each hop of {key.ranks} ranks"
    return name


def _point(spec: Spec, size_bytes: int, items: list[Measurement]) -> Point:
    values = sorted(value * spec.figure.factor for value in map(spec.figure.value, items) if value is not None)
    latencies = [item.latency_s for item in items if item.latency_s]
    failed = sum(1 for item in items if item.status != "ok")
    return Point(size_bytes, values, failed, statistics.median(latencies) if latencies else None, len(items[0].hosts))
