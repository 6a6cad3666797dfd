"""Whose fault a job's failure is: a host's, the program's, or not to be told from its logs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from . import kinds
from .evidence import Evidence
from .kinds import Kind, Role
from .leads import Events, Lead, are_alike, silent_ranks
from .placement import Placement

HOST, PROGRAM, UNKNOWN = "host", "program", "unknown"


class Blame(NamedTuple):
    blame: str
    why: str
    cause: Kind | None = None
    keeps_leads: bool = True


def decide(evidence: Evidence, events: Events, leads: Sequence[Lead]) -> Blame:
    """The first rule that applies counts."""
    seen = _Seen(events)
    return (
        _by_a_hosts_own_error(seen, evidence.placement)
        or _by_the_programs_error(seen, evidence)
        or _by_unanswered_transfers(seen, leads)
        or _by_an_end_from_outside(seen, evidence)
        or _by_an_unclear_cause(seen)
        or _without_a_cause(seen.of_role(Role.VICTIM), seen.of_role(Role.EXIT), leads)
    )


class _Seen:
    """The kinds of error, in the order of the logs, each with the hosts that had it."""

    def __init__(self, events: Events) -> None:
        self.hosts: dict[Kind, set[str]] = {}
        for kind, host, __ in events:
            hosts = self.hosts.setdefault(kind, set())
            if host:
                hosts.add(host)

    def of_role(self, *roles: Role) -> list[Kind]:
        return [kind for kind in self.hosts if kind.role in roles]


def _by_a_hosts_own_error(seen: _Seen, placement: Placement) -> Blame | None:
    errors = seen.of_role(Role.HOST)
    for kind in errors:
        if kind is kinds.NODE_FAILED or not are_alike(seen.hosts[kind], placement):
            return Blame(HOST, f"A host is at fault: the logs show {kind.meaning}.", kind)
    if errors:
        return Blame(UNKNOWN, f"Most hosts logged {errors[0].meaning}. Look for a cause that they share.", errors[0])
    return None


def _by_the_programs_error(seen: _Seen, evidence: Evidence) -> Blame | None:
    if errors := seen.of_role(Role.PROGRAM):
        return _of_the_program(errors[0])
    if evidence.progress.has_mismatch(is_everybody_heard=not silent_ranks(evidence)):
        return _of_the_program(kinds.MISMATCH)
    for kind in seen.of_role(Role.EITHER):
        if len(seen.hosts[kind]) > 1:
            return _of_the_program(kind, " on several hosts")
    return None


def _of_the_program(kind: Kind, where: str = "") -> Blame:
    return Blame(PROGRAM, f"The program is at fault: the logs show {kind.meaning}{where}.", kind, keeps_leads=False)


def _by_unanswered_transfers(seen: _Seen, leads: Sequence[Lead]) -> Blame | None:
    """Transfers to a process that has died get no answer either, so they count only if they came first."""
    causes = seen.of_role(*kinds.CAUSES)
    if causes and causes[0].role is Role.NETWORK and leads:
        return Blame(HOST, "A host or its link is at fault: transfers got no answer.", causes[0])
    return None


def _by_an_end_from_outside(seen: _Seen, evidence: Evidence) -> Blame | None:
    has_hung = kinds.TIMEOUT in seen.hosts or evidence.progress.ranks
    if has_hung or set(seen.of_role(*kinds.CAUSES)) - {kinds.KILLED}:
        return None
    for kind in (kinds.TIME_LIMIT, kinds.PREEMPTED):
        if kind in seen.hosts:
            return Blame(UNKNOWN, f"Nothing failed: the logs show only {kind.meaning}.", keeps_leads=False)
    return None


def _by_an_unclear_cause(seen: _Seen) -> Blame | None:
    """A lack of memory, say, tells more than the kill that the launcher reported before it."""
    causes = seen.of_role(Role.EITHER) or seen.of_role(*kinds.CAUSES)
    if causes:
        return Blame(UNKNOWN, f"The logs show {causes[0].meaning}, which a host or the program can cause.", causes[0])
    return None


def _without_a_cause(waits: Sequence[Kind], exits: Sequence[Kind], leads: Sequence[Lead]) -> Blame:
    is_a_plain_exit = exits and kinds.TIMEOUT not in waits and (leads or not waits)
    if is_a_plain_exit:
        return Blame(UNKNOWN, f"The logs show {exits[0].meaning}, but not why.", exits[0])
    if leads:
        return Blame(UNKNOWN, "The logs show only who was waited for, and that rank may have been busy.")
    if waits:
        return Blame(UNKNOWN, "The logs show only that ranks waited for each other or lost each other.")
    return Blame(UNKNOWN, "The logs show no failure that we know.")
