"""The report of a run, from which every output is made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ....module_utils._core.checks import CHECKS, finding, verdict_of
from ....module_utils._core.records import Finding, HostRecord, Measurement, Rail
from ....module_utils._core.report import HostReport, Report, Run
from ....module_utils._core.settings import Settings, whole_settings
from ....module_utils._core.soak import SOAK
from ..._diagnosis.cluster.arrangement import Arrangement
from ..._diagnosis.cluster.layout import Inspections
from ..._diagnosis.verdict.job_settings import communicator_in_effect
from ..._diagnosis.verdict.judge import Judgement, judge
from ..._diagnosis.verdict.remedies import with_testing_again
from ..._diagnosis.verdict.snapshot import Snapshot
from .masking import Mask

_WORST_FIRST = ("fail", "warn", "info")


def build_report(
    run: Run,
    hosts: Mapping[str, HostRecord],
    measurements: Sequence[Measurement],
    baseline: Snapshot | None = None,
    inspected: Inspections | None = None,
    arranged: Arrangement | None = None,
) -> Report:
    judged, mask = judge(run, hosts, measurements, baseline, inspected, arranged), Mask(run, hosts.values())
    findings = [mask.record(item) for item in judged.findings]
    findings.sort(key=lambda item: _WORST_FIRST.index(item.severity))
    own = _by_host(findings, judged)
    return Report(
        passed=judged.gate.passed,
        run=mask.run(run),
        selected_hosts=judged.gate.selected,
        findings=[item for item in findings if CHECKS[item.check].shared],
        baseline=judged.baseline and mask.baseline(judged.baseline),
        references={name: result.references for name, result in judged.groups.items()},
        hosts={name: _host(name, mask.host(hosts[name]), own[name], judged, run) for name in judged.verdicts},
        measurements=[mask.record(item) if item.error or item.output else item for item in measurements],
        tuning={name: mask.json(result.tuning) for name, result in judged.groups.items() if result.tuning},
        criteria=judged.criteria,
        thresholds={name: result.thresholds for name, result in judged.groups.items()},
    )


def _by_host(findings: Sequence[Finding], judged: Judgement) -> dict[str, list[Finding]]:
    own = defaultdict(list)
    for item in findings:
        for host in item.hosts:
            if not CHECKS[item.check].shared:
                own[host].append(item)
            elif verdict_of(item):
                own[host].append(_implicated(host, item, judged))
    return own


def _implicated(host: str, item: Finding, judged: Judgement) -> Finding:
    names = {rail.label: rail.name for rail in judged.layout.rails.get(host, ())}
    component = names.get(item.component or "", item.component)
    return finding("host.implicated", host, f"It is named by {item.check} on {item.component}.", component)


def _host(name: str, record: HostRecord, findings: list[Finding], judged: Judgement, run: Run) -> HostReport:
    group = judged.layout.group_of[name]
    result = judged.groups.get(group)
    settings, tests = whole_settings(run.settings, record.settings), result.tests.get(name, []) if result else []
    not_run = result.not_run.get(name, {}) if result else {}
    if judged.verdicts[name] != "good":
        sat_out = _sat_out(settings, tests, judged.layout.rails.get(name, []))
        not_run = {**dict.fromkeys(sat_out, _why_left_out(judged.verdicts[name], run)), **not_run}
        findings = [with_testing_again(item) for item in findings] if sat_out else findings
    return HostReport(
        verdict=judged.verdicts[name],
        group=group or None,
        findings=findings,
        tests=tests,
        not_applicable=result.not_applicable.get(name, {}) if result else {},
        tests_not_run=not_run,
        rails=judged.layout.rails.get(name, []),
        communicator=communicator_in_effect(settings, record),
        record=record,
        untraced=result.untraced.get(name, ()) if result else (),
    )


def _why_left_out(verdict: str, run: Run) -> str:
    if verdict == "unreachable":
        return "the host did not answer"
    if verdict != "untested":
        return "an earlier check or test had failed, so the host was left out"
    if run.stopped:
        return "the run ended early"
    return "the host could not be tested, as its finding explains"


def _sat_out(settings: Settings, ran: Sequence[str], rails: Sequence[Rail]) -> list[str]:
    has_rdma = any(rail.device for rail in rails)
    due = [spec.name for spec in settings.specs if has_rdma or not spec.by_perftest]
    return [test for test in (*due, *([SOAK] if settings.soak else [])) if test not in ran]
