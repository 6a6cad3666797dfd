"""Drain the nodes that a report calls bad, and resume those of them that have since passed. For any scheduler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from ...module_utils._core.checks import verdict_of
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.suite import SPECS
from ...module_utils._core.text import counted, listing, printable

INSPECT = "inspect"  # in a mark, in place of any test
_FIRST_WITH_TORCH = next(spec.name for spec in SPECS.values() if not spec.by_perftest)


@dataclass(frozen=True)
class Mark:
    """What we leave on a node."""

    reason: str
    tests: tuple[str, ...]  # those that it must pass again
    part: str = ""
    since_s: float | None = None


@dataclass(frozen=True)
class Standing:
    """A node, as its scheduler has it."""

    mark: Mark | None = None
    held: str | None = None  # how somebody else keeps jobs off it, in the place that our mark would take
    is_idle: bool = True


class Scheduler(Protocol):
    name: str

    def standings(self) -> dict[str, Standing]: ...

    def drain(self, node: str, mark: Mark) -> None: ...

    def resume(self, node: str) -> None: ...


@dataclass
class Plan:
    marks: dict[str, Mark | None] = field(default_factory=dict)  # by node; None takes ours away
    left: dict[str, str] = field(default_factory=dict)  # by host, why it is left as it is

    def apply(self, scheduler: Scheduler) -> None:
        for node, mark in self.marks.items():
            if mark:
                scheduler.drain(node, mark)
            else:
                scheduler.resume(node)

    def reasons(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for host, why in self.left.items():
            by_reason[why].append(host)
        for why, hosts in by_reason.items():
            yield f"{listing(hosts)} {'is left as it is' if len(hosts) == 1 else 'are each left as it is'}: {why}."


def plan_drain(report: Report, scheduler: Scheduler, *, most_share: float) -> Plan:
    plan, nodes = Plan(), scheduler.standings()
    for name, host in report.hosts.items():
        node = node_of(name, host, nodes)
        if host.verdict != "bad":
            plan.left[name] = f"it is {host.verdict}, and only a bad host is drained"
        elif node is None:
            plan.left[name] = f"{scheduler.name} has no such node"
        elif mark := nodes[node].mark:
            plan.left[name] = f"it is already drained: {mark.reason}"
        elif nodes[node].held:
            plan.left[name] = f"it is already {nodes[node].held}"
        else:
            plan.marks[node] = mark_for(host)
    held = sum(1 for standing in nodes.values() if standing.mark) + len(plan.marks)
    if plan.marks and held > most_share * len(nodes):
        raise PreflightError(
            f"Nothing was drained: with {listing(plan.marks)}, preflight would hold {held} of "
            f"{counted(len(nodes), 'node')}, and preflight_drain_share is {most_share:g}. Look for a common cause."
        )
    return plan


def plan_resume(report: Report, scheduler: Scheduler) -> Plan:
    plan, nodes = Plan(), scheduler.standings()
    for name, host in report.hosts.items():
        node = node_of(name, host, nodes)
        why = _why_not_resumed(report, host, nodes[node]) if node else f"{scheduler.name} has no such node"
        if why:
            plan.left[name] = why
        elif node:
            plan.marks[node] = None
    in_the_run = {node_of(name, host, nodes) for name, host in report.hosts.items()}
    for node, standing in nodes.items():
        if standing.mark and node not in in_the_run:
            plan.left[node] = "this run did not test it; the recheck playbook does"
    return plan


def plan_after_recheck(report: Report, scheduler: Scheduler, hosts: Collection[str]) -> Plan:
    """Each of these hosts is resumed, or keeps our mark with what this run has found."""
    plan, nodes = Plan(), scheduler.standings()
    for name in hosts:
        host = report.hosts[name]
        node = node_of(name, host, nodes)
        why = _why_not_resumed(report, host, nodes[node]) if node else f"{scheduler.name} has no such node"
        old = nodes[node].mark if node else None
        if node and old and host.verdict != "good":
            new = mark_for(host)
            tests = [test for test in dict.fromkeys((*old.tests, *new.tests)) if test != INSPECT]
            plan.marks[node] = replace(new, tests=tuple(tests) or (INSPECT,))
        elif why:
            plan.left[name] = why
        elif node:
            plan.marks[node] = None
    return plan


def _why_not_resumed(report: Report, host: HostReport, standing: Standing) -> str | None:
    if not standing.mark:
        return f"somebody else drained it: {standing.held.partition(': ')[2]}" if standing.held else "it is not drained"
    if host.verdict != "good":
        return f"it is {host.verdict} in this run"
    if datetime.fromisoformat(report.run.started).timestamp() < (standing.mark.since_s or float("inf")):
        return "this run is older than its drain"
    if missing := set(standing.mark.tests) - {INSPECT, *host.tests}:
        return f"this run did not give it {listing(missing)}"
    return None


def node_of(name: str, host: HostReport, nodes: Mapping[str, object]) -> str | None:
    """An inventory may know a node by its full name, its address or an alias."""
    return node_named((name, host.record.facts["hostname"]) if host.record.facts else (name,), nodes)


def node_named(names: Collection[str], nodes: Mapping[str, object]) -> str | None:
    return next((each for each in (*names, *(each.partition(".")[0] for each in names)) if each in nodes), None)


def mark_for(host: HostReport) -> Mark:
    reasons = [item for item in host.findings if verdict_of(item) == host.verdict]
    first = (reasons or [item for item in host.findings if item.check == "host.implicated"])[0]
    part = (first.component or "").removeprefix("0000:")
    # These are found when torch starts, so an inspection alone cannot show them mended.
    least = _FIRST_WITH_TORCH if first.check in ("gpu.unusable", "drift.nccl") else INSPECT
    tests = [*host.tests]
    if first.check == "rail.swapped":
        tests += [spec.name for spec in SPECS.values() if spec.duplex]
    return Mark(printable(f"{first.check} {part}: {first.message}")[:200], tuple(tests) or (least,), part)
