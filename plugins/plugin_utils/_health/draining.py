"""Drain a bad node from the node itself, and keep its evidence."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report
from .._report.storage.folder import new_run_folder, write_report
from .._report.storage.runs import prune
from .._schedulers.policy import Plan, Scheduler, held_after, plan_drain

_RUNS_KEPT = 10  # of each node


class Drained(NamedTuple):
    is_new: bool
    sentence: str


def drain(report: Report, node: str, scheduler: Scheduler, most_share: float) -> Drained:
    """A node that is already out keeps its reason, whoever gave it."""
    plan = plan_drain(report, scheduler, most_share=most_share)
    marks = {name: mark for name, mark in plan.marks.items() if mark}
    if not marks:
        return Drained(False, f"{node} is left as it is: {plan.left[node]}.")
    plan.apply(scheduler)
    # Slurm starts its health check on all nodes at once. Where all fail alike, each has counted before any was drained.
    nodes = scheduler.standings()
    if held_after(Plan(), nodes) > most_share * len(nodes):
        Plan(dict.fromkeys(marks)).apply(scheduler)
        raise PreflightError(
            f"Nothing was drained: other nodes failed at the same time, and preflight_drain_share is {most_share:g}. "
            "Look for a common cause."
        )
    return Drained(True, f"{node} is drained.")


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
