"""Before any trial: can the hosts call each other, and does each NIC reach its own rail, and who is reached by NVLink?

Behind a firewall or swapped cables a host would fail trials, and the wrong part be blamed.
"""

from __future__ import annotations

import asyncio
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._core.records import Group
from ....module_utils._core.text import listing, natural
from .roster import Roster

_CALLERS = 2
_BEACON_PORTS = (20000, 29000)
# A broadcast may not leave its leaf, so neighbours send in threes: two of them outvote the third.
_TOGETHER, _MOST_SENDERS = 3, 192
_UNDER_WAY_S = 0.02


async def find_unreached(roster: Roster) -> None:
    """A host that none of its callers reaches gets that noted in its start-up."""
    hosts = sorted(roster.ready & roster.listening.keys(), key=natural)
    steps = range(1, min(_CALLERS + 1, len(hosts)))
    targets = {host: [hosts[(index + step) % len(hosts)] for step in steps] for index, host in enumerate(hosts)}
    calls = {host: {"endpoints": [roster.listening[name] for name in targets[host]]} for host in hosts}
    errors: dict[str, dict[str, str | None]] = defaultdict(dict)  # by target and caller
    for host, answer in (await roster.ask("call", calls)).items():
        for target, error in zip(targets[host], answer["errors"]):
            errors[target][host] = error
    for host, by_caller in errors.items():
        if all(by_caller.values()) and host not in roster.lost:
            (address, port), (error, *__) = roster.listening[host], by_caller.values()
            why = f"{listing(by_caller)} cannot connect to it at {address} port {port} ({error})"
            roster.note_startup(host, replace(roster.startups[host], unreached=why))


async def trace_rails(roster: Roster, group: Group, ports: Sequence[int]) -> None:
    """What each host's NICs hear of the others' broadcasts is noted in its start-up."""
    hosts = sorted(roster.ready & roster.listening.keys(), key=natural)
    if len(hosts) < 2 or len(group.labels) < 2:
        return
    port = random.randint(*(ports or _BEACON_PORTS))
    await roster.ask("listen", {host: {"group": group.name, "port": port, "own": at} for at, host in enumerate(hosts)})
    period = max(_TOGETHER, _TOGETHER * len(hosts) // _MOST_SENDERS)
    await roster.ask("beacon", {host: {} for at, host in enumerate(hosts) if at % period < _TOGETHER})
    await asyncio.sleep(_UNDER_WAY_S)
    for host, answer in (await roster.ask("heard", {host: {} for host in hosts})).items():
        if answer["heard"]:
            roster.note_startup(host, replace(roster.startups[host], heard=answer["heard"]))


async def tell_of_nvlink_domains(roster: Roster, group: Group) -> None:
    """A host that knows the others of its domain can see in NCCL's log whether it reached them over the NICs."""
    domains, hosts_of = group.topology.domains, defaultdict(list)
    for host, domain in domains.items():
        hosts_of[domain].append(host)
    await roster.ask("domain", {host: {"hosts": hosts_of[domains[host]]} for host in roster.ready & domains.keys()})
