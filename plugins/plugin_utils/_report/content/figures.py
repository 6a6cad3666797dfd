"""A report's measurements, arranged for tables and pictures. Every output draws on these."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ....module_utils._core.payloads import spec_for, spec_of
from ....module_utils._core.records import Json, Measurement
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.settings import Settings, whole_settings
from ....module_utils._core.spec import Figure, Kind, Rails, Spec
from ....module_utils._core.suite import SPECS, TESTS
from ....module_utils._core.text import MIB, counted, figure, natural
from ..._diagnosis.search.outcomes import least_timed_bytes
from ..._diagnosis.verdict.bests import Part, best_speeds
from ..._diagnosis.versions import all_versions
from .acceptance import sheet_of
from .host_texts import HostTexts
from .naming import group_name, in_one_unit, with_library
from .omissions import notes_by_host
from .pairs import Scale
from .proofs import proofs
from .soaks import timelines
from .table import Table

_NOT_MEASURED = 0.9


@dataclass(frozen=True)
class RailMap:
    group: str
    spec: Spec
    expected: dict[str, float | None]  # by rail
    speeds: dict[str, dict[tuple[str, str], float]]  # by host, then by rail and direction
    slow_ratio: float

    @property
    def title(self) -> str:
        return f"NICs of {group_name(self.group)}, in the {self.spec.name} test"

    @cached_property
    def figure(self) -> Figure:
        return in_one_unit(self.spec.figure, max((speed or 0.0 for speed in self.expected.values()), default=None))

    def share(self, host: str, rail: str, way: str) -> float | None:
        """Of what is expected. None where it was not measured."""
        speed = self.speeds[host].get((rail, way))
        return speed and speed / (self.expected[rail] or speed)

    def lowest(self, host: str) -> float:
        """One that was not measured comes after the slow ones."""
        return self._lowest[host]

    @cached_property
    def _lowest(self) -> dict[str, float]:
        lowest = {}
        for host, speeds in self.speeds.items():
            shares = [speed and speed / (self.expected[rail] or speed) for (rail, __), speed in speeds.items()]
            lowest[host] = min(shares, default=_NOT_MEASURED)
        return lowest


@dataclass(frozen=True)
class Point:
    size_bytes: int
    values: list[float]  # in order, in the figure's unit
    failed: int
    latency_s: float | None
    hosts: int
    variant: str

    @property
    def median(self) -> float | None:
        return statistics.median(self.values) if self.values else None


@dataclass(frozen=True)
class Curves:
    group: str
    spec: Spec
    limit: float | None  # what the rails allow between hosts
    series: dict[str, list[Point]]
    thresholds: Mapping[str, float]  # by the number of hosts
    on_gpus: bool

    @property
    def title(self) -> str:
        return f"{self.spec.name} in {group_name(self.group)}"

    def threshold(self, hosts: int) -> float | None:
        return self.thresholds.get(str(hosts))

    @property
    def largest_size(self) -> str:
        return f"{figure(self.sizes[-1] / MIB)} MiB" if self.sizes[-1] else ""

    @property
    def is_bound_by_latency(self) -> bool:
        return bool(self.spec.rails) and 0 < self.sizes[-1] <= least_timed_bytes(gpus=self.on_gpus)

    @property
    def explanation(self) -> str:
        """Whether its speed counts, and where its limit comes from."""
        sentences = []
        if not self.spec.judged:
            sentences.append("Its speed is only for your information: only errors and wrong values fail this test.")
        elif self.is_bound_by_latency:
            sentences.append("It only shows that all ranks reach each other: such small messages measure latency.")
        if self.limit and not self.is_bound_by_latency:
            sentences.append(f"Across hosts, the estimated limit is {figure(self.limit)} GB/s: {self._basis}.")
            sentences.append("A result can be a little above this estimate.")
        return " ".join(sentences)

    @property
    def _basis(self) -> str:
        if self.spec.rails is Rails.PER_RANK:
            return "one rank's share of the measured speed of the NICs that are in use"
        if not self.on_gpus:
            return "the measured speed of one NIC, because gloo uses one NIC at a time"
        return "the sum of a host's measured NIC speeds, or the speed within a host if that is lower"

    @property
    def sizes(self) -> list[int]:
        return sorted({point.size_bytes for points in self.series.values() for point in points})

    @property
    def by_hosts(self) -> dict[str, list[tuple[int, float]]]:
        """By variant: the median for each number of hosts, at the largest size."""
        lines = defaultdict(list)
        for *__, last in self.series.values():
            if last.median:
                lines[last.variant or self.spec.name].append((last.hosts, last.median))
        return lines

    @property
    def quantity(self) -> str:
        """What its figure is, in words."""
        measured = self.spec.figure
        if self.spec.rails:
            return f"bus bandwidth, {measured.unit}"
        named = f"{measured.name}, {measured.unit}"
        if self.spec.launch:
            named = measured.unit or "its result"
        return f"{named}; {'lower' if measured.lower_is_better else 'higher'} is better"


class Device(NamedTuple):
    speed: float
    host: str
    name: str

    @property
    def is_gpu(self) -> bool:
        return self.name not in ("cpu", "host", "")

    @property
    def place(self) -> str:
        return f"GPU {self.name} of {self.host}" if self.is_gpu else self.host


@dataclass(frozen=True)
class Spread:
    group: str
    spec: Spec
    title: str
    scale: Scale
    devices: list[Device]  # slowest first

    @property
    def meaning(self) -> str:
        return self.spec.meaning

    @property
    def unit(self) -> str:
        return self.scale.figure.unit

    @cached_property
    def values(self) -> list[float]:
        """In its unit, the lowest first."""
        return sorted(self.scale.figure.shown(device.speed) for device in self.devices)

    @property
    def threshold(self) -> float | None:
        return self.scale.figure.shown(self.scale.threshold) if self.scale.threshold else None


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
    def host_texts(self) -> HostTexts:
        return HostTexts(self.report.hosts)

    @cached_property
    def sheet(self) -> Json | None:
        return sheet_of(self.report) if self.report.run.shared.accept else None

    @cached_property
    def timelines(self) -> list[Json]:
        return timelines(self.report)

    @cached_property
    def bests(self) -> dict[Part, float]:
        return best_speeds(self.report.measurements)

    @cached_property
    def bests_of_nics(self) -> list[tuple[Part, float]]:
        return [(part, speed) for part, speed in self.bests.items() if part.spec.kind is Kind.RAIL]

    @cached_property
    def bests_of_devices(self) -> list[tuple[Part, float]]:
        return [(part, speed) for part, speed in self.bests.items() if part.spec.kind is Kind.DEVICE]

    @cached_property
    def proofs(self) -> dict[str, list[Table]]:
        return proofs(self)

    @cached_property
    def notes(self) -> dict[str, list[str]]:
        return notes_by_host(self.report)

    @cached_property
    def _first_hosts(self) -> dict[str | None, HostReport]:
        """By group. The hosts of one have the same hardware and thresholds."""
        return {host.group: host for host in reversed(self.report.hosts.values()) if host.record.facts}

    def _settings_of(self, group: str) -> Settings:
        host = self._first_hosts.get(group)
        return whole_settings(self.report.run.settings, host.record.settings if host else {})

    def _has_gpus(self, group: str) -> bool:
        host = self._first_hosts.get(group)
        return bool(host and host.record.facts and host.record.facts["gpus"])

    def scale(self, group: str, spec: Spec, rail: str | None) -> Scale:
        """For a test of two hosts."""
        if rail:
            expected = self.references(group, spec.name).get(rail)
            threshold = expected and expected * self._settings_of(group).slow_ratio
            return Scale(in_one_unit(spec.figure, expected), expected, threshold)
        least = self.report.thresholds.get(group, {}).get(spec.name, {}).get("2")
        return Scale(spec.figure, None, least and spec.figure.value_at(least / spec.figure.factor))

    def _device_scale(self, group: str, spec: Spec, variant: str) -> Scale:
        settings, reference = self._settings_of(group), self.references(group, spec.name).get(variant)
        expected = reference and spec.figure.value_at(reference)
        if not spec.judges(variant or None) or not (spec.launch or self._has_gpus(group)):
            return Scale(spec.figure, expected, None)
        of_peers = (expected or 0.0) * min(settings.device_ratio, spec.variant(variant or None).most_ratio)
        limit = settings.least_speed(spec) if spec.name in settings.chosen_tests else 0.0
        return Scale(spec.figure, expected, max(of_peers, limit) or None)

    def references(self, group: str, test: str) -> Mapping[str, float | None]:
        return self.report.references.get(group, {}).get(test, {})

    @cached_property
    def rail_maps(self) -> list[RailMap]:
        found: dict[tuple[str, str], dict[str, dict[tuple[str, str], float]]] = defaultdict(lambda: defaultdict(dict))
        for part, speed in self.bests_of_nics:
            found[part.group, part.test][part.host][part.name, part.way] = speed
        maps = []
        for (group, test), hosts in found.items():
            labels = sorted({label for speeds in hosts.values() for label, __ in speeds}, key=natural)
            expected = {**dict.fromkeys(labels), **self.references(group, test)}
            in_order = {name: hosts[name] for name, host in self.report.hosts.items() if host.group == group}
            maps.append(RailMap(group, SPECS[test], expected, in_order, self._settings_of(group).slow_ratio))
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
            series, thresholds = (
                _series(spec, by_test[group, test]),
                self.report.thresholds.get(group, {}).get(test, {}),
            )
            curves.append(Curves(group, spec, limit, series, thresholds, self._has_gpus(group)))
        return curves

    @cached_property
    def spreads(self) -> list[Spread]:
        found = defaultdict(list)
        for part, speed in self.bests_of_devices:
            found[part.group, part.test, part.way, part.marks].append(Device(speed, part.host, part.name))
        spreads = []
        for (group, test, variant, marks), devices in found.items():
            spec, title = spec_for(test, *marks), f"{test} ({variant})" if variant else test
            spreads.append(Spread(group, spec, title, self._device_scale(group, spec, variant), sorted(devices)))
        return spreads

    @cached_property
    def steps(self) -> list[Step]:
        """From each group's last test, which is its largest."""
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
                    found[host.group or "", with_library(what, host)][version].append(name)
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
    latency_s = statistics.median(latencies) if latencies else None
    return Point(size_bytes, values, failed, latency_s, len(items[0].hosts), items[0].variant or "")
