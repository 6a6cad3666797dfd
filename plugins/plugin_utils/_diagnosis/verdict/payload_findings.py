"""Findings from the user's payloads. The searches are those of our own tests; the ids and the remedies differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from ....module_utils._core.checks import finding
from ....module_utils._core.payloads import STARTING
from ....module_utils._core.records import Finding, Group, Measurement, Member
from ....module_utils._core.text import counted, listing
from ..search.collective_search import CollectiveSearch
from ..search.device_search import FAILURES_TO_CONVICT, DeviceSearch, Series, host_of
from ..search.outcomes import REPEATS
from ..search.payload_search import PayloadOnSets
from .collective_findings import collective_findings
from .wording import failure_text, times

_IDS = {"collective.host": "payload.host", "worker.failed": "payload.host", "collective.group": "payload.group"}
# Release 0.2.0 stored no phase for it. This is our own start of the message, which the payload's words only follow.
_STORED_AS_NEVER_STARTED = re.compile(r"\S+: (?:exit code 12[67]\b|cannot start )")


def payload_findings(
    search: DeviceSearch | CollectiveSearch, group: Group, members: Mapping[str, Member]
) -> Iterator[Finding]:
    found = _on_each_host(search) if isinstance(search, DeviceSearch) else collective_findings(search, group, members)
    for item in found:
        check = _IDS.get(item.check, item.check)
        if check == "payload.host" and len(search.hosts) == 1:  # nothing shows that it can pass anywhere
            check = "payload.group"
        elif check == "payload.host" and _never_started(_failures_of(item.hosts[0], search)):
            check = "setup.payload"
        yield finding(check, item.hosts, item.message, item.component)
    if isinstance(search, DeviceSearch):
        yield from _far_above_the_rest(search)
    elif isinstance(search, PayloadOnSets):
        yield from _far_above_the_rest(search.alone)


def _failures_of(host: str, search: DeviceSearch | CollectiveSearch) -> list[Measurement | None]:
    """Those that convict it. None stands for a trial that was only slow."""
    if isinstance(search, DeviceSearch):
        return list(search.failures.get(host, ()))
    proof = search.evidence.failing_alone.get(host) or search.evidence.pairs.convicted.get(host) or []
    return [item.failure for item in proof]


def _never_started(failures: Sequence[Measurement | None]) -> bool:
    for item in failures:
        if item is None or not (item.phase == STARTING or _STORED_AS_NEVER_STARTED.match(item.error or "")):
            return False
    return bool(failures)


def _on_each_host(search: DeviceSearch) -> Iterator[Finding]:
    test = search.spec.name
    failing = [_failure(test, own) for own in search.failures.values() if len(own) >= FAILURES_TO_CONVICT]
    failing += (_lag(search, series) for series in search.slow if len(series) >= REPEATS)
    everywhere = not search.survivors and not search.has_a_sound_device and len(search.hosts) > 1
    if failing and everywhere:
        yield finding("payload.group", search.hosts, f"On every host: {failing[0].message}", test)
    else:
        yield from failing
    if recovered := search.passed_when_repeated():
        yield finding("trial.transient", recovered, f"{test} lagged or failed once, and passed when repeated.", test)


def _far_above_the_rest(search: DeviceSearch) -> Iterator[Finding]:
    """Either most hosts are slow, or the payload does less work on these. Only a limit can say which."""
    if not search.peaks:
        return
    test, figure = search.spec.name, search.spec.figure
    fast = {host_of(series) for series in search.peaks}
    least = min(search.speed(item) for series in search.peaks for item in series)
    runs = counted(min(map(len, search.peaks)), "run")
    message = f"{test} gives {figure.text(least)} on {listing(fast)}, at worst in {runs}; "
    message += f"its peers give {figure.text(search.references[None])}."
    if search.limit:
        yield finding("payload.above_peers", fast, message, test)
    else:
        yield finding("payload.uneven", search.survivors, message, test)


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
