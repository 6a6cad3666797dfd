"""The runs in a reports folder: finding them, and pruning the old ones."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report
from .stored import load_report

_RUN_FOLDER = re.compile(r"preflight-[0-9]+N-([0-9]{8}-[0-9]{6})(?:-([0-9]+))?")
_OUR_FILES = (
    *("report.html", "report.md", "report.pdf", "junit.xml", "metrics.prom", "measurements.csv", "tuned.yml"),
    *("good_hosts.txt", "bad_hosts.txt", "selected_hosts.txt", "nodelist.txt", "exclude.txt", "hostfile"),
    *("evidence/*.txt", "plots/*.png", "report.json"),
)
_HEAD_BYTES = 1024 * 1024
STILL_GOING = "is still going"
_LONGEST_SILENCE_S = 24 * 3600  # after which a run that says so is taken to have been killed


def run_folders(reports: Path, depth: str = "**") -> list[Path]:
    """The newest first. Copies, such as those that were judged again or anonymized, have other names."""
    found = []
    for path in reports.glob(f"{depth}/report.json"):
        named = _RUN_FOLDER.fullmatch(path.parent.name)
        if named and not path.parent.is_symlink():
            found.append((named[1], int(named[2] or 1), path.parent))
    return [folder for *__, folder in sorted(found, reverse=True)]


def readable_runs(reports: Path, depth: str = "**") -> Iterator[Report]:
    """The newest first, one at a time."""
    for folder in run_folders(reports, depth):
        try:
            report = load_report(folder)
        except PreflightError:
            continue
        yield report


def prune(reports: Path, keep: int, *, spared: set[Path]) -> None:
    """An acceptance stays, and so does any file that we did not write, with its folder."""
    for folder in run_folders(reports, "*")[keep:]:
        with suppress(OSError, ValueError, LookupError):
            if folder.resolve() not in spared and _may_go(folder):
                _remove_our_files(folder)


def _may_go(folder: Path) -> bool:
    with (folder / "report.json").open() as stream:
        head = stream.read(_HEAD_BYTES)
    run = json.JSONDecoder().raw_decode(head.partition('\n "run": ')[2])[0]
    age_s = time.time() - (folder / "report.json").stat().st_mtime
    is_going = STILL_GOING in (run["stopped"] or "") and age_s < _LONGEST_SILENCE_S
    return run["id"].startswith(folder.name) and not run["settings"].get("accept") and not is_going


def _remove_our_files(folder: Path) -> None:
    for pattern in _OUR_FILES:
        for path in folder.glob(pattern):
            if not path.parent.is_symlink():
                path.unlink()
    for emptied in (folder / "evidence", folder / "plots", folder):
        with suppress(OSError):
            emptied.rmdir()
