"""Findings from one device test."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Group
from ....module_utils._core.text import counted, figure
from ..search.device_search import FAILURES_TO_CONVICT, DeviceSearch, host_of
from ..search.outcomes import REPEATS
from .wording import failure_text, times

_WARN_UNDER_MODEL, _FAIL_UNDER_MODEL = 0.6, 0.4


def device_findings(search: DeviceSearch, group: Group) -> Iterator[Finding]:
    yield from _hard_failures(search)
    yield from _wrong_products(search)
    yield from _slower_than_peers(search)
    yield from _slower_than_the_model(search, group)
    if recovered := search.passed_when_repeated():
        message = f"{search.spec.name} was slow or failed once, and passed when repeated."
        yield finding("trial.transient", recovered, message, search.spec.name)


def _does(search: DeviceSearch, variant: str | None, speed: float) -> str:
    return f"{search.spec.variant(variant).does} {search.spec.figure.text(speed)}"


def _hard_failures(search: DeviceSearch) -> Iterator[Finding]:
    test = search.spec.name
    established = [failures for failures in search.failures.values() if len(failures) >= FAILURES_TO_CONVICT]
    if len(established) == len(search.hosts) > 1:
        yield finding("gpu.group", search.hosts, f"On every host, {test} {failure_text(established[0])}.", test)
        return
    for failures in established:
        check = "values.wrong" if any(item.status == "wrong" for item in failures) else "worker.failed"
        message = f"{test} {failure_text(failures)}, {times(len(failures))}."
        yield finding(check, failures[0].hosts, message, failures[-1].component or test)


def _wrong_products(search: DeviceSearch) -> Iterator[Finding]:
    undecided, outvoted = [], []
    for series in search.differing:
        if any(search.digests[item.size_bytes] is None for item in series):
            undecided.append(host_of(series))
        else:
            outvoted.append(series)
    if undecided:
        message = "The devices' products differ, and no result has a majority."
        yield finding("values.unexplained", undecided, message, search.spec.name)
    for series in outvoted:
        wrong, device = sum(map(search.differs, series)), series[0].component
        check = "values.wrong" if wrong >= FAILURES_TO_CONVICT else "values.unexplained"
        message = f"The product computed on {device} differed from all other devices' {times(wrong)}."
        yield finding(check, host_of(series), message, device)


def _slower_than_peers(search: DeviceSearch) -> Iterator[Finding]:
    for series in search.slow:
        if search.is_beyond_chance(series):
            best = max(series, key=search.speed)
            peers = search.spec.figure.shown(search.references[best.variant])
            message = f"GPU {best.component} {_does(search, best.variant, search.speed(best))} at best in "
            message += f"{counted(len(series), 'test')}; its peers reach {figure(peers)}."
            yield finding("gpu.slow", best.hosts, message, best.component)
        elif len(series) >= REPEATS:
            device = series[0].component
            message = f"GPU {device} was slow {times(len(series))}, but its peers' speeds are too noisy to judge it."
            yield finding("trial.too_noisy", host_of(series), message, device)


def _slower_than_the_model(search: DeviceSearch, group: Group) -> Iterator[Finding]:
    spec, limit = search.spec, group.gpu_limits.get(search.spec.name)
    for variant in spec.variants:
        speed = search.references.get(variant.name)
        if not (variant.has_model_limit and speed and limit) or speed >= _WARN_UNDER_MODEL * limit:
            continue
        message = f"A typical GPU {_does(search, variant.name, speed)}, "
        message += f"{speed / limit:.0%} of its model's {figure(limit)}."
        fails = spec.model_limit_was_measured and speed < _FAIL_UNDER_MODEL * limit
        yield finding("gpu.group" if fails else "gpu.below_model", search.hosts, message, spec.name)
