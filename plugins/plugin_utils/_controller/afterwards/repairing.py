"""The steps of a repair before its recheck: choose the hosts, reboot them, and wait until they are back."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import is_same_name
from ....module_utils._core.text import duration, listing
from ..._schedulers.cluster import Cluster, RebootRefusedError
from ..._schedulers.policy import Mark, Reboot, Scheduler, Standing, no_such_node, node_named
from ..run.next_steps import local_time
from .reboots import RebootLog, awaits_its_recheck, why_no_reboot
from .recheck import Records, Seen

BETWEEN_LOOKS_S = 5
IS_THE_CONTROLLER = "it is the machine that runs this playbook"
HAS_LOST_ITS_MARK = "our mark on it was removed or replaced during its reboot"
_JITTER_S = 10  # a scheduler works the time of a boot out from the uptime, anew at each registration


@dataclass
class RepairPlan:
    to_reboot: list[str] = field(default_factory=list)
    rebooted: list[str] = field(default_factory=list)  # by an earlier run, which did not get to recheck them
    over_ssh: dict[str, str] = field(default_factory=dict)  # for those nodes that SSH must reach, the inventory's name
    tested_as: dict[str, str] = field(default_factory=dict)  # for those too, the host name in their last run
    left: dict[str, str] = field(default_factory=dict)  # by node, why it is not to be rebooted
    troubles: dict[str, str] = field(default_factory=dict)  # by node, why it cannot be repaired although it should


def plan_repair(
    cluster: Cluster, log: RebootLog, records: Records, named: Sequence[str], inventory: Collection[str]
) -> RepairPlan:
    plan, nodes = RepairPlan(), cluster.standings()
    marks = _marks_of(cluster, nodes, named, plan)
    for node, mark in marks.items():
        if awaits_its_recheck(mark):
            plan.rebooted.append(node)
        elif why := why_no_reboot(node, mark, log):
            plan.left[node] = why
        else:
            plan.to_reboot.append(node)
    if plan.to_reboot:
        _leave_those_in_use(cluster, nodes, plan)
    needs_ssh = [node for node in plan.rebooted if (reboot := marks[node].reboot) and reboot.over_ssh]
    if plan.to_reboot and not cluster.rebooter():
        needs_ssh += plan.to_reboot
    for node in needs_ssh:
        seen = records.last(node, nodes)
        hosts = _in_the_inventory(node, nodes, seen, inventory)
        if not hosts:
            plan.troubles[node] = f"{cluster.name} cannot reboot it. Give an inventory that reaches it by SSH, with -i"
        elif len(hosts) > 1:
            plan.troubles[node] = f"it may be any of {listing(hosts)}. Give an inventory in which it is called {node}"
        else:
            plan.over_ssh[node] = hosts[0]
            if seen:
                plan.tested_as[node] = seen.hostname
    plan.to_reboot = [node for node in plan.to_reboot if node not in plan.troubles]
    plan.rebooted = [node for node in plan.rebooted if node not in plan.troubles]
    return plan


def _marks_of(
    cluster: Cluster, nodes: Mapping[str, Standing], named: Sequence[str], plan: RepairPlan
) -> dict[str, Mark]:
    marks = {}
    for name in named or nodes:
        node = node_named([name], nodes)
        if node is None:
            raise PreflightError(f"Nothing was rebooted: {no_such_node(name, cluster, nodes)}")
        if mark := nodes[node].mark:
            marks[node] = mark
        elif named:
            plan.left[node] = "we have not drained it"
    return marks


def _leave_those_in_use(cluster: Cluster, nodes: Mapping[str, Standing], plan: RepairPlan) -> None:
    activities, with_jobs = cluster.activities(), cluster.nodes_with_jobs()
    for node in plan.to_reboot:
        if _may_be_this_machine(node, nodes[node]):
            plan.left[node] = IS_THE_CONTROLLER
        elif trouble := activities[node].trouble:
            plan.left[node] = trouble
        elif node in with_jobs:
            plan.left[node] = "it still runs a job"
    plan.to_reboot = [node for node in plan.to_reboot if node not in plan.left]


def _may_be_this_machine(node: str, standing: Standing) -> bool:
    """In any domain, because a machine may have a name on each of its networks."""
    short = socket.gethostname().partition(".")[0]
    return is_same_name(short, node) or is_same_name(short, standing.hostname)


def _in_the_inventory(
    node: str, nodes: Mapping[str, Standing], seen: Seen | None, inventory: Collection[str]
) -> list[str]:
    """The host with its exact name, or else all that may be this node."""
    for name in (nodes[node].hostname, node):
        if name in inventory:
            return [name]
    hosts = []
    for host in sorted(inventory):
        is_similar = node_named([host], {node: nodes[node]}) and node_named([host], nodes) == node
        if is_similar or (seen and seen.name == host):
            hosts.append(host)
    return hosts


def refuse_another_host(answers_as: str, node: str, standing: Standing, tested_as: str | None) -> None:
    """An inventory's address may be out of date, and so lead to a host that is in service."""
    expected = standing.hostname or node
    if answers_as != tested_as and not is_same_name(answers_as, expected):
        raise PreflightError(
            f"the host that answers over SSH calls itself {answers_as}, not {expected}, so it was not rebooted. "
            "Check its address in the inventory"
        )


