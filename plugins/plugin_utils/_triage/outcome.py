"""Triage as one function, for callers without Ansible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._core.report import Report
from .._controller.inputs.node_lists import NodeList
from .evidence import Evidence
from .leads import Lead, gather

HOST, PROGRAM, UNKNOWN = "host", "program", "unknown"
_OWN_FAULT_WEIGHT = 8


@dataclass(frozen=True)
class Outcome:
    blame: str
    why: str  # one sentence
    leads: tuple[Lead, ...]  # the likeliest first
    traceback: str | None = None  # the first of the failure
    signature: str | None = None  # equal for the same failure, whichever host or rank had it


def triage_job(
    logs: Sequence[Path],
    hosts: Sequence[str],
    dumps: Path | None = None,
    *,
    report: Report | None = None,
    ranks_per_host: int | None = None,
) -> Outcome:
    """`hosts` are in rank order. The report of their test names the host of each address."""
    dump_files = sorted(path for path in dumps.rglob("*") if path.is_file()) if dumps else []
    evidence = Evidence(report, NodeList(list(hosts)) if hosts else None)
    leads = tuple(gather([*logs, *dump_files], evidence, ranks_per_host))
    if leads and leads[0].weight >= _OWN_FAULT_WEIGHT:
        return Outcome(HOST, f"The logs point to {leads[0].host}.", leads)
    return Outcome(UNKNOWN, "The logs do not show whether a host or the program is at fault.", leads)
