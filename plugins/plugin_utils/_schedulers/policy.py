"""Drain the nodes that a report calls bad, and resume those of them that have since passed. For any scheduler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from ...module_utils._core.checks import verdict_of
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.host_patterns import is_same_name
from ...module_utils._core.records import Json
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.retest import Retest, retest_of, why_still_open
from ...module_utils._core.text import counted, listing, printable

_INSPECT = "inspect"  # in a scheduler's record, in place of any test


@dataclass(frozen=True)
class Mark:
    """What we leave on a node."""

    reason: str
    retest: Retest
    part: str = ""
    since_s: float | None = None

    def to_json(self) -> Json:
        tests = self.retest.tests or (_INSPECT,)
        return {"reason": self.reason, "part": self.part, "tests": tests, "terms": self.retest.words()}

    @classmethod
    def load(cls, data: Json, since_s: float | None = None) -> Mark:
        tests = [test for test in data["tests"] if test != _INSPECT]
        return cls(data["reason"], Retest.from_words(tests, data.get("terms")), data.get("part", ""), since_s)


@dataclass(frozen=True)
class Standing:
    """A node, as its scheduler has it."""

    mark: Mark | None = None
    held: str | None = None  # how somebody else keeps jobs off it, in the place that our mark would take
    is_idle: bool = True
    hostname: str = ""  # where the scheduler knows it apart from the node's name


class Scheduler(Protocol):
    name: str

    def standings(self) -> dict[str, Standing]: ...

    def drain(self, node: str, mark: Mark) -> None: ...

    def resume(self, node: str) -> None: ...


@dataclass
class Plan:
    marks: dict[str, Mark | None] = field(default_factory=dict)  # by node; None takes ours away
    left: dict[str, str] = field(default_factory=dict)  # by host, why it is left as it is
    still_open: dict[str, str] = field(default_factory=dict)  # after a recheck, why a host's fault is not closed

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
            plan.marks[node] = mark_for(report, name)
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
        why = _why_not_resumed(report, name, nodes[node]) if node else f"{scheduler.name} has no such node"
        if why:
            plan.left[name] = why
        elif node:
            plan.marks[node] = None
    in_the_run = {node_of(name, host, nodes) for name, host in report.hosts.items()}
    for node, standing in nodes.items():
        if standing.mark and node not in in_the_run:
            plan.left[node] = "this run did not test it; the recheck playbook does"
    return plan


def plan_after_recheck(report: Report, scheduler: Scheduler | None, retests: Mapping[str, Retest]) -> Plan:
    """Each of these hosts is resumed, or keeps our mark. `retests` has what the stored runs ask of them."""
    plan, nodes = Plan(), scheduler.standings() if scheduler else {}
    for name, retest in retests.items():
        host = report.hosts[name]
        node = node_of(name, host, nodes)
        mark = nodes[node].mark if node else None
        why = why_still_open(retest, report, name)
        if node and mark:
            why = why or _why_not_resumed(report, name, nodes[node])
        if why:
            plan.still_open[name] = why
        if node and mark and host.verdict != "good":
            new = mark_for(report, name)
            plan.marks[node] = replace(new, retest=mark.retest.and_also(retest).and_also(new.retest))
        elif node and mark and not why:
            plan.marks[node] = None
        elif scheduler and not why:
            plan.left[name] = _why_not_ours(nodes[node]) if node else f"{scheduler.name} has no such node"
    return plan


def _why_not_ours(standing: Standing) -> str:
    return f"somebody else drained it: {standing.held.partition(': ')[2]}" if standing.held else "it is not drained"


def _why_not_resumed(report: Report, name: str, standing: Standing) -> str | None:
    if not standing.mark:
        return _why_not_ours(standing)
    is_older = datetime.fromisoformat(report.run.started).timestamp() < (standing.mark.since_s or float("inf"))
    if is_older and report.hosts[name].verdict == "good":
        return "this run is older than its drain"
    return why_still_open(standing.mark.retest, report, name)


def node_of(name: str, host: HostReport, nodes: Mapping[str, Standing]) -> str | None:
    """An inventory may know a node by its full name, its address or an alias."""
    return node_named((name, host.record.facts["hostname"]) if host.record.facts else (name,), nodes)


def node_named(names: Collection[str], nodes: Mapping[str, Standing]) -> str | None:
    """The first of these names that is a node's own, with or without its domain, or else a node's host name."""
    for name in names:
        short = name.partition(".")[0]
        for each in (name, short):
            if each in nodes:
                return each
        for node, standing in nodes.items():
            if standing.hostname.startswith(short) and is_same_name(standing.hostname, name):
                return node
    return None


def mark_for(report: Report, name: str) -> Mark:
    host = report.hosts[name]
    reasons = [item for item in host.findings if verdict_of(item) == host.verdict]
    first = (reasons or [item for item in host.findings if item.check == "host.implicated"] or host.findings)[0]
    part = (first.component or "").removeprefix("0000:")
    return Mark(printable(f"{first.check} {part}: {first.message}")[:200], retest_of(report, name), part)