def reboot_once(scheduler: Scheduler, log: RebootLog, node: str, reboot: Reboot, send: Callable[[], None]) -> None:
    """The mark and the log are written first, so that neither another run nor a second try reboots it again.

    They are taken back only where it is certain that the host does not reboot.
    """
    mark = scheduler.standings()[node].mark
    if not mark or mark.reboot:
        raise PreflightError("somebody has resumed or rebooted it in the meantime")
    try:
        scheduler.drain(node, replace(mark, reboot=reboot))
        log.add(node, mark)
    except PreflightError as error:
        scheduler.drain(node, mark)
        raise PreflightError(f"it was not rebooted: {error}") from None
    try:
        send()
    except RebootRefusedError:
        scheduler.drain(node, mark)
        log.withdraw(node, mark)
        raise
    except PreflightError as error:
        raise PreflightError(
            f"{str(error).rstrip('.')}. It may reboot nevertheless, so we do not ask again. "
            "Once it has rebooted, the next repair rechecks it"
        ) from None


def reboot_through_scheduler(cluster: Cluster, log: RebootLog, node: str) -> None:
    rebooter = cluster.rebooter()
    booted_s = rebooter.booted_s(node) if rebooter else None
    if not rebooter or booted_s is None:
        raise PreflightError(f"{cluster.name} does not know when it booted, so a reboot could not be verified")
    reboot = Reboot(over_ssh=False, boot_before=str(booted_s), asked_s=int(time.time()))
    reboot_once(cluster, log, node, reboot, lambda: rebooter.reboot(node))


def wait_until_back(cluster: Cluster, nodes: Collection[str], timeout_s: float) -> dict[str, str]:
    """Returns, by node, why one is not back. Where SSH was the way, it has already shown the new boot id."""
    troubles, waiting = {}, list(nodes)
    while waiting:
        standings, activities, still_waiting = cluster.standings(), cluster.activities(), []
        for node in waiting:
            mark = standings[node].mark
            if not mark or not mark.reboot:
                troubles[node] = HAS_LOST_ITS_MARK
                continue
            why = activities[node].trouble or _why_no_new_boot(cluster, node, mark.reboot)
            if why and time.time() < mark.reboot.asked_s + timeout_s:
                still_waiting.append(node)
            elif why:
                troubles[node] = not_back(mark.reboot, timeout_s, why)
        waiting = still_waiting
        if waiting:
            time.sleep(BETWEEN_LOOKS_S)
    return troubles


def _why_no_new_boot(cluster: Cluster, node: str, reboot: Reboot) -> str | None:
    if reboot.over_ssh:
        return None
    rebooter = cluster.rebooter()
    booted_s = rebooter.booted_s(node) if rebooter else None
    if booted_s and booted_s > int(reboot.boot_before) + _JITTER_S:
        return None
    return f"{cluster.name} shows no new boot"


def not_back(reboot: Reboot, timeout_s: float, why: str) -> str:
    return f"it is not back within {duration(timeout_s)} of its reboot on {local_time(reboot.asked_s)}: {why}"


def sentences(start: str, reasons: Mapping[str, str]) -> list[str]:
    return [f"{node} {start}: {why.rstrip('.')}." for node, why in reasons.items()]
