"""Findings from the pairs of one lane: guilty hosts, broken paths, failed switches, and what stays open."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Member, Rail
from ....module_utils._core.text import bit_rate, counted, listing
from ..search.noise import MOST_SLOW_TRIALS
from ..search.outcomes import Outcome
from ..search.pair_evidence import PairEvidence
from ..search.pair_search import PairSearch
from .fabric_findings import broken_paths, failed_leaves
from .wording import LOSS_WORTH_NAMING, slower_in_duplex, statuses, symptom

_SYMPTOMS_OF_AN_UPLINK = ("rail.slow", "rail.dead")
_OR_THE_UPLINK = "If no other working host is on its leaf switch, check that switch's uplinks too."
_UPLINK_OR_NIC = (
    "Check the uplinks of its leaf switch, and then its cable and switch port. To tell which is at fault, test it "
    "again with a good host of the same leaf, and name the leaves in preflight_switch."
)


def pair_findings(search: PairSearch, members: Mapping[str, Member], reference: float | None) -> Iterator[Finding]:
    lane, evidence, intermittence = search.lane, search.evidence, search.evidence.paths.intermittence
    for host, proof in evidence.convicted.items():
        nic = members[host].rail(lane.rail) if lane.rail else None
        check = _kind_of_fault(proof, on_a_rail=nic is not None)
        if nic and check == "rail.slow" and not all(item.failure for item in proof):
            item = _poor_nic(host, nic, proof, evidence, reference)
        else:
            item = _conviction(check, host, nic, lane.name, proof, reference)
        if host in intermittence.convicted:
            failed, runs = len(intermittence.failures[host]), len(evidence.trials.of_host[host])
            item = replace(item, message=f"{item.message} It is intermittent: {failed} of its {runs} test runs failed.")
        elif check in _SYMPTOMS_OF_AN_UPLINK and not evidence.fails_at_home(host):
            item = replace(item, remedy=f"{item.remedy} {_OR_THE_UPLINK}")
        yield item
    yield from failed_leaves(search, reference)
    yield from broken_paths(search, reference)
    yield from _uplink_or_nic(search, reference)
    if others := [host for host in evidence.unresolved if host not in evidence.doubts]:
        yield _unresolved(others, search, reference)


def passed_when_repeated(lane: str, dips: Sequence[Outcome], reference: float | None) -> Iterator[Finding]:
    if dips:
        first = f"a test of {listing(dips[0].hosts)} {symptom(dips[:1], reference)}"
        message = f"On {lane}, {first}, and passed when repeated."
        if len(dips) > 1:
            message += f" So did {counted(len(dips) - 1, 'other')}."
        yield finding("trial.transient", (host for item in dips for host in item.hosts), message, lane)


def _poor_nic(
    host: str, nic: Rail, proof: Sequence[Outcome], evidence: PairEvidence, reference: float | None
) -> Finding:
    """Each statement rests on the trials that show it, as a NIC may fail in several ways."""
    timed = [item for item in proof if not item.failure]
    if _is_lossy_although_fast(timed, evidence):
        found = _lossy_nic(host, nic, timed)
    else:
        slow = list(filter(evidence.yardstick.is_slow, timed))
        found = finding("rail.slow", host, _slow_nic(host, nic, slow, reference), nic.name)
    if hard := [item for item in proof if item.failure]:
        partners = listing(item.partner(host) for item in hard)
        return replace(found, message=f"{found.message} Transfers with {partners} {symptom(hard, reference)}.")
    return found


def _is_lossy_although_fast(proof: Sequence[Outcome], evidence: PairEvidence) -> bool:
    always_lossy = all(item.loss > evidence.yardstick.most_loss for item in proof)
    return always_lossy and any(item.reaches(evidence.yardstick.threshold) for item in proof)


def _conviction(
    check: str, host: str, nic: Rail | None, lane: str, proof: Sequence[Outcome], reference: float | None
) -> Finding:
    partners = listing(item.partner(host) for item in proof)
    subject = f"Transfers on {nic.name}" if nic else lane
    message = f"{subject} with {partners} {symptom(proof, reference)}; they pass with others."
    if check == "rail.misrouted":
        message = f"{host}: {message}"
    elif check == "rail.mtu":
        message += " Small messages get through, which points to the MTU."
    return finding(check, host, message, nic.name if nic else lane)


def _kind_of_fault(proof: Sequence[Outcome], *, on_a_rail: bool) -> str:
    seen = statuses(proof)
    phases = {item.failure.phase for item in proof if item.failure}
    if "wrong" in seen:
        return "values.wrong"
    if seen == {"crashed"} or phases == {"device"}:
        return "worker.failed"
    if not on_a_rail:
        return "collective.host"
    if "invalid" in seen:
        return "rail.misrouted"
    if all(map(_failed_before_the_wire, proof)):
        return "nccl.failed"
    if "slow" in seen or phases == {"measure"}:  # a deadline that ends a transfer which had begun is a matter of speed
        return "rail.slow"
    if phases == {"large message"}:
        return "rail.mtu"
    return "rail.dead"


def _failed_before_the_wire(item: Outcome) -> bool:
    """NCCL's start uses no RDMA link, so an error of its own in that phase is not about one."""
    if item.failure is None or item.failure.error is None:
        return False
    cause = nccl_errors.cause_of(item.failure.error)
    return cause.local if cause else item.failure.phase == "init" and nccl_errors.SAYS in item.failure.error


