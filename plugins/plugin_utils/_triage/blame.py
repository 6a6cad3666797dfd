"""Whose fault a job's failure is: a host's, the program's, or not to be told from its logs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from . import kinds
from .evidence import Evidence
from .kinds import Kind, Role
from .leads import Events, Lead, are_alike, silent_ranks

HOST, PROGRAM, UNKNOWN = "host", "program", "unknown"


class Blame(NamedTuple):
    blame: str
    why: str
    cause: Kind | None = None
    keeps_leads: bool = True


def decide(evidence: Evidence, events: Events, leads: Sequence[Lead]) -> Blame:
    """The first rule that applies counts."""
    hosts_by_kind: dict[Kind, set[str]] = {}  # in the order of the logs
    for kind, host, __ in events:
        hosts_by_kind.setdefault(kind, set()).update([host] if host else [])

    def of_role(*roles: Role) -> list[Kind]:
        return [kind for kind in hosts_by_kind if kind.role in roles]

    for kind in of_role(Role.HOST):
        if kind is kinds.NODE_FAILED or not are_alike(hosts_by_kind[kind], evidence.placement):
            return Blame(HOST, f"A host is at fault: the logs show {kind.meaning}.", kind)
    for kind in of_role(Role.HOST):
        return Blame(UNKNOWN, f"Most hosts logged {kind.meaning}. Look for a cause that they share.", kind)
    for kind in of_role(Role.PROGRAM):
        return _of_the_program(kind)
    if evidence.progress.has_mismatch(is_everybody_heard=not silent_ranks(evidence)):
        return _of_the_program(kinds.MISMATCH)
    for kind in of_role(Role.EITHER):
        if len(hosts_by_kind[kind]) > 1:
            return _of_the_program(kind, " on several hosts")
    causes = of_role(Role.EITHER, Role.UNCLEAR, Role.NETWORK)
    if causes and causes[0].role is Role.NETWORK and leads:
        return Blame(HOST, "A host or its link is at fault: transfers got no answer.", causes[0])
    for kind in (kinds.TIME_LIMIT, kinds.PREEMPTED):
        had_failed = kinds.TIMEOUT in hosts_by_kind or evidence.progress.ranks or set(causes) - {kinds.KILLED}
        if kind in hosts_by_kind and not had_failed:
            return Blame(UNKNOWN, f"Nothing failed: the logs show only {kind.meaning}.", keeps_leads=False)
    for kind in causes:
        return Blame(UNKNOWN, f"The logs show {kind.meaning}, which a host or the program can cause.", kind)
    return _without_a_cause(of_role(Role.VICTIM), of_role(Role.EXIT), leads)


def _of_the_program(kind: Kind, where: str = "") -> Blame:
    return Blame(PROGRAM, f"The program is at fault: the logs show {kind.meaning}{where}.", kind, keeps_leads=False)


def _without_a_cause(waits: Sequence[Kind], exits: Sequence[Kind], leads: Sequence[Lead]) -> Blame:
    is_a_plain_exit = exits and kinds.TIMEOUT not in waits and (leads or not waits)
    if is_a_plain_exit:
        return Blame(UNKNOWN, f"The logs show {exits[0].meaning}, but not why.", exits[0])
    if leads:
        return Blame(UNKNOWN, "The logs show only who was waited for, and that rank may have been busy.")
    if waits:
        return Blame(UNKNOWN, "The logs show only that ranks waited for each other or lost each other.")
    return Blame(UNKNOWN, "The logs show no failure that we know.")
