"""Drain the nodes that a report calls bad, and resume those of them that have since passed. For any scheduler."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from ...module_utils._core.checks import verdict_of
from ...module_utils._core.errors import PreflightError, did_you_mean
from ...module_utils._core.host_patterns import is_same_name
from ...module_utils._core.records import Json
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.retest import Retest, retest_of, why_still_open
from ...module_utils._core.text import counted, listing, printable

_INSPECT = "inspect"  # in a scheduler's record, in place of any test
_ANY_SETTINGS = "any"  # in a scheduler's record, in place of terms that no run has set
_FIRST = re.compile(r"since=([0-9]{1,11})")
_REBOOT = re.compile(r"reboot=(ssh|scheduler),([\w-]+),([0-9]{1,11}),(asked|rechecked)")
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Reboot:
    """One that we have asked for."""

    over_ssh: bool
    boot_before: str  # the kernel's boot id over SSH, and otherwise the time of the boot as the scheduler has it
    asked_s: int
    is_rechecked: bool = False

    def word(self) -> str:
        way = "ssh" if self.over_ssh else "scheduler"
        stage = "rechecked" if self.is_rechecked else "asked"
        return f"reboot={way},{self.boot_before},{self.asked_s},{stage}"


@dataclass(frozen=True)
class Mark:
    """What we leave on a node."""

    reason: str
    retest: Retest
    part: str = ""
    since_s: float | None = None  # when the scheduler last wrote it, which a recheck or a reboot renews
    first_s: int | None = None  # when the node was drained
    reboot: Reboot | None = None

    def to_json(self) -> Json:
        words = self.retest.words()
        if words is None:
            words = [_ANY_SETTINGS]
        if self.first_s:
            words.append(f"since={self.first_s}")
        if self.reboot:
            words.append(self.reboot.word())
        return {"reason": self.reason, "part": self.part, "tests": self.retest.tests or (_INSPECT,), "terms": words}

    @classmethod
    def load(cls, data: Json, since_s: float | None = None) -> Mark:
        first_s, reboot, terms = None, None, []
        for word in data.get("terms") or ():
            if found := _FIRST.fullmatch(word):
                first_s = int(found[1])
            elif found := _REBOOT.fullmatch(word):
                reboot = Reboot(found[1] == "ssh", found[2], int(found[3]), found[4] == "rechecked")
            else:
                terms.append(word)
        tests = [test for test in data["tests"] if test != _INSPECT]
        has_terms = data.get("terms") is not None and _ANY_SETTINGS not in terms
        retest = Retest.from_words(tests, terms if has_terms else None)
        return cls(data["reason"], retest, data.get("part", ""), since_s, first_s, reboot)


@dataclass(frozen=True)
class Standing:
    """A node, as its scheduler has it."""

    mark: Mark | None = None
    held: str | None = None  # how somebody else keeps jobs off it, in the place that our mark would take
    is_idle: bool = True
    hostname: str = ""  # where the scheduler knows it apart from the node's name

    @property
    def is_out(self) -> bool:
        return bool(self.mark or self.held)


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
        """One node that the scheduler refuses does not keep the others as they are."""
        errors = []
        for node, mark in self.marks.items():
            try:
                if mark:
                    scheduler.drain(node, replace(mark, first_s=mark.first_s or int(time.time())))
                else:
                    scheduler.resume(node)
            except PreflightError as error:
                errors.append((node, error))
        if errors:
            raise PreflightError(f"{scheduler.name} did not change {listing(dict(errors))}: {errors[0][1]}")

    def reasons(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for host, why in self.left.items():
            by_reason[why].append(host)
        for why, hosts in by_reason.items():
            if len(hosts) == 1:
                yield f"{hosts[0]} is left as it is: {why}."
            else:
                yield f"{listing(hosts)} are left as they are. For each of them: {why}."


def plan_drain(report: Report, scheduler: Scheduler, *, most_share: float) -> Plan:
    plan, nodes = Plan(), scheduler.standings()
    for name, host in report.hosts.items():
        node = node_of(name, host, nodes)
        if host.verdict != "bad":
            plan.left[name] = f"it is {host.verdict}, and only a bad host is drained"
        elif node is None:
            plan.left[name] = f"{scheduler.name} has no such node"
        elif why := _why_already_out(nodes[node]):
            plan.left[name] = why
        else:
            plan.marks[node] = mark_for(report, name)
    _refuse_too_many(plan, nodes, most_share)
    return plan


def plan_drain_by_name(retests: Mapping[str, Retest], reason: str, scheduler: Scheduler, *, most_share: float) -> Plan:
    """Whatever any run says of these nodes. `retests` has what each must pass to come back."""
    plan, nodes = Plan(), scheduler.standings()
    for name, retest in retests.items():
        node = node_named([name], nodes)
        if node is None:
            raise PreflightError(f"Nothing was drained: {no_such_node(name, scheduler, nodes)}")
        if why := _why_already_out(nodes[node]):
            plan.left[name] = why
        else:
            plan.marks[node] = Mark(printable(reason)[:_LONGEST_REASON], retest)
    _refuse_too_many(plan, nodes, most_share)
    return plan


def no_such_node(name: str, scheduler: Scheduler, nodes: Mapping[str, Standing]) -> str:
    if several := _nodes_called(name, nodes):
        return f"'{name}' may be any of {listing(several)}. Give the name that {scheduler.name} has for the node."
    return f"{scheduler.name} has no node '{name}'. {did_you_mean(name, nodes)}".strip()


def _why_already_out(standing: Standing) -> str | None:
    if standing.mark:
        return f"it is already drained: {standing.mark.reason.rstrip('.')}"
    return f"it is already {standing.held}" if standing.held else None


def held_after(plan: Plan, nodes: Mapping[str, Standing]) -> int:
    """How many nodes have our mark once the plan is applied."""
    return sum(1 for node, standing in nodes.items() if plan.marks.get(node, standing.mark))


def why_too_many(plan: Plan, nodes: Mapping[str, Standing], most_share: float) -> str | None:
    new = [node for node, mark in plan.marks.items() if mark and not nodes[node].mark]
    held = held_after(plan, nodes)
    if not new or held <= most_share * len(nodes):
        return None
    return (
        f"with {listing(new)}, preflight would hold {held} of {counted(len(nodes), 'node')}, "
        f"and preflight_drain_share is {most_share:g}"
    )


def _refuse_too_many(plan: Plan, nodes: Mapping[str, Standing], most_share: float) -> None:
    if why := why_too_many(plan, nodes, most_share):
        raise PreflightError(f"Nothing was drained: {why}. Look for a common cause, or raise that share.")


def plan_resume(report: Report, scheduler: Scheduler) -> Plan:
    plan, nodes = Plan(), scheduler.standings()
    for name, host in report.hosts.items():
        node = node_of(name, host, nodes)
        why = why_not_resumed(report, name, nodes[node]) if node else f"{scheduler.name} has no such node"
        if why:
            plan.left[name] = why
        elif node:
            plan.marks[node] = None
    in_the_run = {node_of(name, host, nodes) for name, host in report.hosts.items()}
    for node, standing in nodes.items():
        if standing.mark and node not in in_the_run:
            plan.left[node] = "this run did not test it; the recheck playbook does"
    return plan


def _why_not_ours(standing: Standing) -> str:
    return f"somebody else took it out, and it is {standing.held}" if standing.held else "it is not drained"


def why_not_resumed(report: Report, name: str, standing: Standing) -> str | None:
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
    """By the first of these names that stands for exactly one node."""
    for name in names:
        found = _nodes_called(name, nodes)
        if len(found) == 1:
            return found[0]
    return None


def _nodes_called(name: str, nodes: Mapping[str, Standing]) -> list[str]:
    """A node's own name comes first, then an exact host name, and then either with more or less of a domain."""
    if name in nodes:
        return [name]
    short = name.partition(".")[0]
    exact, similar = [], []
    for node, standing in nodes.items():
        is_its_host_name = standing.hostname.startswith(short) and is_same_name(standing.hostname, name)
        is_its_own_name = node == short and not standing.hostname.startswith(f"{short}.")  # n1.east is not n1.west
        if standing.hostname == name:
            exact.append(node)
        elif is_its_host_name or is_its_own_name:
            similar.append(node)
    return exact or similar


def mark_for(report: Report, name: str) -> Mark:
    host = report.hosts[name]
    reasons = [item for item in host.findings if verdict_of(item) == host.verdict]
    first = (reasons or [item for item in host.findings if item.check == "host.implicated"] or host.findings)[0]
    part = (first.component or "").removeprefix("0000:")
    return Mark(printable(f"{first.check} {part}: {first.message}")[:_LONGEST_REASON], retest_of(report, name), part)
