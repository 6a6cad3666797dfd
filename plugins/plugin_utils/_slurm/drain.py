"""Drain the nodes that a report calls bad, and resume those of them that have since passed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.suite import SPECS
from ...module_utils._core.text import counted, listing, printable
from .commands import Node, slurm

# It ends our reasons, with the tests that the node must pass again. sinfo -R shows only a reason's start.
_MARK = re.compile(r"\[preflight: ([\w.,-]+)\]$")
_FIRST_WITH_TORCH = next(spec.name for spec in SPECS.values() if not spec.by_perftest)


@dataclass
class Plan:
    updates: dict[str, list[str]] = field(default_factory=dict)  # by node, scontrol's arguments
    left: dict[str, str] = field(default_factory=dict)  # by host, why it is left as it is

    def apply(self) -> None:
        for name, arguments in self.updates.items():
            slurm("scontrol", "update", f"NodeName={name}", *arguments)


def plan_drain(report: Report, nodes: Mapping[str, Node], *, most_share: float) -> Plan:
    plan = Plan()
    for name, host, node in _with_nodes(report, nodes, "bad"):
        if node is None:
            plan.left[name] = "Slurm has no such node"
        elif node.is_drained or node.reason:
            plan.left[name] = f"it is already {node.state}: {node.reason}"
        else:
            plan.updates[node.name] = ["State=DRAIN", f"Reason={_reason(host)}"]
    held = sum(1 for node in nodes.values() if _is_ours(node))
    if plan.updates and held + len(plan.updates) > most_share * len(nodes):
        raise PreflightError(
            f"Nothing was drained: with {listing(plan.updates)}, preflight would hold {held + len(plan.updates)} of "
            f"{counted(len(nodes), 'node')}, and preflight_drain_share is {most_share:g}. Look for a common cause."
        )
    return plan


def plan_resume(report: Report, nodes: Mapping[str, Node]) -> Plan:
    plan, started_s = Plan(), datetime.fromisoformat(report.run.started).timestamp()
    for name, host, node in _with_nodes(report, nodes, "good"):
        if node is None or not node.is_drained:
            continue
        mark = _MARK.search(node.reason)
        if not mark:
            plan.left[name] = f"somebody else drained it: {node.reason}"
        elif started_s < (node.reason_time_s or float("inf")):
            plan.left[name] = "this run is older than its drain"
        elif missing := set(mark[1].split(",")) - {"inspect", *host.tests}:
            plan.left[name] = f"this run did not give it {listing(missing)}"
        else:
            plan.updates[node.name] = ["State=RESUME"]
    return plan


def _is_ours(node: Node) -> bool:
    return node.is_drained and bool(_MARK.search(node.reason))


def _with_nodes(
    report: Report, nodes: Mapping[str, Node], verdict: str
) -> Iterator[tuple[str, HostReport, Node | None]]:
    """An inventory may know a node by its full name, its address or an alias."""
    for name, host in report.hosts.items():
        if host.verdict == verdict:
            names = (name, host.record.facts["hostname"]) if host.record.facts else (name,)
            spellings = (*names, *(each.partition(".")[0] for each in names))
            yield name, host, next((nodes[each] for each in spellings if each in nodes), None)


def _reason(host: HostReport) -> str:
    first = next(item for item in host.findings if CHECKS[item.check].verdict == "bad" and not item.waived)
    part = (first.component or "").removeprefix("0000:")
    said = printable(f"{first.check} {part}: {first.message}").replace('"', "'")[:200]
    # These are found when torch starts, so an inspection alone cannot show them mended.
    least = _FIRST_WITH_TORCH if first.check in ("gpu.unusable", "drift.nccl") else "inspect"
    return f"{said} [preflight: {','.join(host.tests) or least}]"
