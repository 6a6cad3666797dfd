"""Findings from one test on sets of hosts."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Group, Member
from ....module_utils._core.text import counted, figure, listing
from ..search.collective_search import CollectiveSearch
from ..search.outcomes import ALIKE
from .pair_findings import pair_findings, passed_when_repeated
from .wording import statuses, symptom, times


def collective_findings(search: CollectiveSearch, group: Group, members: Mapping[str, Member]) -> Iterator[Finding]:
    found = (
        *_hosts_that_fail_alone(search),
        *_slow_within_every_host(search),
        *_of_pairs(search, group, members),
        *_sets_that_no_host_explains(search),
        *_held_back_by_uplinks(search),
        *passed_when_repeated(search.spec.name, search.evidence.transient, None),
    )
    known_limit = group.alltoall_reason if search.spec.connects_every_pair else None
    for item in found:
        if known_limit and item.component == search.spec.name and item.severity == "fail":
            yield replace(item, remedy=f"{known_limit} {item.remedy}")
        else:
            yield item


def _of_pairs(search: CollectiveSearch, group: Group, members: Mapping[str, Member]) -> Iterator[Finding]:
    """Within NVLink racks, a rack in which no pair passes has a finding of its own."""
    pairs, reference = search.evidence.pairs, search.bars.bar_for(2).reference
    racks = defaultdict(list)
    for host in pairs.hosts if search.lane.in_one_rack else ():
        racks[group.topology.domains[host]].append(host)
    in_failed_racks = set()
    for name, hosts in racks.items():
        if set(hosts).issubset(pairs.unresolved):
            in_failed_racks.update(hosts)
            yield _failed_rack(search, name, hosts)
    for item in pair_findings(search.pairs, members, reference):
        if others := tuple(host for host in item.hosts if host not in in_failed_racks):
            yield replace(item, hosts=others)


def _failed_rack(search: CollectiveSearch, name: str, hosts: list[str]) -> Finding:
    failures = [item for host in hosts for item in search.evidence.pairs.trials.of_host[host]]
    reference, rails = search.bars.bar_for(2).reference, search.bars.all_rails
    message = f"{search.spec.name} between hosts of NVLink domain {name} {symptom(failures, reference)}."
    if len(hosts) == 2:
        message += " With two hosts, either of them may be the cause."
    elif statuses(failures) == {"slow"} and rails and not any(item.reaches(rails / ALIKE) for item in failures):
        message += " That is no more than the NICs carry, so it seems to fall back to them."
    return finding("collective.rack", hosts, message, name)


def _hosts_that_fail_alone(search: CollectiveSearch) -> Iterator[Finding]:
    test, failing = search.spec.name, search.evidence.failing_alone
    if len(failing) == len(search.hosts) > 1:
        message = f"{test} within every host {symptom(failing[search.hosts[0]], None)}."
        yield finding("collective.group", search.hosts, message, test)
        return
    for host, failures in failing.items():
        if len(failures) == 1:
            check = "collective.group"
        elif "wrong" in statuses(failures):
            check = "values.wrong"
        else:
            check = "collective.host"
        message = f"{test} within {host} {symptom(failures, search.bars.bar_for(1).reference)}, {times(len(failures))}."
        yield finding(check, host, message, test)


def _slow_within_every_host(search: CollectiveSearch) -> Iterator[Finding]:
    if search.bars.is_slow_within_hosts():
        test, within, rails = search.spec.name, figure(search.bars.references[1]), figure(search.bars.all_rails)
        message = f"{test} within a host reaches {within} GB/s; its rails together carry {rails}."
        yield finding("collective.within_hosts", search.hosts, message, test)


def _sets_that_no_host_explains(search: CollectiveSearch) -> Iterator[Finding]:
    for hosts in search.evidence.failing_sets:
        yield finding("collective.group", hosts, _what_it_missed(search, hosts), search.spec.name)
    for hosts in search.evidence.doubted_sets:
        yield finding("collective.below_rails", hosts, _what_it_missed(search, hosts), search.spec.name)


def _what_it_missed(search: CollectiveSearch, hosts: frozenset[str]) -> str:
    failures, missed = search.evidence.failing[hosts], search.bars.bar_for(len(hosts))
    message = f"{search.spec.name} on {listing(hosts)} {symptom(failures, missed.reference)}"
    if "slow" in statuses(failures):
        if missed.hosts:
            message += f" on {counted(missed.hosts, 'host')}"
        else:
            message += " as its limit" if missed.is_a_limit else " that the rails allow"
        message += _where_it_falls_off(search, len(hosts))
    return f"{message}. No single host explains it."


def _where_it_falls_off(search: CollectiveSearch, most_hosts: int) -> str:
    bars, speeds = search.bars, {}
    for count in sorted(bars.by_count):
        timed = [min(item.speeds) for item in bars.by_count[count] if item.speeds]
        if 1 < count <= most_hosts and timed:
            speeds[count] = statistics.median(timed)
    least = bars.bar_for(most_hosts).least
    first = next((count for count, speed in speeds.items() if speed < least), None)
    if len(speeds) < 2 or first is None:
        return ""
    curve = ", ".join(f"{search.spec.figure.text(speed)} on {count}" for count, speed in speeds.items())
    return f". It falls off from {first} hosts: {curve}"


def _held_back_by_uplinks(search: CollectiveSearch) -> Iterator[Finding]:
    largest = max(reversed(search.evidence.passes), key=lambda item: len(item.hosts), default=None)
    if largest and search.bars.is_held_back_by_uplinks(largest):
        test, rails = search.spec.name, search.bars.rails_allow
        message = f"{test} on {counted(len(largest.hosts), 'host')} {symptom([largest], rails)} that the rails allow."
        share = search.bars.rails.share_under_load
        message += f" Each host passes in a pair, and the slowest rail pairs keep {share:.0%} when all send at once."
        yield finding("collective.uplinks", largest.hosts, message, test)