def _slow_nic(host: str, nic: Rail, proof: Sequence[Outcome], reference: float | None) -> str:
    sends, receives = (
        statistics.median(
            record.busbw_gb_per_s or 0 for item in proof for record in item.timed if record.hosts[end] == host
        )
        for end in (0, 1)
    )
    peers, partners = reference or 0, listing(item.partner(host) for item in proof)
    against = f"its peers reach {bit_rate(peers)} (measured against {partners})"
    loss = statistics.median(item.loss for item in proof)
    against += f", and {loss:.1%} of the packets were retransmitted" if loss >= LOSS_WORTH_NAMING else ""
    normal = (min(sends, receives) + 3 * peers) / 4  # far nearer to the peers than to the slow direction
    if (both := slower_in_duplex(proof)) and min(sends, receives) > (both + peers) / 2:
        carries = f"{nic.name} carries {bit_rate(both, peers)} each way while both directions run"
        return f"{carries}; {against}. One direction at a time is normal."
    if receives > normal:
        return f"{nic.name} sends at {bit_rate(sends, peers)}; {against}. Receiving is normal."
    if sends > normal:
        return f"{nic.name} receives at {bit_rate(receives, peers)}; {against}. Sending is normal."
    return f"{nic.name} sends at {bit_rate(sends, peers)} and receives at {bit_rate(receives, peers)}; {against}."


def _lossy_nic(host: str, nic: Rail, proof: Sequence[Outcome]) -> Finding:
    sent, received = (
        statistics.median(
            record.retransmitted or 0 for item in proof for record in item.timed if record.hosts[end] == host
        )
        for end in (0, 1)
    )
    message = (
        f"{nic.name} loses packets: {sent:.1%} of those from it and {received:.1%} of those to it were retransmitted"
    )
    partners = listing(item.partner(host) for item in proof)
    return finding("rail.lossy", host, f"{message} (measured against {partners}, which pass with others).", nic.name)


def _uplink_or_nic(search: PairSearch, reference: float | None) -> Iterator[Finding]:
    lane, evidence = search.lane, search.evidence
    by_doubt = defaultdict(list)
    for host in evidence.unresolved:
        if host in evidence.doubts:
            by_doubt[evidence.doubts[host]].append(host)
    for doubt, hosts in by_doubt.items():
        proof = [item for host in hosts for item in evidence.against(host)]
        message = f"On {lane.name}, the tests of {listing(hosts)} with known-good peers {symptom(proof, reference)}. "
        message += (
            f"It is not known whether {'each' if len(hosts) > 1 else 'the'} host or its leaf's uplink is at fault: "
        )
        item = finding("rail.unresolved" if lane.rail else "collective.group", hosts, f"{message}{doubt}.", lane.name)
        yield replace(item, remedy=_UPLINK_OR_NIC)


def _unresolved(hosts: Sequence[str], search: PairSearch, reference: float | None) -> Finding:
    lane, evidence = search.lane, search.evidence
    failures = [item for host in hosts for item in evidence.trials.of_host[host]]
    message = f"On {lane.name}, every test of {listing(hosts)} {symptom(failures, reference)}."
    if all(len(evidence.against(host)) >= MOST_SLOW_TRIALS for host in hosts):
        check, message = "trial.too_noisy", f"{message} Other pairs' measurements are too noisy to call that a fault."
    elif not lane.rail:
        check = "collective.group"
        if not evidence.trials.cleared and statuses(failures) == {"slow"}:
            message += " It falls off from 2 hosts, whichever they are."
    elif "invalid" in statuses(failures):
        check = "rail.misrouted"
    elif not evidence.trials.cleared and len(evidence.hosts) > 2:
        check, message = "rail.failed", f"{message} No two hosts pass on this rail."
    else:
        check, message = "rail.unresolved", f"{message} It takes two healthy partners to say whose fault that is."
    return finding(check, hosts, message, lane.name)
