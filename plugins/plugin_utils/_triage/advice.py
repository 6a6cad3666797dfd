"""What triage tells the operator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.text import counted, listing
from ...module_utils._node.files import write_atomically
from .evidence import Evidence
from .outcome import PROGRAM, Outcome
from .reasons import Reason

MOST_SHOWN = 10


def write_leads(reports: Path, hosts: Sequence[str], suspect: str | None = None) -> Path:
    """The history counts the suspect. The first of the hosts may be no likelier than the second."""
    path = reports / f"triage-{datetime.now():%Y%m%d-%H%M%S-%f}.txt"
    if suspect:
        _write(path.with_suffix(".suspect"), f"{suspect}\n")
    return _write(path, "".join(f"{host}\n" for host in hosts))


def write_slurm_inventory(reports: Path) -> Path:
    return _write(reports / "allocation.slurm.yml", "plugin: gpufleet.preflight.slurm\n")


def _write(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text.encode(errors="replace"), 0o644)
    except OSError as error:
        raise PreflightError(f"preflight_report_dir: cannot write to {path.parent}: {error}.") from None
    return path


def advice(evidence: Evidence, outcome: Outcome, written: Path | None, command: str | None) -> Iterator[str]:
    yield from (f"Passed over: {trouble}" for trouble in evidence.unread[:MOST_SHOWN])
    reasons = evidence.reasons.found(evidence.placement.name_of)
    if not evidence.counts and not outcome.leads and not reasons:
        yield "These logs hold no NCCL or torch error that we know. They must be UTF-8 text, and include stderr."
        yield f"Blame: {outcome.blame}."
        return
    if evidence.counts:
        yield "The logs show:"
    yield from (f"  {meaning} ({counted(count, 'line')})" for meaning, count in evidence.counts.most_common())
    yield from _about_the_set_up(reasons)
    yield f"Blame: {outcome.blame}. {outcome.why}"
    if outcome.blame == PROGRAM:
        yield from _about_the_program(outcome)
    elif outcome.leads:
        yield from _about_the_leads(evidence, outcome, written)
    else:
        yield "They point to no host. Nothing in them tells the hosts apart, so none is ranked."
    if command and outcome.leads:
        yield "Only a test marks a host as bad. This tests the leads beside two other hosts, once they are all idle:"
    elif command:
        yield "This tests all of the job's hosts, once they are idle:"
    if command:
        yield f"  {command}"


def _about_the_program(outcome: Outcome) -> Iterator[str]:
    if outcome.traceback:
        yield f"Its first error, on {outcome.suspect}:" if outcome.suspect else "Its first error:"
        yield from (f"  {line}" for line in outcome.traceback.splitlines())
    yield "No host needs a test."


def _about_the_leads(evidence: Evidence, outcome: Outcome, written: Path | None) -> Iterator[str]:
    yield "Test first:"
    for number, lead in enumerate(outcome.leads[:MOST_SHOWN], 1):
        yield f"  {number}. {lead.host}"
        yield from (f"     {reason}" for reason in lead.reasons)
    if not all(lead.is_placed for lead in outcome.leads):
        yield "To name the host of each rank, give preflight_job, preflight_nodes or preflight_report that fit the job."
    elif evidence.placement.assumed:
        yield f"{evidence.placement.assumed} Set preflight_ranks_per_host if the job had another number."
    if written:
        yield f"All {counted(sum(lead.is_placed for lead in outcome.leads), 'lead')}: {written}"


def _about_the_set_up(reasons: Sequence[Reason]) -> Iterator[str]:
    if reasons:
        yield "Check the job's set-up. NCCL gives these reasons:"
    for reason in reasons:
        where = f"On {listing(reason.hosts, most=4)}: " if reason.hosts else ""
        yield f"  {where}{reason.text}"
        yield f"     {reason.remedy}"
