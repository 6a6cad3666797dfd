"""Keep a run's report on another disk when its own folder cannot take it."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.report import Report
from .folder import write_report

TEMPORARY_PLACES = ("/var/tmp", "/tmp", "/dev/shm")  # those that keep a file longest come first


def write_or_keep(folder: Path, report: Report, exports: Collection[str]) -> Report:
    """Returns the report, with `unwritten` and `kept_in` where they apply."""
    earlier_errors, unwritten = list(report.output_errors), None
    try:
        if write_report(folder, report, exports):
            return report
    except PreflightError as error:
        unwritten = str(error)
    kept = _write_elsewhere(folder.name, replace(report, output_errors=earlier_errors), exports)
    return replace(report, unwritten=unwritten, kept_in=str(kept) if kept else None)


def _write_elsewhere(name: str, report: Report, exports: Collection[str]) -> Path | None:
    """In the first place that has room for all of it, or else in the first that has room for `report.json`."""
    best = None
    for place in (os.path.expanduser("~"), *TEMPORARY_PLACES):
        try:
            folder = Path(tempfile.mkdtemp(prefix=f"{name}-kept-", dir=place))
        except OSError:
            continue
        with suppress(PreflightError):
            copy = replace(report, output_errors=list(report.output_errors), failed_exports=[])
            if write_report(folder, copy, exports):
                if best:
                    shutil.rmtree(best, ignore_errors=True)
                return folder
        if best is None and (folder / "report.json").exists():
            best = folder
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return best


def where_written(report: Report, folder: Path) -> Path:
    return Path(report.kept_in or folder)


def how_to_put_back(kept: Path, folder: Path) -> list[str]:
    """The command is a plain copy, because a direct launch has no Ansible, and the run must keep its folder and id."""
    source, target = shlex.quote(str(kept)), shlex.quote(str(folder))
    return [
        f"The measurements are kept in {kept} on {socket.gethostname()}.",
        "When the report folder has room again, run this there to complete the report:",
        f"  mkdir -p {target} && cp -R {source}/* {target}/ && rm -r {source}",
    ]
