"""Before any trial, two hosts call each one. Behind a firewall it would fail trials, and its NICs be blamed."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ....module_utils._core.text import listing, natural
from .roster import Roster

_CALLERS = 2


async def find_unreached(roster: Roster, number: int) -> None:
    """A host that none of its callers reaches gets that noted in its start-up."""
    hosts = sorted(roster.ready & roster.listening.keys(), key=natural)
    steps = range(1, min(_CALLERS + 1, len(hosts)))
    targets = {host: [hosts[(index + step) % len(hosts)] for step in steps] for index, host in enumerate(hosts)}
    inbox, waiting = roster.open_inbox(number, hosts), set(hosts)
    for host in hosts:
        roster.joined[host].send("call", number=number, endpoints=[roster.listening[name] for name in targets[host]])
    errors: dict[str, dict[str, str | None]] = defaultdict(dict)  # by target and caller
    while waiting:
        host, message = await inbox.get()
        waiting.discard(host)
        for target, error in zip(targets[host], message.get("errors", ())):
            errors[target][host] = error
    del roster.inboxes[number]
    for host, by_caller in errors.items():
        if all(by_caller.values()) and host not in roster.lost:
            (address, port), (error, *__) = roster.listening[host], by_caller.values()
            why = f"{listing(by_caller)} cannot connect to it at {address} port {port} ({error})"
            roster.note_startup(host, replace(roster.startups[host], unreached=why))
