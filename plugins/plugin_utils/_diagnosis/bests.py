"""Each part's best figure in a run. The best, because a healthy NIC is also slow while it is paired with a bad one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...module_utils._core.records import Json
from ...module_utils._core.suite import DEVICE_TESTS

WAYS = ("sending", "receiving")


class Part(NamedTuple):
    group: str
    test: str
    size_bytes: int
    host: str
    name: str  # a rail's label, or a device
    way: str  # a direction, or a kind of copy


def nominal_bytes(measurement: Json) -> int:
    """The size by which it is compared with others."""
    return int(measurement.get("planned_bytes") or measurement["size_bytes"])


def best_speeds(measurements: Iterable[Json]) -> dict[Part, float]:
    """Of NICs and devices, in GB/s or for `gemm` in TFLOPS. A NIC whose every trial failed has 0."""
    best: dict[Part, float] = {}
    for item in measurements:
        case = (item["group"], item["test"], nominal_bytes(item))
        speed = item["tflops"] or item["busbw_gb_per_s"] or 0.0
        if item["rail"] and item["status"] != "lost":
            case = (*case[:2], 0)  # a rail has one size, which a failed trial does not give
            ends = zip(item["hosts"], WAYS) if speed else ((host, way) for host in item["hosts"] for way in WAYS)
            parts = [Part(*case, host, item["rail"], way) for host, way in ends]
        elif item["test"] in DEVICE_TESTS and speed:
            parts = [Part(*case, item["hosts"][0], item["component"], item["variant"] or "")]
        else:
            continue
        for part in parts:
            best[part] = max(speed, best.get(part, 0.0))
    return best
