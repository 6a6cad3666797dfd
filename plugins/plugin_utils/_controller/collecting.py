"""Wait for every group's leader, and decide which groups must be launched again without theirs."""

from __future__ import annotations

import os
import time
from typing import Callable

from .journal import Journal

MOST_ATTEMPTS = 4
_GRACE_S = 30  # beyond the run's deadline, for a watcher that has itself been killed


def collect(journal: Journal, show: Callable[[str], None]) -> bool:
    """Returns whether to launch again."""
    number, parent = journal.get("attempt") or 1, os.getppid()
    journal.put("all_launched", number, value=True)
    groups = [name for name in journal.get("groups") if not journal.get("finished", name)]
    led = [name for name in groups if journal.get("leader", name, number)]
    shown = journal.get("shown") or 0
    while True:
        running = not all(journal.get("ended", name, number) for name in led)
        for line in journal.entries("progress")[shown:]:
            show(line)
            shown += 1
        if os.getppid() != parent:
            journal.stop("the controller was killed")
            os._exit(1)
        if not running or journal.seconds_left() < -_GRACE_S:
            break
        time.sleep(0.05)
    journal.put("shown", value=shown)
    if journal.is_out_of_time():
        return False
    again = [name for name in groups if not _settle(journal, name, number, show)]
    if again and number == MOST_ATTEMPTS:
        journal.stop(f"{MOST_ATTEMPTS} leaders in a row were lost or could not be reached by the other hosts")
        return False
    journal.put("attempt", value=number + 1)
    return bool(again)


def _settle(journal: Journal, group: str, number: int, show: Callable[[str], None]) -> bool:
    """Name the hosts that fell out of this attempt. Returns whether the group is finished."""
    hosts = [member["name"] for member in journal.get("group", group)["members"]]
    leader, ended = journal.get("leader", group, number), journal.get("ended", group, number)
    turned_away = {host: why for host in hosts if (why := journal.get("turned_away", host, number))}
    launched = [host for host in hosts if journal.get("launched", host, number)]
    if leader and ended["how"] == "lost":
        journal.add_problem(leader["host"], "host.lost", f"It led its group and stopped answering: {ended['trouble']}.")
    elif leader and (ended["how"] == "cut_off" or (len(launched) == 1 and len(turned_away) > 1)):
        address, port = leader["at"]
        journal.add_problem(leader["host"], "setup.network", f"No other host could reach it at {address} port {port}.")
    else:
        for host in set(hosts) - set(launched):
            check = "setup.network" if host in turned_away else "setup.launch"
            journal.add_problem(host, check, f"Its runner {turned_away.get(host, 'was never launched')}.")
        journal.put("finished", group, value=True)
        return True
    show(f"group {group} has lost its leader {leader['host']}; launching again without it")
    return False
