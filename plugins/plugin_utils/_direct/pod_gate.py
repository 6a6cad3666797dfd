"""What a gate does only in the pods of a job, which Kubernetes starts again according to their exit code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report
from ...module_utils._core.settings import RunSettings
from .._schedulers import KUBERNETES
from .._schedulers.kubernetes.node_api import ACCOUNT_FOLDER, FromThisPod
from .._schedulers.kubernetes.taints import Kubernetes
from .._schedulers.policy import Plan, Standing, plan_drain
from .._schedulers.undoing import undo_if_too_many, undo_unconfirmed
from .placement import Placement


@dataclass
class Draining:
    nodes: list[str] = field(default_factory=list)  # those that this run has tainted
    lines: list[str] = field(default_factory=list)  # for the pods' logs


def check_gate(place: Placement, settings: RunSettings, *, drains: bool) -> None:
    """Refuse what cannot work in this place, before anything is tested."""
    pods = place.tasks // place.local_tasks
    if place.gates_its_pod and settings.min_good and settings.min_good < pods:
        raise PreflightError(
            f"--min-good {settings.min_good} cannot choose among {pods} pods: Kubernetes would start the job in all "
            "of them, also on a bad node. Leave it out, and ask for as many pods as the job needs. To have a bad "
            "node replaced, use --drain with a failure policy, as in examples/kubernetes/draining-job.yml."
        )
    if drains and place.scheduler != KUBERNETES:
        raise PreflightError(
            "--drain is for a Kubernetes pod whose NODE_NAME is set from spec.nodeName. "
            "Anywhere else, run the playbook gpufleet.preflight.drain afterwards."
        )
    if drains and not (ACCOUNT_FOLDER / "token").exists():
        raise PreflightError(
            f"--drain needs a service account's token in {ACCOUNT_FOLDER}. "
            "See examples/kubernetes/draining-job.yml for how to mount one."
        )


def drain_bad_nodes(report: Report, settings: RunSettings) -> Draining:
    """If this fails, the verdict still stands, so the failure is only reported."""
    if not report.counts["bad"]:
        return Draining()
    cluster = Kubernetes(FromThisPod())
    refusals = []
    try:
        plan = plan_drain(report, cluster, most_share=settings.drain_share)
        try:
            plan.apply(cluster)
        except PreflightError as error:  # the other nodes are tainted all the same
            refusals.append(f"A bad node stays in service. {error}")
        drained = _count_again(plan, cluster, settings.drain_share, is_whole=not refusals) if plan.marks else []
    except PreflightError as error:
        return Draining(lines=[*refusals, f"A bad node stays in service. {error}"])
    lines = [f"{node} is drained." for node in drained]
    for name, why in plan.left.items():
        if report.hosts[name].verdict == "bad":
            lines.append(f"{name} is left as it is: {why}.")
    return Draining(drained, [*lines, *refusals])


def _count_again(plan: Plan, cluster: Kubernetes, most_share: float, *, is_whole: bool) -> list[str]:
    """Returns the nodes that this gate has tainted. Another job's gate may have tainted its own nodes meanwhile."""
    try:
        nodes = cluster.standings()
    except PreflightError as error:
        undo_unconfirmed(plan, cluster, error)
    applied = plan if is_whole else _applied_part(plan, nodes)
    if applied.marks:
        undo_if_too_many(applied, cluster, nodes, most_share)
    return list(applied.marks)


def _applied_part(plan: Plan, nodes: Mapping[str, Standing]) -> Plan:
    """A request that got no answer may have been carried out, so the nodes themselves must tell."""
    applied = Plan()
    for node, mark in plan.marks.items():
        found = nodes.get(node, Standing()).mark
        if mark and found and found.reason == mark.reason:
            applied.marks[node] = mark
    return applied
