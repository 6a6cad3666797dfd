"""From a job's errors to the hosts worth testing first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.secrecy import without_secrets
from ...module_utils._core.text import counted, listing, natural
from ...module_utils._node.files import write_atomically
from .evidence import Evidence

_SILENCE_WEIGHT = 5
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Lead:
    host: str  # or the rank or address, where nothing names its host
    weight: int
    reasons: tuple[str, ...]

    @property
    def is_placed(self) -> bool:
        return not self.host.startswith(("rank ", "task "))


def leads(evidence: Evidence) -> list[Lead]:
    """A reason counts once for each host that gives it, however many ranks and lines repeat it."""
    own: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    accusers = defaultdict(set)
    for (kind, reporter, peer), line in evidence.events.items():
        host = evidence.name_of(reporter)
        if host and kind.own_weight:
            own[host].setdefault(kind.meaning, (kind.own_weight, f"It logged {kind.meaning}: {without_secrets(line)}"))
        if peer and kind.peer_weight:
            accusers[evidence.name_of(peer) or peer, kind].add(host or "another host")
    for (host, kind), names in accusers.items():
        reason = f"{listing(names, most=4)} named it as {kind.meaning}."
        own[host][f"named as {kind.meaning}"] = (kind.peer_weight * len(names), reason)
    for host, ranks in _silent(evidence).items():
        reason = f"While most ranks timed out waiting, it logged no timeout for rank {listing(map(str, ranks))}."
        own[host]["silence"] = (_SILENCE_WEIGHT, reason)
    ordered = {host: sorted(reasons.values(), reverse=True) for host, reasons in own.items()}
    found = [Lead(host, sum(w for w, __ in each), tuple(text for __, text in each)) for host, each in ordered.items()]
    return sorted(found, key=lambda lead: (-lead.weight, natural(lead.host)))


def _silent(evidence: Evidence) -> dict[str, list[int]]:
    """The rank that hangs never reaches the collective, so it is the one that does not time out."""
    size = max(evidence.world_size, max(evidence.timed_out, default=-1) + 1)
    silent = defaultdict(list)
    for rank in range(size) if 2 * len(evidence.timed_out) > size else ():
        if rank not in evidence.timed_out:
            silent[evidence.name_of(rank) or ""].append(rank)
    return silent


def write_leads(reports: Path, found: Sequence[Lead]) -> Path:
    path = reports / f"triage-{datetime.now():%Y%m%d-%H%M%S-%f}.txt"
    try:
        reports.mkdir(parents=True, exist_ok=True)
        hosts = "".join(f"{lead.host}\n" for lead in found if lead.is_placed)
        write_atomically(path, hosts.encode(errors="replace"), 0o644)
    except OSError as error:
        raise PreflightError(f"preflight_report_dir: cannot write to {reports}: {error}.") from None
    return path


def advice(evidence: Evidence, found: Sequence[Lead], written: Path | None) -> Iterator[str]:
    if not evidence.counts:
        yield "These logs hold no NCCL or torch error that we know. They must be UTF-8 text, and include stderr."
        return
    yield "The logs show:"
    yield from (f"  {meaning} ({counted(count, 'line')})" for meaning, count in evidence.counts.most_common())
    yield "Test first:" if found else "They point to no host."
    for number, lead in enumerate(found[:_MOST_SHOWN], 1):
        yield f"  {number}. {lead.host}"
        yield from (f"     {reason}" for reason in lead.reasons)
    if not all(lead.is_placed for lead in found):
        yield "With NCCL_DEBUG=INFO, the logs would say which host has each rank."
    if found:
        yield "Logs convict nobody. Run the preflight on these hosts, together with at least two others."
    if written:
        yield f"All {counted(len(found), 'lead')}: {written}"
