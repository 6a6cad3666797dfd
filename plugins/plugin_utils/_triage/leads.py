"""From a job's errors to the hosts worth testing first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Optional

from ...module_utils._core.secrecy import without_secrets
from ...module_utils._core.text import listing, natural
from . import kinds
from .course import Event
from .evidence import Evidence
from .kinds import NO_ANSWER, Kind, Role
from .placement import Placement, is_address

_SILENCE_WEIGHT = 5
_QUOTED_CHARACTERS = 240

# By kind, the host that reports it, and the peer that it names.
Events = dict[tuple[Kind, Optional[str], Optional[str]], Event]


@dataclass(frozen=True)
class Lead:
    host: str  # or the rank or address, where nothing names its host
    weight: int
    reasons: tuple[str, ...]

    @property
    def is_placed(self) -> bool:
        return not self.host.startswith(("rank ", "task ", "fe80:"))  # nobody can log in at an EFA address


class _Reason(NamedTuple):
    host: str
    kind: str
    weight: int
    text: str


def between_hosts(evidence: Evidence) -> Events:
    """The events with hosts in place of ranks and addresses. What a spare logged is not of this job."""
    name_of = cache(evidence.placement.name_of)
    is_outside = cache(evidence.placement.is_outside_the_job)
    events: Events = {}
    for (kind, reporter, peer), event in evidence.events.items():
        if not is_outside(reporter) and not is_outside(peer):
            events.setdefault((kind, name_of(reporter), name_of(peer)), event)
    return events


def leads(evidence: Evidence, events: Events) -> list[Lead]:
    """A reason counts once for each host that gives it, however many ranks and lines repeat it."""
    by_host: dict[str, dict[str, _Reason]] = defaultdict(dict)
    reasons = (*_logged(events, evidence.placement), *_unanswered(events), *_accused(events), *_behind(evidence))
    for reason in sorted(reasons, key=lambda each: -each.weight):
        by_host[reason.host].setdefault(reason.kind, reason)
    found = [
        Lead(host, sum(each.weight for each in own.values()), tuple(each.text for each in own.values()))
        for host, own in by_host.items()
    ]
    found.sort(key=lambda lead: (-lead.weight, natural(lead.host)))
    first = [lead.host for lead in found if lead.weight == found[0].weight]
    has_failed_node = any(kind is kinds.NODE_FAILED and host for kind, host, __ in events)
    return [] if are_alike(first, evidence.placement) and not has_failed_node else found


def are_alike(hosts: Collection[str], placement: Placement) -> bool:
    """What most of a job's hosts show tells none of them apart. Two may be the two ends of a link."""
    if len(hosts) == 2:
        return len(placement.job_hosts) == 2
    return len(hosts) > 2 and 2 * len(hosts) > len(placement.job_hosts or placement.hosts)


def _logged(events: Events, placement: Placement) -> Iterator[_Reason]:
    by_kind: dict[Kind, dict[str, Event]] = defaultdict(dict)
    for (kind, host, peer), event in events.items():
        if host and kind.own_weight and peer != host:
            by_kind[kind].setdefault(host, event)
    for kind, by_host in by_kind.items():
        hosts = _died_by_itself(by_host, events) if kind.role is Role.EXIT else set(by_host)
        if kind not in (kinds.NODE_FAILED, NO_ANSWER) and are_alike(hosts, placement):
            continue
        for host in hosts:
            line = without_secrets(by_host[host].line)[-_QUOTED_CHARACTERS:]
            yield _Reason(host, kind.meaning, kind.own_weight, f"It logged {kind.meaning}: {line}")


def _died_by_itself(hosts: Collection[str], events: Events) -> set[str]:
    """The one, if any. Every process ends once one has failed, and after a timeout it is chance who ends first."""
    others = set(hosts)
    for kind, host, __ in events:
        if kind is kinds.TIMEOUT or (kind.role is Role.VICTIM and host is None):
            return set()
        if kind.role in kinds.CAUSES:
            others &= {host}
        elif kind.role is Role.VICTIM:
            others.discard(host or "")
    return others if len(others) == 1 else set()


def _unanswered(events: Events) -> Iterator[_Reason]:
    """Whichever end of a dead link sends first reports it, so the bad end may name its healthy peers."""
    peers = defaultdict(set)
    for kind, host, other in events:
        if kind is NO_ANSWER and host and other and other != host:
            peers[host].add(other)
    for host, names in peers.items():
        if len(names) > 1:
            text = f"It got no answer from {listing(names, most=4)}."
            yield _Reason(host, NO_ANSWER.meaning, NO_ANSWER.peer_weight * len(names), text)


def _accused(events: Events) -> Iterator[_Reason]:
    """A host that gave up on another goes away too, and that says nothing against it."""
    victims = {host for kind, host, __ in events if kind.role is Role.VICTIM}
    has_timeouts = any(kind is kinds.TIMEOUT for kind, __, __ in events)
    accusers = defaultdict(set)
    for kind, accuser, accused in events:
        if accused and accused != accuser and kind.peer_weight:
            accusers[accused, kind].add(accuser or "another host")
    for (host, kind), names in accusers.items():
        may_have_given_up = host in victims or (has_timeouts and is_address(host))
        if kind.role is not Role.VICTIM or not may_have_given_up:
            text = f"{listing(names, most=4)} named it as {kind.meaning}."
            yield _Reason(host, f"named as {kind.meaning}", kind.peer_weight * len(names), text)


def _behind(evidence: Evidence) -> Iterator[_Reason]:
    for rank, weight, text in evidence.progress.laggards():
        yield _Reason(evidence.placement.name_of(rank) or "", "behind", weight, text)
    for host, ranks in silent_ranks(evidence).items():
        text = f"While most ranks were waiting, it logged nothing for rank {listing(map(str, ranks))}."
        yield _Reason(host, "silence", _SILENCE_WEIGHT, text)


def silent_ranks(evidence: Evidence) -> dict[str, list[int]]:
    """By host. A rank that hangs or dies never reaches the collective, so it is the one that does not time out."""
    victims = [(kind, who) for kind, who, __ in evidence.events if kind.role is Role.VICTIM and isinstance(who, int)]
    heard = evidence.progress.ranks
    if not heard and all(kind is not kinds.TIMEOUT for kind, __ in victims):
        return {}
    heard |= {rank for __, rank in victims}
    size = max(evidence.placement.world_size, max(heard) + 1)
    silent = defaultdict(list)
    for rank in range(size) if 2 * len(heard) >= size else ():
        if rank not in heard:
            silent[evidence.placement.name_of(rank) or ""].append(rank)
    return silent
