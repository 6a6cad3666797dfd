"""Everything that a group's measurements show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...module_utils._core import nccl_errors
from ...module_utils._core.checks import CHECKS, finding
from ...module_utils._core.records import Finding, Group, Measurement, Member
from ...module_utils._core.text import bit_rate, byte_rate, counted, figure, listing
from .collective_search import CollectiveSearch
from .outcomes import Outcome
from .pair_findings import pair_findings
from .planner import Investigation
from .rail_search import RailSearch, RailState
from .remedies import by_nccls_reason
from .wording import statuses, symptom, times


def traffic_findings(investigation: Investigation, measurements: Iterable[Measurement]) -> list[Finding]:
    members = {member.name: member for member in investigation.group.members}
    findings: list[Finding] = []
    for devices in investigation.devices:
        findings += devices.findings()
    allreduce = next((search for search in investigation.collectives if search.lane.test == "allreduce"), None)
    for rails in investigation.rails.values():
        found = _rails(rails, members, allreduce)
        findings += (_with_gpus_part(item, rails.test, investigation, members) for item in found)
    for search in investigation.collectives:
        findings += (_with_known_limit(item, investigation.group) for item in _collective(search, members))
    findings = [by_nccls_reason(item) for item in findings]
    bad = {host for item in findings if CHECKS[item.check].verdict == "bad" for host in item.hosts}
    return findings + list(_unexplained_values(measurements, bad))


def _rails(search: RailSearch, members: Mapping[str, Member], allreduce: CollectiveSearch | None) -> Iterator[Finding]:
    for rail in search.rails.values():
        yield from pair_findings(rail.search, members, rail.evidence.reference)
        yield from _whole_rail(search, rail, allreduce)
        yield from _transient(rail.search.lane.name, rail.evidence.transient, rail.evidence.reference)
    if search.usual_loss > search.settings.loss_ratio:
        message = f"Even the best pairs send {search.usual_loss:.1%} of their packets again."
        yield finding("rail.retransmits", search.hosts, message, "rails")


def _with_gpus_part(item: Finding, test: str, investigation: Investigation, members: Mapping[str, Member]) -> Finding:
    """A sick GPU looks like a bad NIC, unless perftest, which uses no GPU, tells them apart."""
    if test == "rdma":
        return replace(item, message=f"{item.message} Measured by ib_write_bw, from the host's memory.")
    is_explained = item.check == "nccl.failed" or nccl_errors.cause_of(item.message)
    rails = () if CHECKS[item.check].shared or is_explained else members[item.hosts[0]].rails
    nic = next((nic for nic in rails if nic.name == item.component), None)
    if not nic or not nic.gpu:
        return item
    rdma = investigation.rails.get("rdma")
    if rdma and item.hosts[0] in rdma.rails[nic.label].evidence.cleared:
        return replace(
            item,
            message=f"{item.message} ib_write_bw passes on it, so the fault lies between it and GPU {nic.gpu}.",
            remedy="Check ACS, peer memory and the PCIe links between this GPU and this NIC, then test again.",
        )
    cleared = any(item.hosts[0] in search.passed for search in investigation.devices)
    where = "which passed its own tests; the fault may also lie" if cleared else "so the fault may also lie in it or"
    return replace(item, message=f"{item.message} The data came from GPU {nic.gpu}, {where} on the PCIe path to it.")


def _with_known_limit(item: Finding, group: Group) -> Finding:
    if item.component == "alltoall" and item.severity == "fail" and group.alltoall_reason:
        return replace(item, remedy=f"{group.alltoall_reason} {item.remedy}")
    return item


def _whole_rail(search: RailSearch, rail: RailState, allreduce: CollectiveSearch | None) -> Iterator[Finding]:
    label, speed, limit = rail.search.lane.name, rail.evidence.reference, rail.limit_gb_per_s
    hosts = [host for host in rail.evidence.hosts if host not in rail.evidence.convicted]
    if speed is None or not hosts:
        return
    message = f"The best pairs on {label} reach {bit_rate(speed)}"
    if limit:
        message += (
            f", {speed / limit:.0%} of {'rail_gbps' if search.group.rail_gbps else 'the port rate'} ({bit_rate(limit)})"
        )
    if rail.sibling and search.lags_sibling(rail):
        message += f"; {rail.sibling[1]} reaches {bit_rate(rail.sibling[0])}"
    failed = search.failed_as_a_whole(rail)
    if not failed and search.is_far_below_its_rate(rail):
        failed = bool(allreduce and allreduce.is_far_below_the_ports())
        message += _second_opinion(allreduce)
    if failed:
        if len(hosts) < 4:
            message += f". With {counted(len(hosts), 'host')}, slow NICs look the same as a slow rail"
        yield finding("rail.unresolved" if len(hosts) == 2 else "rail.failed", hosts, f"{message}.", label)
    elif search.lags_sibling(rail) or speed < search.settings.rail_warn_ratio * search.attainable(rail):
        yield finding("rail.below_rate", hosts, f"{message}.", label)


def _second_opinion(allreduce: CollectiveSearch | None) -> str:
    if not allreduce or allreduce.best_across is None:
        return ". No rail is faster, and no all-reduce between hosts was timed to tell whether that is a fault"
    best, allowed = byte_rate(allreduce.best_across), byte_rate(allreduce.ports_allow)
    return f". No rail is faster; the best all-reduce between hosts reaches {best} of a possible {allowed}"


def _collective(search: CollectiveSearch, members: Mapping[str, Member]) -> Iterator[Finding]:
    test = search.lane.test
    if len(search.failing_alone) == len(search.hosts) > 1:
        failures = search.failing_alone[search.hosts[0]]
        yield finding("collective.group", search.hosts, f"{test} within every host {symptom(failures, None)}.", test)
    else:
        for host, failures in search.failing_alone.items():
            message = f"{test} within {host} {symptom(failures, search.references.get(1))}, {times(len(failures))}."
            check = "values.wrong" if "wrong" in statuses(failures) else "collective.host"
            yield finding(check if len(failures) > 1 else "collective.group", host, message, test)
    if search.is_slow_within_hosts():
        within, rails = figure(search.references[1]), figure(search.all_rails)
        message = f"{test} within a host reaches {within} GB/s; its rails together carry {rails}."
        yield finding("collective.within_hosts", search.hosts, message, test)
    yield from pair_findings(search.pairs, members, search.threshold(2)[1])
    for hosts in search.failing_sets:
        failures = search.failing[hosts]
        __, speed, count = search.threshold(len(hosts))
        message = f"{test} on {listing(hosts)} {symptom(failures, speed)}"
        if "slow" in statuses(failures):
            message += f" on {counted(count, 'host')}" if count else " that the rails allow"
        yield finding("collective.group", hosts, f"{message}. No single host explains it.", test)
    yield from _transient(test, search.transient + search.pairs.evidence.transient, None)


def _transient(lane: str, dips: Sequence[Outcome], reference: float | None) -> Iterator[Finding]:
    if dips:
        message = (
            f"On {lane}, a trial of {listing(dips[0].hosts)} {symptom(dips[:1], reference)}, and passed when repeated."
        )
        if len(dips) > 1:
            message += f" So did {counted(len(dips) - 1, 'other')}."
        yield finding("trial.transient", (host for item in dips for host in item.hosts), message, lane)


def _unexplained_values(measurements: Iterable[Measurement], bad: set[str]) -> Iterator[Finding]:
    """Corruption that comes and goes is still corruption, so a later pass does not clear it."""
    named = set(bad)
    for item in sorted((item for item in measurements if item.status == "wrong"), key=lambda item: len(item.hosts)):
        if named.isdisjoint(item.hosts):
            named.update(item.hosts)
            message = f"{item.test} on {listing(item.hosts)} gave wrong values: {item.error}."
            yield finding("values.unexplained", item.hosts, message, item.rail or item.test)
