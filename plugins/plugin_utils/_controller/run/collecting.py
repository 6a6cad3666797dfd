"""Wait for every group's leader, and decide which groups must be launched again without theirs."""

from __future__ import annotations

import os
import time
from typing import Callable

from ..._report.content.naming import group_name
from .journal import Journal
from .lifecycle import InterimReports
from .progress import Progress

Show = Callable[[Progress], None]
MOST_ATTEMPTS = 4
_GRACE_S = 30  # beyond the run's deadline, for a watcher that has itself been killed


def collect(journal: Journal, show: Show) -> bool:
    """Returns whether to launch again."""
    attempts = {name: journal.attempt(name) for name in journal.group_names.take() if not journal.finished.has(name)}
    for name, attempt in attempts.items():
        journal.all_launched.put(name, attempt, value=True)
    interim = InterimReports(journal)
    again: list[str] = []
    # In a soak, a group that has lost its leader cannot wait for the others.
    while attempts and not (again and journal.shared.soak):
        ended = _wait_for_any(journal, attempts, show, interim)
        if journal.is_out_of_time():
            _wait_for_all(journal, attempts, show, interim)
            return False
        again += [name for name in ended if not _settle(journal, name, attempts.pop(name), show)]
    for name in again:
        # Each attempt costs a host, so even those of a soak come to an end.
        if journal.attempt(name) >= MOST_ATTEMPTS and not journal.shared.soak:
            journal.stop(f"{MOST_ATTEMPTS} leaders in a row were lost or could not be reached by the other hosts")
            return False
        journal.attempts.put(name, value=journal.attempt(name) + 1)
    return bool(again)


def _wait_for_all(journal: Journal, attempts: dict[str, int], show: Show, interim: InterimReports) -> None:
    while attempts:
        for name in _wait_for_any(journal, attempts, show, interim):
            del attempts[name]


def _wait_for_any(journal: Journal, attempts: dict[str, int], show: Show, interim: InterimReports) -> list[str]:
    """Returns the groups whose leader has ended, or that never had one."""
    parent, shown = os.getppid(), journal.shown.get() or 0
    while True:
        ended = [name for name, n in attempts.items() if journal.ended.has(name, n) or not journal.leader.has(name, n)]
        for line in journal.from_leaders.entries()[shown:]:
            show(line)
            shown += 1
        if os.getppid() != parent:
            journal.stop("the controller was killed")
            os._exit(1)
        if ended or journal.seconds_left() < -_GRACE_S:
            journal.shown.put(value=shown)
            return ended or list(attempts)
        interim.write_if_due()
        time.sleep(0.25 if journal.shared.soak else 0.05)


def _settle(journal: Journal, group: str, attempt: int, show: Show) -> bool:
    """Name the hosts that fell out of this attempt. Returns whether the group is finished."""
    hosts = [member.name for member in journal.group.take(group).members]
    leader, ended = journal.leader.get(group, attempt), journal.ended.get(group, attempt)
    turned_away = {host: why for host in hosts if (why := journal.turned_away.get(host, attempt))}
    launched = [host for host in hosts if journal.launched.has(host, attempt)]
    nobody_came = len(launched) == 1 and len(turned_away) > 1
    if leader and ended and ended.how == "lost":
        journal.add_problem(leader.host, "host.lost", f"It led its group and stopped answering: {ended.trouble}.")
    elif leader and ended and (ended.how == "cut_off" or nobody_came):
        message = f"No other host could reach it at {leader.address} port {leader.port}."
        journal.add_problem(leader.host, "setup.network", message)
    else:
        for host in set(hosts) - set(launched):
            check = "setup.network" if host in turned_away else "setup.launch"
            journal.add_problem(host, check, f"Its runner {turned_away.get(host, 'was never launched')}.")
        journal.finished.put(group, value=True)
        return True
    show(Progress(f"{leader.host}, which coordinated {group_name(group)}, is lost; launching again without it"))
    return False
