"""Each part's best figure in a run. The best, because a healthy NIC is also slow while it is paired with a bad one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....module_utils._core.payloads import spec_for, spec_of
from ....module_utils._core.records import Measurement
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.suite import SPECS

WAYS = ("sending", "receiving")


class Part(NamedTuple):
    group: str
    test: str
    size_bytes: int  # 0 on a rail, which has one size that a failed trial does not give
    host: str
    name: str  # a rail's label, or a device
    way: str  # a direction, or a variant
    marks: tuple[str | None, ...] = ()  # of a payload

    @property
    def spec(self) -> Spec:
        return spec_for(self.test, *self.marks) if self.marks else SPECS[self.test]

    @property
    def is_cpu(self) -> bool:
        """Its speed is only its load."""
        return self.name == "cpu"


def best_speeds(measurements: Iterable[Measurement]) -> dict[Part, float]:
    """Of NICs and devices, under the hosts' own environment. A NIC whose every trial failed has 0."""
    best: dict[Part, float] = {}
    for item in measurements:
        if item.environment is None:
            spec = spec_of(item)
            speed = spec.figure.speed(item) or 0.0
            for part in _parts_of(item, spec, is_timed=bool(speed)):
                if speed >= best.get(part, 0.0):
                    best[part] = speed
    return best


def _parts_of(item: Measurement, spec: Spec, *, is_timed: bool) -> Iterator[Part]:
    if spec.kind is Kind.DEVICE and is_timed:
        size_bytes = 0 if item.launch else item.nominal_bytes  # of a payload's sizes, the best is the largest
        yield Part(
            item.group, item.test, size_bytes, item.hosts[0], item.component or "", item.variant or "", item.marks
        )
    elif item.rail and is_timed:
        for host, way in zip(item.hosts, WAYS):
            yield Part(item.group, item.test, 0, host, item.rail, way)
    elif item.rail and item.status != "lost":
        for host in item.hosts:
            for way in WAYS:
                yield Part(item.group, item.test, 0, host, item.rail, way)
