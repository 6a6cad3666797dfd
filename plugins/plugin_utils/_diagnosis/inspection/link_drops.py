"""Links that dropped during the run: each its own fault, unless they dropped together."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.counters import growth
from ....module_utils._core.rails import port_of
from ....module_utils._core.records import Finding, Rail
from ....module_utils._core.text import counted, listing
from .subject import Inspected, Peers

_TOGETHER_S = 3.0
_CLOCK_IS_OFF_S = 10.0  # a smaller offset may be only the delay with which the facts arrived
_LEAST_WITHOUT_TIMES = 3  # hosts; two drops at unknown times may well be two bad cables


class _Link(NamedTuple):
    host: str
    rail: Rail
    switch: str | None
    drops: int
    is_only_counted: bool  # by `link_downed`, for which counters.py has the finding


class _Drop(NamedTuple):
    at_s: float | None
    link: _Link


_Cause = tuple[str, str]  # a check and its component


def in_the_run(hosts: Peers) -> tuple[list[Finding], set[tuple[str, str]]]:
    """The findings, and the hosts and NICs whose drops were not their own fault."""
    drops = list(_drops(hosts))
    links = {drop.link for drop in drops}
    # A link that also drops alone is at fault, and does not make company for another.
    at_fault = {drop.link for drop in set(drops) - _with_a_shared_cause(drops).keys()}
    causes = _with_a_shared_cause([drop for drop in drops if drop.link not in at_fault])
    at_fault |= {drop.link for drop in drops if drop not in causes}
    findings = [_flapped(link) for link in sorted(at_fault, key=_name) if not link.is_only_counted]
    by_cause = defaultdict(set)
    for drop, cause in causes.items():
        by_cause[cause].add(drop.link)
    for (check, component), own in by_cause.items():
        names, rails = {link.host for link in own}, listing(link.rail.label for link in own)
        message = f"The links of {rails} dropped together on {counted(len(names), 'host')} during the run."
        findings.append(finding(check, names, message, component))
    return findings, {_name(link) for link in links - at_fault}


def _name(link: _Link) -> tuple[str, str]:
    return link.host, link.rail.name


def _flapped(link: _Link) -> Finding:
    message = f"The link of {link.rail.name} dropped {counted(link.drops, 'time')} during the run."
    return finding("rail.flapped", link.host, message, link.rail.name)


def _drops(hosts: Peers) -> Iterator[_Drop]:
    offsets_s = {host.name: host.facts["system"].get("clock_offset_s", 0) for host in hosts}
    usual_s = statistics.median(offsets_s.values())
    for host in hosts:
        off_s = offsets_s[host.name] - usual_s
        off_s = off_s if abs(off_s) > _CLOCK_IS_OFF_S else 0
        for rail in host.rails if host.after else ():
            for drop in _drops_of(host, rail):
                yield _Drop(drop.at_s and drop.at_s - off_s, drop.link)


def _drops_of(host: Inspected, rail: Rail) -> Iterator[_Drop]:
    port = port_of(host.facts, rail)
    seen = host.after.get("link_drops", {}).get((port and port["netdev"]) or rail.netdev or "")
    if seen:
        link = _Link(host.name, rail, host.settings.switch or rail.switch, seen["count"], is_only_counted=False)
        yield from (_Drop(at_s, link) for at_s in seen["times_s"])
    elif port:
        after = host.after.get("counters", {}).get(f"{port['device']}:{port['port']}")
        if count := growth(port["counters"], after).get("link_downed"):
            yield _Drop(None, _Link(host.name, rail, host.settings.switch or rail.switch, count, is_only_counted=True))


def _with_a_shared_cause(drops: list[_Drop]) -> dict[_Drop, _Cause]:
    causes = _shared_causes([drop for drop in drops if drop.at_s is None], _LEAST_WITHOUT_TIMES)
    moments: list[list[_Drop]] = []
    for drop in sorted((drop for drop in drops if drop.at_s is not None), key=lambda drop: drop.at_s or 0):
        if moments and (drop.at_s or 0) - (moments[-1][-1].at_s or 0) <= _TOGETHER_S:
            moments[-1].append(drop)
        else:
            moments.append([drop])
    for moment in moments:
        causes.update(_shared_causes(moment, 2))
    return causes


def _shared_causes(together: list[_Drop], least_hosts: int) -> dict[_Drop, _Cause]:
    """The switch where all are behind one, and otherwise each rail that enough hosts lost."""
    switches = {drop.link.switch for drop in together}
    switch = switches.pop() if len(switches) == 1 else None
    by_cause = defaultdict(list)
    for drop in together:
        by_cause[("switch.failed", switch) if switch else ("rail.failed", drop.link.rail.label)].append(drop)
    causes = {}
    for cause, own in by_cause.items():
        if len({drop.link.host for drop in own}) >= least_hosts:
            causes.update(dict.fromkeys(own, cause))
    return causes
