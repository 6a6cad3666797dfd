"""Write the anonymized copy of a stored run: its folder, the archive to send, and the key to keep."""

from __future__ import annotations

import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json, without_collecting
from ....module_utils._core.report import Report
from ....module_utils._node.files import atomic_file, write_atomically
from ..formats.evidence_files import file_name
from ..storage.folder import new_folder, write_report
from ..storage.stored import checked_report, load_json, reading, report_path
from .rewrite import anonymized


@dataclass(frozen=True)
class Package:
    """What was written, and what its sender should know."""

    folder: Path
    archive: Path
    key: Path
    left_out: list[str]  # what the original's folder has, and the copy has not
    ambiguous: list[str]

    def summary(self) -> list[str]:
        lines = [f"Send {self.archive}", f"Read it first, in {self.folder}", f"Keep the key to yourself: {self.key}"]
        if self.left_out:
            lines.append(f"Left out, because they could not be made anew: {', '.join(self.left_out)}")
        if self.ambiguous:
            names = ", ".join(self.ambiguous)
            lines.append(f"These names are also numbers or words of the report, and may remain in quoted text: {names}")
        return lines


@without_collecting()
def write_package(stored: Path, reports: Path | None = None) -> Package:
    """Nothing is copied: every file is made from the anonymized report. Unless given, `reports` is the run's own."""
    path = report_path(stored)
    with reading(path):
        whole = load_json(path)
        checked_report(path, whole)
        copy = anonymized(whole)
        name = f"{file_name(copy.report['run']['id'])}-anonymized"
    in_run_folder = path.parent.name.startswith("preflight-") or path.with_name("report.html").exists()
    beside = path.parent.parent if in_run_folder else path.parent
    folder = new_folder((reports or beside).expanduser().absolute() / "anonymized", name)
    archive, key = Path(f"{folder}.tar.gz"), Path(f"{folder}.key.json")
    try:
        with reading(path):
            _write_folder(folder, copy.report)
        write_atomically(key, json.dumps(copy.key, indent=1).encode() + b"\n", 0o600)
        _write_archive(archive, folder)
        left_out = _left_out(path, folder) if in_run_folder else []
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise PreflightError(f"cannot write {archive}: {error}.") from None
    except PreflightError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Package(folder, archive, key, left_out, copy.ambiguous)


def _write_folder(folder: Path, report: Json) -> None:
    written = Report.load(report)
    write_report(folder, written, written.run.shared.exports)
    if written.output_errors != report["output_errors"]:  # a new error may name a path of this machine
        write_atomically(folder / "report.json", json.dumps(report).encode(), 0o644)


def _write_archive(archive: Path, folder: Path) -> None:
    with atomic_file(archive, 0o644) as stream, tarfile.open(archive.name, "w:gz", stream, compresslevel=6) as tar:
        tar.add(folder, folder.name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _left_out(report: Path, folder: Path) -> list[str]:
    others = (path.name for path in report.parent.iterdir() if path != report)
    return sorted(name for name in others if not (folder / name).exists())
