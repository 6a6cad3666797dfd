"""One node's verdict. It is the judge's, without what a node cannot tell by itself or beside a job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...module_utils._core.checks import finding, verdict_of
from ...module_utils._core.facts import Facts
from ...module_utils._core.records import Finding, HostRecord, Json, RenderedProfile
from ...module_utils._core.report import Report, Run
from ...module_utils._core.text import duration
from .._diagnosis.verdict.judge import verdicts_from
from .._report.content.document import build_report
from .peers import facts_of_a_peer

_NO_PROFILE = RenderedProfile("none", None, {}, {})
# These are about our own process or a job's environment. A hook has neither a job's limits nor its variables.
_NOT_OF_THE_NODE = ("host.busy", "host.memlock", "host.affinity", "setup.imex", "env.", "waiver.")
_OF_SHARED_STORAGE = ("mount.dead", "mount.missing")
_STARTING_S = 180
# Slurm runs its health check as slurmd starts, when links are still training and services still starting.
_LATE_AFTER_A_BOOT = (
    *("rail.", "rdma.", "expect.rail", "host.peer_memory"),
    *("gpu.driver", "gpu.fabric", "gpu.links", "gpu.peer_access"),
)


def judge_node(run: Run, node: str, own: HostRecord, peers: Sequence[Json], group: str | None) -> Report:
    """The report also has the peers, under names that no node has."""
    records = {node: replace(own, profile=_NO_PROFILE)}
    if peers:
        records[node] = replace(records[node], settings={**own.settings, "group": group})
    for peer in peers:
        settings = {**peer["settings"], "group": group}
        records[f"{peer['name']} (baseline)"] = HostRecord(settings, facts_of_a_peer(peer), _NO_PROFILE)
    report = build_report(run, records, ())
    host, facts = report.hosts[node], own.facts
    assert facts
    shared = list(_standing([item for item in report.findings if node in item.hosts], node, facts))
    findings = [*_standing(host.findings, node, facts), *_unread_gpus(node, facts)]
    if not any(map(verdict_of, shared)):
        findings = [item for item in findings if item.check != "host.implicated"]
    verdict = verdicts_from([*findings, *shared]).get(node, "good")
    host = replace(host, verdict=verdict, findings=findings, record=replace(host.record, settings=own.settings))
    return replace(report, passed=verdict == "good", findings=shared, hosts={**report.hosts, node: host})


def _standing(findings: Iterable[Finding], node: str, facts: Facts) -> Iterator[Finding]:
    for item in findings:
        check = (item.component or "") if item.check == "setup.all_hosts" else item.check
        if check.startswith(_NOT_OF_THE_NODE):
            continue
        if verdict_of(item) == "bad" and (doubt := _doubt(item, facts)):
            yield replace(finding("run.incomplete", node, f"{item.message} {doubt}"), remedy=item.remedy)
        else:
            yield replace(item, hosts=(node,))


def _doubt(item: Finding, facts: Facts) -> str | None:
    """Why this finding does not mark the node as bad, although it would in a run of many idle hosts."""
    if item.check in _OF_SHARED_STORAGE:
        return "One node cannot tell whether the server is at fault."
    uptime_s = facts["system"].get("uptime_s") or _STARTING_S
    if uptime_s < _STARTING_S and item.check.startswith(_LATE_AFTER_A_BOOT):
        return f"The node booted {duration(uptime_s)} ago, and may still be starting."
    if item.check == "gpu.throttled" and facts["busy"] and not _is_braked(facts, item.component):
        return "A job's peaks of power can cause that."
    return None


def _is_braked(facts: Facts, pci: str | None) -> bool:
    """The power supply or the board pulls the brake, whatever the load."""
    return any(gpu["pci"] == pci and "power brake" in gpu.get("throttled", ()) for gpu in facts["gpu_health"] or ())


def _unread_gpus(node: str, facts: Facts) -> Iterator[Finding]:
    """A run would go on to measure them. Here nothing else would look at them."""
    for probe in facts["not_run"]:
        if probe["probe"] == "gpu_health" and not probe["hung"]:
            yield finding("run.incomplete", node, f"The GPUs' health could not be read: {probe['reason'].rstrip('.')}.")


def lines_about(report: Report, node: str) -> Iterator[str]:
    host = report.hosts[node]
    peers = len(report.hosts) - 1
    compared = f"compared with {peers} of the baseline's hosts" if peers else "compared with no other host"
    outcome = f"is {host.verdict}" if host.verdict in ("good", "bad") else "has no verdict"
    yield f"{node} {outcome} ({compared})."
    for item in (*host.findings, *report.findings):
        if verdict_of(item) and item.check != "host.implicated":
            yield f"  {item.check}: {item.message} {item.remedy}"
