"""What the history keeps of one run, so that only one report is ever in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.records import Finding
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.spec import Kind
from ....module_utils._core.suite import SPECS
from .packed import ByPart, HostPart, shared
from .trends import RunFigures, figures_of

FAILED = ("bad", "unreachable")


@dataclass(frozen=True)
class PastRun:
    started: datetime
    page: str  # its path below the folder of runs
    passed: bool
    stopped: str | None
    verdicts: dict[str, str]
    faults: dict[str, set[str]]  # of the hosts that failed
    shared_faults: list[str]
    checks: set[str]  # of all those faults
    nics: ByPart  # 1 if it was sound and 0 if not, where the run could tell
    link_losses: ByPart
    figures: RunFigures


def essence(report: Report, page: str) -> PastRun:
    verdicts, faults = {}, {}
    shared_faults = [item for item in report.findings if item.severity == "fail" and not item.waived]
    checks = {item.check for item in shared_faults}
    nics: dict[HostPart, bool] = {}
    link_losses: dict[HostPart, int] = {}
    for name, host in report.hosts.items():
        verdicts[shared(name)] = shared(host.verdict)
        if host.verdict in FAILED:
            faults[shared(name)] = set(map(_in_short, _faults_of(host)))
            checks.update(item.check for item in _faults_of(host))
        nics.update(_soundness_of_nics(name, host))
        link_losses.update(_link_losses(name, host))
    return PastRun(
        started=datetime.fromisoformat(report.run.started),
        page=page,
        passed=report.passed,
        stopped=report.run.stopped,
        verdicts=verdicts,
        faults=faults,
        shared_faults=list(map(_in_short, shared_faults)),
        checks=checks,
        nics=ByPart(nics),
        link_losses=ByPart(link_losses),
        figures=figures_of(report),
    )


def _in_short(item: Finding) -> str:
    return f"{item.check} {item.component or ''}".strip()


def _faults_of(host: HostReport) -> list[Finding]:
    return [item for item in host.findings if item.severity == "fail" and CHECKS[item.check].verdict]


def _soundness_of_nics(name: str, host: HostReport) -> Iterator[tuple[HostPart, bool]]:
    failed = {item.component for item in _faults_of(host)}
    proven = host.verdict == "good" and any(SPECS[test].kind is Kind.RAIL for test in host.tests if test in SPECS)
    for rail in host.rails:
        if rail.name in failed or proven:
            yield (name, rail.name), rail.name not in failed


def _link_losses(name: str, host: HostReport) -> Iterator[tuple[HostPart, int]]:
    if host.record.facts:
        for port in host.record.facts["rdma"]:
            if port["counters"] and "link_downed" in port["counters"]:
                yield (name, port["device"]), port["counters"]["link_downed"]
