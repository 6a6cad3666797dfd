"""A run's folder on the controller."""

from __future__ import annotations

import itertools
import json
from datetime import datetime
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._node.files import write_atomically
from .markdown import markdown


def new_run_folder(reports: Path, hosts: int, started: datetime) -> Path:
    name = f"preflight-{hosts}N-{started:%Y%m%d-%H%M%S}"
    try:
        reports.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = reports / (name if number == 1 else f"{name}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
        link = folder / ".latest"
        link.symlink_to(folder.name)
        link.replace(reports / "latest")
    except OSError as error:
        raise PreflightError(f"preflight_report_dir: cannot write to {reports}: {error}.") from None
    return folder


def write_report(folder: Path, report: Json) -> None:
    def write(name: str, content: str) -> None:
        write_atomically(folder / name, content.encode(errors="replace"), 0o644)

    write("report.json", json.dumps(report, indent=1) + "\n")
    lists = {
        "good_hosts.txt": [name for name, host in report["hosts"].items() if host["verdict"] == "good"],
        "bad_hosts.txt": [name for name, host in report["hosts"].items() if host["verdict"] != "good"],
        "selected_hosts.txt": report["selected_hosts"],
    }
    for name, hosts in lists.items():
        if hosts is not None:
            write(name, "".join(f"{host}\n" for host in hosts))
    write("report.md", markdown(report))
