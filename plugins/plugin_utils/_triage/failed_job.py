"""What is known of a failed job before its logs are read: its files, its hosts, and the run that tested them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report
from ...module_utils._core.text import listing
from .._controller.inputs.node_lists import NodeList
from .._report.storage.stored import load_report, report_path
from .._schedulers.slurm.commands import nodes_of_any_job
from .gated_jobs import GatedJob, find_gated_job, job_of


@dataclass
class FailedJob:
    files: list[Path]
    nodes: NodeList | None  # in rank order
    run: Path | None
    is_of_slurm: bool
    report: Report | None = None
    notes: list[str] = field(default_factory=list)


def find_job(
    reports: Path, logs: Sequence[Path], job: str | None, nodes: NodeList | None, run: Path | None
) -> FailedJob:
    """What the user gives goes first, then the job's own records, and then Slurm's, which count the spares too."""
    number = job or job_of(logs)
    found = FailedJob(list(logs), nodes, report_path(run).parent if run else None, is_of_slurm=bool(number))
    if number and (gated := find_gated_job(reports, number)):
        _take_over(found, gated, number)
    if not found.files:
        raise PreflightError("Name the job's log files, as in -e preflight_logs=slurm-4711.out.")
    if found.run:
        found.report = load_report(run or found.run)
    selected = found.report.selected_hosts if found.report else None
    if not found.nodes and job:
        found.nodes = _hosts_of(job, selected)
    elif not found.nodes and selected and not run:
        found.nodes = NodeList(selected)
    if found.run and found.nodes and not run:
        found.notes.append(f"Job {number} ran on {listing(found.nodes.hosts)}, after the run {found.run}.")
    return found


def latest_run_of(hosts: Sequence[str], reports: Path) -> tuple[Path, Report] | tuple[None, None]:
    """For a job without a gate: the latest run, if it has tested all of these hosts."""
    run = report_path(reports / "latest").parent
    with suppress(PreflightError):
        report = load_report(reports / "latest")
        if all(name in report.hosts and report.hosts[name].tests for name in hosts):
            return run, report
    return None, None


def _take_over(found: FailedJob, gated: GatedJob, number: str) -> None:
    found.run = found.run or gated.run
    found.nodes = found.nodes or gated.nodes
    if not gated.files:
        return
    if gated.attempts > 1:
        # The job's own output holds all attempts, and a rank's host differs between them.
        found.files = [path for path in found.files if number not in path.name]
        found.notes.append(f"Job {number} had {gated.attempts} attempts. This is attempt {gated.attempt}.")
    if gated.cause:
        found.notes.append(f"The guard saw: {gated.cause}")
    found.files = list(dict.fromkeys([*found.files, *(path.resolve() for path in gated.files)]))


def _hosts_of(job: str, selected: Sequence[str] | None) -> NodeList:
    try:
        allocated = nodes_of_any_job(job)
    except PreflightError:
        if not selected:
            raise
        return NodeList(list(selected))
    if selected and set(selected) <= set(allocated):
        return NodeList([name for name in allocated if name in selected])  # srun keeps this order
    return NodeList(allocated)
