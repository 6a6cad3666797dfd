"""Drain a bad node from the node itself, and keep its evidence."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report
from .._report.storage.folder import new_run_folder, write_report
from .._report.storage.runs import prune
from .._schedulers.policy import Scheduler, plan_drain
from .._schedulers.undoing import undo_if_too_many, undo_unconfirmed

_RUNS_KEPT = 10  # of each node


class Drained(NamedTuple):
    is_new: bool
    sentence: str


def drain(report: Report, node: str, scheduler: Scheduler, most_share: float, timeout_s: float) -> Drained:
    """A node that is already out keeps its reason, whoever gave it.

    A third of the time is for the plan, a third for the drain, and the rest is kept for undoing it.
    """
    with _time_limit(timeout_s / 3):
        plan = plan_drain(report, scheduler, most_share=most_share)
    if not plan.marks:
        return Drained(False, f"{node} is left as it is: {plan.left[node]}.")
    try:
        with _time_limit(timeout_s / 3):
            plan.apply(scheduler)
            nodes = scheduler.standings()
    except PreflightError as error:
        undo_unconfirmed(plan, scheduler, error)
    # Slurm starts its health check on all nodes at once. Where all fail alike, each has counted before any was drained.
    undo_if_too_many(plan, scheduler, nodes, most_share)
    return Drained(True, f"{node} is drained.")


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """The error also ends the command that is being waited for, so that it cannot act later."""

    def give_up(*__: object) -> NoReturn:
        raise PreflightError(f"Slurm did not answer within {seconds:.1f} s.")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))  # 0 would mean no limit
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def keep_evidence(report: Report, node: str, reports: Path) -> str:
    """As a run of one host, where `recheck` and `status` look. The cluster's `latest` stays as it is.

    The baseline's hosts are left out, because they were not seen now.
    """
    own_runs = reports / "health" / node
    folder = new_run_folder(own_runs, 1, datetime.fromisoformat(report.run.started))
    alone = replace(report, run=replace(report.run, id=folder.name), hosts={node: report.hosts[node]})
    write_report(folder, alone)
    prune(own_runs, _RUNS_KEPT, spared=set())
    return f"Its evidence is in {folder}."
