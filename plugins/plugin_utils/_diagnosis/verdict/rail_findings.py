"""Findings from the tests of single rails."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.checks import CHECKS, finding
from ....module_utils._core.records import Finding, Member
from ....module_utils._core.text import bit_rate, byte_rate, counted, listing
from ..search.collective_bars import CollectiveBars
from ..search.planner import Investigation
from ..search.rail_search import RailSearch, RailState
from .fabric_findings import uplink_findings
from .pair_findings import pair_findings, passed_when_repeated

_NOISY = 0.04
_HOSTS_TO_TELL_A_RAIL_FROM_ITS_NICS = 4


def rail_findings(investigation: Investigation, members: Mapping[str, Member]) -> Iterator[Finding]:
    over_the_rails = [search for search in investigation.collectives if not search.lane.in_one_rack]
    allreduce = next((search.bars for search in over_the_rails if search.spec.fills_the_rails), None)
    sound_gpus = {host for search in investigation.devices for host in search.passed()}
    for search in investigation.rails:
        for item in _of_search(search, members, allreduce):
            if search.spec.by_perftest:
                yield replace(item, message=f"{item.message} Measured by ib_write_bw, from the host's memory.")
            else:
                yield _with_the_gpus_part(item, members, search, investigation.perftest_rails, sound_gpus)


def _of_search(
    search: RailSearch, members: Mapping[str, Member], allreduce: CollectiveBars | None
) -> Iterator[Finding]:
    for label, rail in search.rails.items():
        yield from pair_findings(rail.search, members, rail.speed)
        yield from _whole_rail(search, rail, allreduce)
        yield from _weak_nics(rail, members)
        yield from passed_when_repeated(label, rail.evidence.paths.transient, rail.speed)
    yield from uplink_findings(search)
    yield from _of_all_rails(search)


def _weak_nics(rail: RailState, members: Mapping[str, Member]) -> Iterator[Finding]:
    for host, proof in rail.weakness.weak.items():
        nic, speed = members[host].rail(rail.search.lane.name), statistics.median(min(item.speeds) for item in proof)
        share = speed / rail.evidence.yardstick.level
        message = f"{nic.name} reaches {bit_rate(speed)}, {share:.0%} of its peers' speed"
        partners = listing(item.partner(host) for item in proof)
        yield finding("rail.weak", host, f"{message} (measured against {partners}).", nic.name)


def _of_all_rails(search: RailSearch) -> Iterator[Finding]:
    if search.noise.spread > _NOISY:
        message = f"Healthy measurements scatter by {search.noise.spread:.0%}. Slow ones were repeated more often, "
        yield finding("rail.noisy", search.hosts, f"{message}and a NIC that is a little slow cannot be told.", "rails")
    if search.usual_loss > search.settings.loss_ratio:
        message = f"Even the best pairs retransmit {search.usual_loss:.1%} of their packets."
        yield finding("rail.retransmits", search.hosts, message, "rails")


def _whole_rail(search: RailSearch, rail: RailState, allreduce: CollectiveBars | None) -> Iterator[Finding]:
    label, speed = rail.search.lane.name, rail.speed
    hosts = [host for host in rail.evidence.hosts if host not in rail.evidence.convicted]
    if speed is None or not hosts or not search.judges_whole_rails:
        return
    message = _against_its_yardsticks(search, rail, speed)
    failed = search.failed_as_a_whole(rail)
    if not failed and search.spec.by_perftest and search.group.gpus:
        message += ". The PCIe link to the CPU may be the limit, which the test 'rail' does not cross"
    elif not failed and search.is_below(rail, search.settings.rail_fail_ratio):
        failed = bool(allreduce and allreduce.is_far_below_the_ports())
        message += _second_opinion(allreduce)
    if failed:
        if len(hosts) < _HOSTS_TO_TELL_A_RAIL_FROM_ITS_NICS:
            message += f". With {counted(len(hosts), 'host')}, slow NICs look the same as a slow rail"
        yield finding("rail.unresolved" if len(hosts) == 2 else "rail.failed", hosts, f"{message}.", label)
    elif rail.is_slow_in_duplex or search.is_below(rail, search.settings.rail_warn_ratio):
        yield finding("rail.below_rate", hosts, f"{message}.", label)


def _against_its_yardsticks(search: RailSearch, rail: RailState, speed: float) -> str:
    fastest = max(speed, rail.limit_gb_per_s, rail.sibling.speed if rail.sibling else 0.0)
    message = f"The best pairs on {rail.search.lane.name} reach {bit_rate(speed, fastest)}"
    if limit := rail.limit_gb_per_s:
        whose = "rail_gbps" if search.group.rail_gbps else "the port rate"
        message += f", {speed / limit:.0%} of {whose} ({bit_rate(limit, fastest)})"
    if rail.sibling and search.lags_sibling(rail):
        message += f"; {rail.sibling.label} reaches {bit_rate(rail.sibling.speed, fastest)}"
    if rail.is_slow_in_duplex:
        both = rail.evidence.yardstick.duplex_reference or 0
        message += f"; but only {bit_rate(both, fastest)} while both directions run"
    return message


def _second_opinion(allreduce: CollectiveBars | None) -> str:
    if not allreduce or allreduce.best_across_hosts is None:
        return ". No rail is faster, and no all-reduce between hosts was timed to tell whether that is a fault"
    best, allowed = byte_rate(allreduce.best_across_hosts), byte_rate(allreduce.ports_allow)
    return f". No rail is faster; the best all-reduce between hosts reaches {best} of a possible {allowed}"


def _with_the_gpus_part(
    item: Finding, members: Mapping[str, Member], search: RailSearch, perftest: RailSearch | None, sound_gpus: set[str]
) -> Finding:
    """A sick GPU looks like a bad NIC, unless perftest, which uses no GPU, tells them apart."""
    if CHECKS[item.check].shared or item.check == "nccl.failed" or item.severity != "fail":
        return item
    host = item.hosts[0]
    nic = next((nic for nic in members[host].rails if nic.name == item.component), None)
    if not nic or not nic.gpu:
        return item
    evidence = search.rails[nic.label].evidence
    if any(nccl_errors.cause_of(each.failure.error or "") for each in evidence.convicted[host] if each.failure):
        return item
    needed = evidence.yardstick.threshold if item.check == "rail.slow" else 0.0
    is_intermittent = host in evidence.paths.intermittence.convicted  # it may pass perftest by luck
    if perftest and not is_intermittent and _vouches_for(host, perftest.rails[nic.label], needed):
        return replace(
            item,
            message=f"{item.message} ib_write_bw passes on it, so the fault lies between it and GPU {nic.gpu}.",
            remedy="Check ACS, peer memory and the PCIe links between this GPU and this NIC, then test again.",
        )
    if host in sound_gpus:
        where = "which passed its own tests; the fault may also lie"
    else:
        where = "so the fault may also lie in it or"
    return replace(item, message=f"{item.message} The data came from GPU {nic.gpu}, {where} on the PCIe path to it.")


def _vouches_for(host: str, perftest: RailState, speed: float) -> bool:
    """Behind a narrow link to the host's memory, a slow NIC passes perftest as well as a sound one."""
    return host in perftest.evidence.healthy and (perftest.speed or 0.0) >= speed
