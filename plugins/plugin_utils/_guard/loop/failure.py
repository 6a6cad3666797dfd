"""Triage of a failed attempt, written into its record."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ....module_utils._core.report import Report
from ..._triage.outcome import PROGRAM, Outcome, triage_job
from ..attempt_files import AttemptFiles
from ..record import FAILED, Attempt
from ..rules.ending import Ending, HostState, what_happened

_MOST_LEADS = 3


def triage(attempt: Attempt, files: AttemptFiles, report: Report | None) -> Outcome:
    logs = [path for path in (*map(files.log, attempt.hosts), files.ras_report, files.srun_log) if path.exists()]
    attempt.logs = list(map(str, logs))
    attempt.dumps = str(files.dumps) if files.dumps.exists() else None
    return triage_job(logs, attempt.hosts, files.dumps, report=report, ranks_per_host=attempt.ranks_per_host)


def note_outcome(
    attempt: Attempt, outcome: Outcome, ending: Ending, states: Mapping[str, HostState], masked: Callable[[str], str]
) -> None:
    attempt.blame = outcome.blame
    attempt.suspect = outcome.suspect if outcome.suspect in attempt.hosts else None
    attempt.signature = outcome.signature and masked(outcome.signature)
    attempt.traceback = outcome.traceback and masked(outcome.traceback)
    attempt.evidence = [masked(f"Triage: {outcome.why}")]
    for lead in outcome.leads[:_MOST_LEADS]:
        attempt.evidence += [masked(f"{lead.host}: {reason}") for reason in lead.reasons]
    if ending.how != FAILED or outcome.blame == PROGRAM or outcome.may_be_any_host:
        return
    # A command may also die without a word. Then its exit is all that is known.
    first = states[ending.hosts[0]]
    if first.code is not None and not outcome.signature and not outcome.leads:
        attempt.signature = what_happened(first)
    if not attempt.suspect and len(ending.hosts) == 1 and len(attempt.hosts) > 1:
        attempt.suspect = ending.hosts[0]
