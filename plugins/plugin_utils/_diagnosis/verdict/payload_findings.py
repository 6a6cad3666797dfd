"""Findings from the user's payloads. The searches are those of our own tests; the ids and the remedies differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Group, Member
from ....module_utils._core.text import counted
from ..search.collective_search import CollectiveSearch
from ..search.device_search import FAILURES_TO_CONVICT, SLOW_TRIALS_TO_CONVICT, DeviceSearch, Series, host_of
from .collective_findings import collective_findings
from .wording import failure_text, times

_IDS = {"collective.host": "payload.host", "worker.failed": "payload.host", "collective.group": "payload.group"}
_NEVER_STARTED = re.compile(
    r"exit code 12[67]\b|cannot start |unable to reliably start|lost communication with a remote"
)


def payload_findings(
    search: DeviceSearch | CollectiveSearch, group: Group, members: Mapping[str, Member]
) -> Iterator[Finding]:
    found = _on_each_host(search) if isinstance(search, DeviceSearch) else collective_findings(search, group, members)
    for item in found:
        check = _IDS.get(item.check, item.check)
        if check == "payload.host" and len(search.hosts) == 1:  # nothing shows that it can pass anywhere
            check = "payload.group"
        elif check == "payload.host" and _NEVER_STARTED.search(item.message):
            check = "setup.payload"
        yield finding(check, item.hosts, item.message, item.component)


def _on_each_host(search: DeviceSearch) -> Iterator[Finding]:
    test = search.spec.name
    failing = [_failure(test, own) for own in search.failures.values() if len(own) >= FAILURES_TO_CONVICT]
    failing += (_lag(search, series) for series in search.slow if len(series) >= SLOW_TRIALS_TO_CONVICT)
    everywhere = not search.survivors and not search.has_a_sound_device and len(search.hosts) > 1
    if failing and everywhere:
        yield finding("payload.group", search.hosts, f"On every host: {failing[0].message}", test)
    else:
        yield from failing
    if recovered := search.passed_when_repeated():
        yield finding("trial.transient", recovered, f"{test} lagged or failed once, and passed when repeated.", test)


def _part(test: str, series: Series) -> str:
    component = series[-1].component
    return component if component and component != "host" else test


def _failure(test: str, failures: Series) -> Finding:
    check = "values.wrong" if any(item.status == "wrong" for item in failures) else "payload.host"
    message = f"{test} {failure_text(failures)}, {times(len(failures))}."
    return finding(check, host_of(failures), message, _part(test, failures))


def _lag(search: DeviceSearch, series: Series) -> Finding:
    test, figure = search.spec.name, search.spec.figure
    part, best = _part(test, series), figure.text(max(map(search.speed, series)))
    message = f"{test if part == test else f'{test} on {part}'} gives {best} at best in {counted(len(series), 'run')}; "
    if search.misses_the_limit(series):
        message += f"its limit is {figure.text(search.limit)}."
    else:
        message += f"its peers give {figure.text(search.references[None])}."
    return finding(
        "payload.host" if search.is_beyond_chance(series) else "trial.too_noisy", host_of(series), message, part
    )
