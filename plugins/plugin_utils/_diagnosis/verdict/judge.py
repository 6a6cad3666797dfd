"""From all that a run recorded to a verdict for every host. Pure, so a stored run can be judged again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._core.checks import finding, verdict_of
from ....module_utils._core.facts import NotRun
from ....module_utils._core.records import Finding, Group, HostRecord, Json, Measurement, Startup
from ....module_utils._core.report import VERDICTS, Baseline, Criterion, References, Run, Thresholds
from ....module_utils._core.settings import RunSettings, Settings
from ....module_utils._core.soak import SOAK, Soak
from ....module_utils._core.text import natural
from ..cluster.arrangement import Arrangement
from ..cluster.layout import Inspections, Layout, lay_out
from ..inspection.waivers import excused, waivers_for_nobody
from ..search.planner import Investigation
from ..search.tuning import Tuning
from . import job_settings
from .alike import with_only_earned_faults
from .baseline import Comparison
from .cabling import with_switch_ports
from .coverage import Coverage
from .criteria import Criteria
from .gate import Gate, decide
from .remedies import by_causes_in_the_log, by_the_setups_cause
from .snapshot import Snapshot, take_snapshot
from .soak_findings import soak_findings, why_incomplete, with_times
from .spines import Spines
from .startup import startup_findings
from .thresholds import thresholds_of
from .traffic_findings import traffic_findings
from .tuning_result import tuning_findings, tuning_result


@dataclass(frozen=True)
class GroupResult:
    findings: list[Finding]
    tests: dict[str, list[str]]  # by host, those that covered it
    references: References
    thresholds: Thresholds
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and test, the reason
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)
    tuning: Json | None = None
    untraced: dict[str, list[NotRun]] = field(default_factory=dict)  # by host, what hop counts could not show


@dataclass(frozen=True)
class Judgement:
    layout: Layout
    groups: dict[str, GroupResult]  # those that were measured
    findings: list[Finding]
    verdicts: dict[str, str]
    baseline: Baseline | None
    gate: Gate
    criteria: tuple[Criterion, ...]


def judge(
    run: Run,
    hosts: Mapping[str, HostRecord],
    measurements: Sequence[Measurement],
    baseline: Snapshot | None = None,
    inspected: Inspections | None = None,
    arranged: Arrangement | None = None,
) -> Judgement:
    """`inspected` and `arranged` are what the plan has worked out from the same hosts. They only save time."""
    settings = run.settings_of(hosts)
    layout = lay_out(hosts, settings, arranged, inspected, groups_left_out=run.groups_left_out)
    findings = [by_the_setups_cause(item) for host in hosts.values() for item in host.problems]
    findings += _unfit_at_the_start(layout, hosts)
    dropped_out = {name for item in findings for name in item.hosts}
    findings += layout.findings
    if not run.groups_left_out:
        findings += waivers_for_nobody(settings)

    by_group = defaultdict(list)
    for item in measurements:
        by_group[item.group].append(item)
    groups = {}
    for name, group in layout.groups.items():
        own = settings[group.members[0].name] if group.members else None
        if own and own.chosen_tests:
            present = {member.name for member in group.members} - dropped_out
            is_final = bool(run.rejudged_from) and not run.stopped
            soak = run.soaks.get(name)
            tested = soak["tested_hosts"] if soak else present
            groups[name] = judge_group(group, own, tested, by_group[name], _because(run), is_final=is_final)
            if own.soak:
                _add_the_soak(groups[name], group, own, soak, present, _because(run))
            _add_the_spines(groups[name], Spines(group, hosts), settings)
            findings += groups[name].findings
            findings += _job_warnings(own, group, hosts, settings)
    findings = by_causes_in_the_log(findings)
    findings += _unfinished_inspections(run, hosts, groups, named=verdicts_from(findings))

    criteria = Criteria(run, hosts, settings, layout, measurements, verdicts_from(findings))
    findings = with_only_earned_faults([*findings, *criteria.findings()], layout, hosts, settings)
    findings = with_switch_ports(with_times(findings, run.soaks), layout.rails)

    compared = None
    if baseline:
        now = take_snapshot(run, hosts, layout.group_of, layout.rails, measurements)
        comparison = Comparison(baseline, now, run.shared)
        findings += _slowed_since(comparison, layout, verdicts_from(findings), settings)
        compared = comparison.about()

    named = verdicts_from(findings)
    verdicts = {name: named.get(name, "good") for name in sorted(hosts, key=natural)}
    gate = decide(verdicts, findings, layout.groups.values(), run.shared.min_good)
    return Judgement(layout, groups, findings, verdicts, compared, gate, criteria.results())


def verdicts_from(findings: Sequence[Finding]) -> dict[str, str]:
    """The worst that any finding gives, for the hosts that are not good."""
    verdicts: dict[str, str] = {}
    for item in findings:
        verdict = verdict_of(item)
        if verdict:
            for host in item.hosts:
                verdicts[host] = min(verdict, verdicts.get(host, "good"), key=VERDICTS.index)
    return verdicts


def judge_group(
    group: Group,
    settings: RunSettings,
    present: Collection[str],
    measurements: Sequence[Measurement],
    because: str = ".",
    *,
    is_final: bool = False,
) -> GroupResult:
    """With `is_final`, it does not matter that the planner would like more trials under other thresholds."""
    own = [item for item in measurements if item.environment is None]
    unmeasured = _without_any_trial(present, own) if is_final else set()
    investigation = Investigation(group, settings).update(set(present) - unmeasured, own)
    findings = traffic_findings(investigation, own)
    findings += (finding("run.incomplete", host, f"It has no result{because}") for host in unmeasured)

    named, coverage = verdicts_from(findings), Coverage(investigation, settings, own)
    is_unfinished = not is_final and bool(investigation.next_round())
    result = GroupResult(findings, coverage.tests, investigation.references(), thresholds_of(investigation))
    for host in investigation.hosts:
        if host in named:
            continue
        if not_applicable := coverage.not_applicable(host):
            result.not_applicable[host] = not_applicable
        if not_run := coverage.not_run(host):
            result.not_run[host] = not_run
        gap = f"Its tests did not finish{because}" if is_unfinished else coverage.gap(host, because)
        if gap:
            findings.append(finding("run.incomplete", host, gap))
    if not settings.tune:
        return result
    tuning = Tuning(group, settings, measurements, _tuned_on(measurements) or investigation.survivors)
    findings += tuning_findings(tuning, group.name, because)
    return replace(result, tuning=tuning_result(tuning, group))


def _add_the_soak(
    result: GroupResult, group: Group, settings: RunSettings, soak: Soak | None, present: set[str], because: str
) -> None:
    if soak and settings.rail_test:
        result.findings.extend(soak_findings(group, settings, soak, result.references[settings.rail_test.name]))
        for host in soak["hosts"]:
            result.tests[host].append(SOAK)
    gap = why_incomplete(soak, because, alone=group.alone)
    for host in present - verdicts_from(result.findings).keys() if gap else ():
        result.findings.append(finding("run.incomplete", host, gap or ""))


def _add_the_spines(result: GroupResult, spines: Spines, settings: Mapping[str, Settings]) -> None:
    for item in spines.findings():
        result.findings.extend(excused(item, settings))
    result.untraced.update(spines.not_run())


def _tuned_on(measurements: Sequence[Measurement]) -> list[str]:
    variants = [item for item in measurements if item.environment is not None]
    return sorted({host for item in variants if item.round == variants[-1].round for host in item.hosts}, key=natural)


def _without_any_trial(hosts: Collection[str], measurements: Sequence[Measurement]) -> set[str]:
    return set(hosts) - {host for item in measurements for host in item.hosts}


def _because(run: Run) -> str:
    """The end of a sentence that says that something is missing."""
    if run.stopped:
        return f": {run.stopped}."
    if run.rejudged_from:
        return ": it was left out when the run was measured."
    return "."


def _unfit_at_the_start(layout: Layout, hosts: Mapping[str, HostRecord]) -> Iterator[Finding]:
    by_group: dict[str, dict[str, Startup]] = defaultdict(dict)
    for name, host in hosts.items():
        if host.startup:
            by_group[layout.group_of[name]][name] = host.startup
    for startups in by_group.values():
        for item in startup_findings(startups):
            if not hosts[item.hosts[0]].problems:
                yield item


def _job_warnings(
    shared: RunSettings, group: Group, hosts: Mapping[str, HostRecord], settings: Mapping[str, Settings]
) -> Iterator[Finding]:
    members = {member.name: settings[member.name] for member in group.members}
    for item in job_settings.warnings(shared, group, hosts):
        yield from excused(item, members)


def _unfinished_inspections(
    run: Run, hosts: Mapping[str, HostRecord], groups: Mapping[str, GroupResult], named: Collection[str]
) -> Iterator[Finding]:
    measured = {name for result in groups.values() for name in result.tests}
    for name, host in hosts.items():
        if name in named:
            continue
        if not host.facts or not host.profile:
            yield finding("run.incomplete", name, f"It was not fully inspected{_because(run)}")
        elif run.stopped and name in measured and not host.after:
            yield finding("run.incomplete", name, f"Its logs and counters were not read{_because(run)}")


def _slowed_since(
    comparison: Comparison, layout: Layout, verdicts: Mapping[str, str], settings: Mapping[str, Settings]
) -> Iterator[Finding]:
    unproven = {name for name, verdict in verdicts.items() if verdict != "bad"}
    for item in comparison.findings(layout.rails, unproven):
        yield from excused(item, settings)
