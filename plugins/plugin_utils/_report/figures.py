"""A report's measurements, arranged for tables and pictures. Every output draws on these."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from ...module_utils._core.records import Json
from ...module_utils._core.suite import DEVICE_TESTS, HOP_TESTS, RAIL_TESTS, TESTS
from ...module_utils._core.text import counted, natural
from .._diagnosis.bests import Part, best_speeds
from .._diagnosis.versions import all_versions
from .stored import rails_of


@dataclass(frozen=True)
class RailMap:
    group: str
    test: str
    expected: dict[str, float | None]  # by rail
    speeds: dict[str, dict[tuple[str, str], float]]  # by host, then by rail and direction

    def share(self, host: str, rail: str, way: str) -> float | None:
        """Of what is expected. None where it was not measured."""
        speed = self.speeds[host].get((rail, way))
        return speed and speed / (self.expected[rail] or speed)

    def lowest(self, host: str) -> float:
        return min(self.share(host, *place) or 0.0 for place in self.speeds[host])


@dataclass(frozen=True)
class Point:
    size_bytes: int
    speeds: list[float]  # in order
    failed: int
    latency_s: float | None

    @property
    def median(self) -> float | None:
        return statistics.median(self.speeds) if self.speeds else None


@dataclass(frozen=True)
class Curves:
    group: str
    test: str
    limit: float | None  # what the rails allow between hosts
    series: dict[str, list[Point]]

    @property
    def sizes(self) -> list[int]:
        return sorted({point.size_bytes for points in self.series.values() for point in points})


@dataclass(frozen=True)
class Spread:
    group: str
    title: str
    unit: str
    reference: float | None
    devices: list[tuple[float, str, str]]  # speed, host and device, slowest first


@dataclass(frozen=True)
class Step:
    """A gradient strategy's training step."""

    group: str
    hosts: int
    strategy: str
    time_s: float
    bytes_sent: int
    fastest: bool


class Figures:
    def __init__(self, report: Json) -> None:
        self.report = report

    @cached_property
    def bests(self) -> dict[Part, float]:
        return best_speeds(self.report["measurements"])

    def _references(self, group: str, test: str) -> Json:
        return dict(self.report["references"].get(group, {}).get(test, {}))

    @cached_property
    def rail_maps(self) -> list[RailMap]:
        found: dict[tuple[str, str], dict[str, dict[tuple[str, str], float]]] = defaultdict(lambda: defaultdict(dict))
        for part, speed in self.bests.items():
            if part.test in RAIL_TESTS:
                found[part.group, part.test][part.host][part.name, part.way] = speed
        maps = []
        for (group, test), hosts in found.items():
            labels = sorted({label for speeds in hosts.values() for label, __ in speeds}, key=natural)
            expected = {**dict.fromkeys(labels), **self._references(group, test)}
            maps.append(RailMap(group, test, expected, {name: hosts[name] for name in sorted(hosts, key=natural)}))
        return maps

    @cached_property
    def curves(self) -> list[Curves]:
        cases: dict[tuple[str, str], dict[tuple[int, int, str], dict[int, list[Json]]]]
        cases = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        for item in self.report["measurements"]:
            if item["test"] not in (*DEVICE_TESTS, *RAIL_TESTS, "gradsync") and item["status"] not in (
                "lost",
                "skipped",
            ):
                series = (len(item["hosts"]), item["ranks"], item["variant"] or "")
                cases[item["group"], item["test"]][series][item["size_bytes"]].append(item)
        return [
            Curves(
                group,
                test,
                self._references(group, test).get("hosts"),
                {
                    _series_name(test, *key): [_point(size, sizes[size]) for size in sorted(sizes)]
                    for key, sizes in sorted(series.items())
                },
            )
            for (group, test), series in sorted(cases.items(), key=lambda case: (case[0][0], TESTS.index(case[0][1])))
        ]

    @cached_property
    def spreads(self) -> list[Spread]:
        found = defaultdict(list)
        for part, speed in self.bests.items():
            if part.test in DEVICE_TESTS:
                found[part.group, part.test, part.way].append((speed, part.host, part.name))
        return [
            Spread(
                group,
                f"{test}, {way}" if way else test,
                "TFLOPS" if test == "gemm" else "GB/s",
                self._references(group, test).get(way),
                sorted(devices),
            )
            for (group, test, way), devices in found.items()
        ]

    @cached_property
    def steps(self) -> list[Step]:
        """From each group's last trial, which is its largest."""
        done = [item for item in self.report["measurements"] if item["test"] == "gradsync" and item["status"] == "ok"]
        last = {item["group"]: (item["round"], item["hosts"]) for item in done}
        done = [item for item in done if (item["round"], item["hosts"]) == last[item["group"]]]
        least = {group: min(item["time_s"] for item in done if item["group"] == group) for group in last}
        return [
            Step(
                i["group"],
                len(i["hosts"]),
                i["variant"],
                i["time_s"],
                i["bytes_sent"] or 0,
                i["time_s"] == least[i["group"]],
            )
            for i in done
        ]

    @cached_property
    def versions(self) -> dict[tuple[str, str], list[tuple[str, list[str]]]]:
        """By group and kind: each version with its hosts, the commonest first."""
        found: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, host in self.report["hosts"].items():
            for what, version in (
                all_versions(host["facts"], rails_of(host), host["torch"]).items() if host["facts"] else ()
            ):
                found[host["group"] or "", what][version].append(name)
        return {key: sorted(seen.items(), key=lambda entry: -len(entry[1])) for key, seen in found.items()}


def _series_name(test: str, hosts: int, ranks: int, variant: str) -> str:
    size = counted(hosts, "host") + (f", {ranks} ranks" if ranks > hosts else "")
    if test in HOP_TESTS and not variant:
        return f"each hop of {ranks} ranks"
    return f"{variant}, {size}" if variant else size


def _point(size_bytes: int, items: list[Json]) -> Point:
    speeds = sorted(item["busbw_gb_per_s"] for item in items if item["busbw_gb_per_s"] is not None)
    latencies = [item["latency_s"] for item in items if item["latency_s"]]
    failed = sum(1 for item in items if item["status"] != "ok")
    return Point(size_bytes, speeds, failed, statistics.median(latencies) if latencies else None)
