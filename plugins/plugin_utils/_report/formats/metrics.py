"""`metrics.prom`, for Prometheus."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

from ....module_utils._core.report import Report
from ....module_utils._core.spec import Metric, Spec
from ....module_utils._core.suite import SPECS
from ....module_utils._core.text import printable
from ..content.figures import Figures

Sample = tuple[dict[str, object], float]


class _Gauge(NamedTuple):
    name: str
    meaning: str
    samples: Iterable[Sample]


def prometheus(figures: Figures) -> str:
    return "".join(map(_text, (*_of_the_run(figures.report), *_of_the_measurements(figures))))


def _text(gauge: _Gauge) -> str:
    name, label = f"preflight_{gauge.name}", cache(_label)
    lines = [f"# HELP {name} {gauge.meaning}\n", f"# TYPE {name} gauge\n"]
    for labels, value in gauge.samples:
        pairs = ",".join(map(label, labels, labels.values()))
        lines.append(f"{name}{{{pairs}}} {value!r}\n" if pairs else f"{name} {value!r}\n")
    return "".join(lines)


def _label(key: str, value: object) -> str:
    escaped = printable(str(value or "")).replace("\\", "\\\\").replace('"', '\\"')
    return f'{key}="{escaped}"'


def _of_the_run(report: Report) -> Iterator[_Gauge]:
    started_s = datetime.fromisoformat(report.run.started).timestamp()
    yield _Gauge("passed", "Whether the run passed.", [({}, int(report.passed))])
    yield _Gauge("finished", "Whether it came to its end.", [({}, int(not report.run.stopped))])
    yield _Gauge("start_time_seconds", "When it began.", [({}, started_s)])
    yield _Gauge("duration_seconds", "How long it took.", [({}, report.run.duration_s)])
    yield _Gauge("hosts", "Hosts by verdict.", (({"verdict": key}, count) for key, count in report.counts.items()))
    yield _Gauge("host_verdict", "1 for each host's verdict.", _verdicts(report))
    yield _Gauge("findings", "Findings; top-level ones have no host.", _findings(report))


def _verdicts(report: Report) -> Iterator[Sample]:
    for name, host in report.hosts.items():
        yield {"host": name, "group": host.group, "verdict": host.verdict}, 1


def _findings(report: Report) -> Iterator[Sample]:
    found: Counter[tuple[str, ...]] = Counter()
    for name, findings in {"": report.findings, **{name: host.findings for name, host in report.hosts.items()}}.items():
        found.update((name, item.check, item.severity, item.component or "") for item in findings)
    for key, count in found.items():
        yield dict(zip(("host", "check", "severity", "component"), key)), count


def _of_the_measurements(figures: Figures) -> Iterator[_Gauge]:
    yield _Gauge("rail_bytes_per_second", "Each NIC's best speed.", _nics(figures))
    for spec in SPECS.values():
        if spec.metric:
            yield _Gauge(spec.metric.name, "Each device's best speed.", _devices(figures, spec, spec.metric))
    yield _Gauge("bus_bytes_per_second", "A collective's median bus bandwidth.", _bus_bandwidths(figures))
    if others := list(_other_figures(figures)):
        yield _Gauge("figure", "The result of any other test: a device's best, or the median of sets of hosts.", others)


def _nics(figures: Figures) -> Iterator[Sample]:
    for part, speed in figures.bests_of_nics:
        yield {"host": part.host, "test": part.test, "rail": part.name, "direction": part.way}, speed * 1e9


def _devices(figures: Figures, spec: Spec, metric: Metric) -> Iterator[Sample]:
    for part, speed in figures.bests_of_devices:
        if part.test == spec.name:
            labels: dict[str, object] = {"host": part.host, "device": part.name}
            if metric.variant_label:
                labels[metric.variant_label] = part.way
            yield labels, spec.figure.value_at(speed) * metric.factor


def _medians(figures: Figures) -> Iterator[tuple[Spec, dict[str, object], float]]:
    for curves in figures.curves:
        for name, points in curves.series.items():
            for point in points:
                if point.median:
                    labels = {"group": curves.group, "test": curves.spec.name, "on": name, "size": point.size_bytes}
                    yield curves.spec, labels, point.median


def _bus_bandwidths(figures: Figures) -> Iterator[Sample]:
    for spec, labels, median in _medians(figures):
        if spec.rails:
            yield labels, median * 1e9


def _other_figures(figures: Figures) -> Iterator[Sample]:
    for spec, labels, median in _medians(figures):
        if not spec.rails:
            yield {**labels, "unit": spec.figure.unit}, median
    for part, speed in figures.bests_of_devices:
        if not part.spec.metric:
            figure = part.spec.figure
            labels = {"host": part.host, "test": part.test, "device": part.name, "variant": part.way}
            yield {**labels, "unit": figure.unit}, figure.shown(speed)
