"""Find the run that tested a job's hosts, and the hosts that it chose."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._core.text import natural
from .._controller.inputs.node_lists import NodeList
from .._report.storage.runs import run_folders
from .._report.storage.stored import reading

_SLURMS_OUTPUT = re.compile(r"slurm-([0-9]+)\.(?:out|err)(?:\.gz)?")


@dataclass(frozen=True)
class GatedJob:
    run: Path | None
    nodes: NodeList | None = None  # None where they are the run's selected hosts
    attempt: int = 1  # the last that failed
    attempts: int = 1
    files: tuple[Path, ...] = ()  # what the guard kept of that attempt
    cause: str | None = None  # as the guard saw it, which knows of lost hosts and stalls without any log


def job_of(logs: Sequence[Path]) -> str | None:
    """Slurm names a job's output after the job."""
    jobs = {named[1] for path in logs if (named := _SLURMS_OUTPUT.fullmatch(path.name))}
    return jobs.pop() if len(jobs) == 1 else None


def find_gated_job(reports: Path, job: str) -> GatedJob | None:
    """A job that was requeued has a folder for each start. The last counts."""
    folders = [reports / f"job-{job}", *reports.glob(f"job-{glob.escape(job)}-*")]
    for folder in sorted(folders, key=lambda path: natural(path.name), reverse=True):
        if guarded := _guarded(folder):
            return guarded
        if runs := run_folders(folder, "*"):
            return GatedJob(runs[0])
    return None


def _guarded(folder: Path) -> GatedJob | None:
    path = folder / "guard.json"
    if not path.is_file():
        return None
    with reading(path):
        attempts = json.loads(path.read_bytes())["attempts"]
        if not attempts:
            return None
        failed = [attempt for attempt in attempts if attempt.get("blame")]
        attempt = (failed or attempts)[-1]
        run = folder.parent / (attempt["run"] or "")
        kept = (folder / f"attempt-{attempt['number']}").rglob("*")
        return GatedJob(
            run if (run / "report.json").is_file() else None,  # old runs are pruned
            NodeList(list(attempt["hosts"]), attempt.get("ranks_per_host")),
            attempt["number"],
            len(attempts),
            tuple(sorted(path for path in kept if path.is_file())),
            attempt.get("cause"),
        )
