"""The runs in a reports folder: finding them, and pruning the old ones."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.report import Report, Run
from .folder import remove_report
from .stored import load_report

_RUN_FOLDER = re.compile(r"preflight-[0-9]+N-([0-9]{8}-[0-9]{6})(?:-([0-9]+))?")
_ANONYMIZED_FOLDER = re.compile(r".*-anonymized(?:-[0-9]+)?")
_LONGEST_SILENCE_S = 24 * 3600  # after which a run with an interim report is taken to have been killed


def run_folders(reports: Path, depth: str = "**") -> list[Path]:
    """The newest first. Copies, such as those that were judged again or anonymized, have other names."""
    found = []
    for path in reports.glob(f"{depth}/report.json"):
        named = _RUN_FOLDER.fullmatch(path.parent.name)
        if named and not path.parent.is_symlink():
            found.append((named[1], int(named[2] or 1), path.parent))
    return [folder for *__, folder in sorted(found, reverse=True)]


def is_a_copy(run: Run, folder: Path) -> bool:
    """An anonymized copy of release 0.2.0 is known only by the name of its folder."""
    return bool(run.rejudged_from or run.anonymized or _ANONYMIZED_FOLDER.fullmatch(folder.name))


def reached_nobody(report: Report) -> bool:
    """Such a run shows a wrong inventory, key or network on the controller's side, and says nothing of any host."""
    return not any(host.record.facts for host in report.hosts.values())


def prune(reports: Path, keep: int, *, spared: set[Path]) -> None:
    """An acceptance stays, and so does a report that cannot be read, and any file that we did not write."""
    for folder in run_folders(reports, "*")[keep:]:
        with suppress(OSError, PreflightError):
            if folder.resolve() not in spared and _may_go(folder):
                remove_report(folder)


def _may_go(folder: Path) -> bool:
    run = load_report(folder).run
    age_s = time.time() - (folder / "report.json").stat().st_mtime
    is_going = run.interim and age_s < _LONGEST_SILENCE_S
    return run.id.startswith(folder.name) and not run.shared.accept and not is_going
