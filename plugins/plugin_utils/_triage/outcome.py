"""Triage as one function, for callers with and without Ansible."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._core.report import Report
from ...module_utils._core.secrecy import without_secrets
from ...module_utils._core.text import printable
from .._controller.inputs.node_lists import NodeList
from .blame import HOST, PROGRAM, UNKNOWN, decide
from .course import Event
from .evidence import Evidence
from .gathering import gather
from .kinds import Kind, Role
from .leads import Events, Lead, between_hosts, leads

__all__ = ["HOST", "PROGRAM", "UNKNOWN", "Outcome", "conclude", "triage_job"]

_WORD = re.compile(r"[\w./-]+")
_SIGNATURE_CHARACTERS = 160


@dataclass(frozen=True)
class Outcome:
    blame: str
    why: str  # one sentence
    leads: tuple[Lead, ...]  # the likeliest first
    traceback: str | None = None  # the first of the failure
    signature: str | None = None  # equal for the same failure, whichever host or rank had it
    suspect: str | None = None  # the one host where the failure began, also if the program is at fault
    may_be_any_host: bool = False  # the job failed, perhaps by a host's fault, and nobody stands out


def triage_job(
    logs: Sequence[Path],
    hosts: Sequence[str],
    dumps: Path | None = None,
    *,
    report: Report | None = None,
    ranks_per_host: int | None = None,
) -> Outcome:
    """`hosts` are in rank order. The report of their test names the host of each address."""
    dump_files = sorted(path for path in dumps.rglob("*") if path.is_file()) if dumps else []
    evidence = Evidence(report, NodeList(list(hosts)) if hosts else None)
    gather(list(dict.fromkeys([*logs, *dump_files])), evidence, ranks_per_host)
    return conclude(evidence)


def conclude(evidence: Evidence) -> Outcome:
    events = between_hosts(evidence)
    found = leads(evidence, events)
    blame, why, cause, keeps_leads = decide(evidence, events, found)
    of_the_cause = [event for (kind, __, __), event in events.items() if kind == cause]
    kept = tuple(found) if keeps_leads else ()
    return Outcome(
        blame,
        why,
        kept,
        traceback=_first_traceback(of_the_cause, events, is_the_programs=blame == PROGRAM),
        signature=_signature(cause, of_the_cause, evidence.placement.hosts) if cause else None,
        suspect=_only_host_with(cause, events) if blame == PROGRAM else _clearly_first(kept),
        may_be_any_host=keeps_leads and not kept and any(kind.role is not Role.ENDED for kind, __, __ in events),
    )


def _first_traceback(of_the_cause: Sequence[Event], events: Events, *, is_the_programs: bool) -> str | None:
    """Where the program's error has none, its line stands for it."""
    texts = [event.traceback for event in of_the_cause]
    if is_the_programs:
        texts += [event.line for event in of_the_cause]
    texts += [event.traceback for (kind, __, __), event in events.items() if kind.role is not Role.ENDED]
    for text in filter(None, texts):
        return "\n".join(map(printable, without_secrets(text).split("\n")))
    return None


def _signature(cause: Kind, of_the_cause: Sequence[Event], hosts: Collection[str]) -> str:
    """Numbers, paths and hosts' names change from one attempt to the next."""

    def masked(word: re.Match[str]) -> str:
        varies = word[0] in hosts or re.search(r"[0-9/]", word[0])
        return "*" if varies else word[0]

    for event in of_the_cause:
        if event.traceback:
            return printable(_WORD.sub(masked, without_secrets(event.line)))[:_SIGNATURE_CHARACTERS]
    return cause.meaning


def _only_host_with(cause: Kind | None, events: Events) -> str | None:
    hosts = {host for kind, host, __ in events if kind == cause}
    host = hosts.pop() if len(hosts) == 1 else None
    return host if host and Lead(host, 0, ()).is_placed else None


def _clearly_first(found: Sequence[Lead]) -> str | None:
    if not found or not found[0].is_placed or (len(found) > 1 and found[1].weight == found[0].weight):
        return None
    return found[0].host
