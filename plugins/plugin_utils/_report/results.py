"""What a run leaves for the rest of the caller's playbook."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._core.records import Json
from ...module_utils._core.report import Report
from .content.problems import verdict_line
from .storage.other_disks import where_written


def result_of(report: Report, name: str, folder: Path) -> Json:
    host = report.hosts[name]
    return {
        "verdict": host.verdict,
        "findings": [{key: value for key, value in vars(item).items() if key != "hosts"} for item in host.findings],
        "env_file": host.record.profile.env_file if host.record.profile else None,
        "report": str(where_written(report, folder) / "report.json"),
        "passed": report.lets_jobs_start,  # a run can fail with every host good
    }


def summary_of(report: Report, folder: Path) -> Json:
    return {
        "passed": report.lets_jobs_start,
        "line": verdict_line(report),
        "counts": report.counts,
        "not_good": {name: host.verdict for name, host in report.hosts.items() if host.verdict != "good"},
        "report": str(where_written(report, folder) / "report.json"),
    }
