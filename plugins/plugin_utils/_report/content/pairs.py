"""The tests between two hosts, which show whether a fault lies in one of them or between them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from ....module_utils._core.payloads import spec_of
from ....module_utils._core.records import Measurement, from_json
from ....module_utils._core.report import Report
from ....module_utils._core.spec import Figure, Spec
from ....module_utils._core.text import duration
from ..._diagnosis.verdict.wording import failure_text
from .table import Cell

Lane = tuple[str, str]  # a host, and a rail's label or the name of a test that uses all rails


@dataclass(frozen=True)
class PairTest:
    """One test of two hosts, in both directions."""

    when: str
    measurements: Sequence[Measurement]

    @property
    def spec(self) -> Spec:
        return spec_of(self.measurements[0])

    @property
    def rail(self) -> str | None:
        return self.measurements[0].rail

    def partner_of(self, host: str) -> str:
        one, other = self.measurements[0].hosts
        return other if one == host else one

    @property
    def failure(self) -> str | None:
        failures = [replace(item, error=None) for item in self.measurements if item.failed]
        return failure_text(failures) if failures else None

    def sent_by(self, host: str) -> Measurement:
        """At the largest size. A collective has one measurement for both hosts."""
        own = [item for item in self.measurements if item.hosts[0] == host] or self.measurements
        return max(own, key=lambda item: item.size_bytes)

    @property
    def speed(self) -> float:
        """In its slower direction; 0 where it failed."""
        if self.failure:
            return 0.0
        return min(self.spec.figure.speed(self.sent_by(host)) or 0.0 for host in self.measurements[0].hosts)

    @property
    def duplex_speed(self) -> float:
        """The mean of the two directions while both run; 0 where that was not measured."""
        duplex = self.spec.duplex
        if not duplex or self.failure:
            return 0.0
        speeds = [speed for host in self.measurements[0].hosts if (speed := duplex.speed(self.sent_by(host)))]
        return statistics.fmean(speeds) if speeds else 0.0

    @property
    def loss(self) -> float:
        """The share of packets that were retransmitted, in its worse direction."""
        return max(item.retransmitted or 0.0 for item in self.measurements)


def pair_tests(report: Report, lanes: Set[Lane]) -> dict[Lane, list[PairTest]]:
    """In the order in which they ran. Only those of `lanes`, since a large run has very many."""
    if not lanes:
        return {}
    hosts, by_test = {host for host, __ in lanes}, defaultdict(list)
    for soak_s, measurements in _sources(report):
        for item in measurements:
            if len(item.hosts) == 2 and not hosts.isdisjoint(item.hosts) and _counts(item):
                by_test[soak_s, item.round, item.test, item.rail, frozenset(item.hosts)].append(item)
    found = defaultdict(list)
    for (soak_s, number, test, rail, pair), own in by_test.items():
        when = f"round {number}" if soak_s is None else f"soak, after {duration(soak_s)}"
        for host in pair:
            if (host, rail or test) in lanes:
                found[host, rail or test].append(PairTest(when, own))
    return dict(found)


def _sources(report: Report) -> Iterator[tuple[float | None, Sequence[Measurement]]]:
    yield None, report.measurements
    for soak in report.run.soaks.values():
        for episode in soak["episodes"]:
            yield episode["at_s"], [from_json(Measurement, item) for item in episode["measurements"]]


def _counts(item: Measurement) -> bool:
    return item.ran and item.environment is None and (item.failed or spec_of(item).variant(item.variant).judged)


@dataclass(frozen=True)
class Scale:
    """What the speeds of one table are held against."""

    figure: Figure
    expected: float | None
    threshold: float | None

    def cell(self, speed: float | None) -> Cell:
        if not speed:
            return Cell("")
        is_slow = speed < (self.threshold or 0)
        text = self.figure.text(speed) + (" (slow)" if is_slow else "")
        return Cell(text, is_slow, min(1.0, speed / self.expected) if self.expected else None)

    @property
    def sentence(self) -> str:
        if not self.threshold:
            return ""
        threshold = f"The threshold is {self.figure.text(self.threshold)}"
        if not self.expected:
            return f"{threshold}."
        share = self.threshold / self.expected
        return f"{threshold}, which is {share:.0%} of the expected {self.figure.text(self.expected)}."
