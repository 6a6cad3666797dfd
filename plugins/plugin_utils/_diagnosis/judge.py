"""From all that a run recorded to a verdict for every host. Pure, so a stored run can be judged again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._core.checks import finding, verdict_of
from ...module_utils._core.records import Finding, Group, HostRecord, Json, Measurement
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import CROSS_HOST_TESTS, DEVICE_TESTS
from ...module_utils._core.text import listing, natural
from . import job_settings
from .baseline import Comparison
from .gate import on_fewest_switches
from .inspection.waivers import excused
from .layout import Layout, lay_out
from .planner import NO_RDMA, NO_RDMA_WRITE, Investigation, why_no_perftest
from .remedies import by_causes_in_the_log
from .snapshot import Snapshot, take_snapshot
from .traffic_findings import traffic_findings

VERDICTS = ("bad", "unreachable", "suspect", "untested", "good")  # the first that applies


@dataclass(frozen=True)
class GroupResult:
    findings: list[Finding]
    tests: dict[str, list[str]]  # by host, those that covered it
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and test, the reason
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)
    references: Json = field(default_factory=dict)


@dataclass
class Judgement:
    layout: Layout
    findings: list[Finding]
    verdicts: dict[str, str] = field(default_factory=dict)
    tests: dict[str, list[str]] = field(default_factory=dict)
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)
    references: dict[str, Json] = field(default_factory=dict)  # by group
    baseline: Json | None = None
    selected: list[str] = field(default_factory=list)
    passed: bool = False


def judge(
    run: Json, hosts: Mapping[str, HostRecord], measurements: Sequence[Measurement], baseline: Snapshot | None = None
) -> Judgement:
    """`run` has the run-wide `settings`, `stopped` if it ended early, and `rejudged_from` if it is a stored one."""
    settings, stopped, again = Settings(**run["settings"]), run["stopped"], bool(run.get("rejudged_from"))
    layout = lay_out(hosts)
    result = Judgement(layout, [*(item for host in hosts.values() for item in host.problems), *layout.findings])
    by_group = defaultdict(list)
    for item in measurements:
        by_group[item.group].append(item)
    because = f": {stopped}." if stopped else ": it was left out when the run was measured." if again else "."
    for group in layout.groups.values():
        if group.members and settings.chosen_tests:
            present = {member.name for member in group.members if not hosts[member.name].problems}
            judged = judge_group(group, settings, present, by_group[group.name], because, ended=again and not stopped)
            result.references[group.name] = judged.references
            own = {member.name: Settings(**hosts[member.name].settings) for member in group.members}
            warnings = (kept for item in job_settings.warnings(settings, group, hosts) for kept in excused(item, own))
            result.findings += [*judged.findings, *warnings]
            result.not_run.update(judged.not_run)
            result.tests.update(judged.tests)
            result.not_applicable.update(judged.not_applicable)
    result.findings = by_causes_in_the_log(result.findings)
    named = verdicts_from(result.findings)
    for name, host in hosts.items():
        if name not in named and not (host.facts and host.profile):
            result.findings.append(finding("run.incomplete", name, f"It was not fully inspected{because}"))
        elif name not in named and stopped and name in result.tests and not host.after:
            result.findings.append(finding("run.incomplete", name, f"Its logs and counters were not read{because}"))
    if baseline:
        now = take_snapshot(run, hosts, layout.group_of, layout.rails, [vars(item) for item in measurements])
        _compare(result, Comparison(baseline, now, settings), hosts)
    named = verdicts_from(result.findings)
    result.verdicts = {name: named.get(name, "good") for name in sorted(hosts, key=natural)}
    _decide(result, settings.min_good, {name: host.settings.get("switch") for name, host in hosts.items()})
    return result


def _compare(result: Judgement, comparison: Comparison, hosts: Mapping[str, HostRecord]) -> None:
    unproven = {name for name, verdict in verdicts_from(result.findings).items() if verdict != "bad"}
    settings = {name: Settings(**host.settings) for name, host in hosts.items()}
    result.baseline = comparison.about()
    for item in comparison.findings(result.layout.rails, unproven):
        result.findings += excused(item, settings)


def verdicts_from(findings: Sequence[Finding]) -> dict[str, str]:
    """For the hosts that are not good."""
    verdicts: dict[str, str] = {}
    for item in findings:
        verdict = verdict_of(item)
        for host in item.hosts if verdict else ():
            verdicts[host] = min(verdict or "good", verdicts.get(host, "good"), key=VERDICTS.index)
    return verdicts


def judge_group(
    group: Group,
    settings: Settings,
    present: Collection[str],
    measurements: Sequence[Measurement],
    because: str = ".",
    *,
    ended: bool = False,
) -> GroupResult:
    """With `ended`, it does not matter that the planner would like more trials under other thresholds."""
    unmeasured = set(present) - {host for item in measurements for host in item.hosts} if ended else set()
    investigation = Investigation(group, settings, set(present) - unmeasured, measurements)
    findings = traffic_findings(investigation, measurements)
    findings += (finding("run.incomplete", host, f"It has no result{because}") for host in unmeasured)
    named, unfinished = verdicts_from(findings), not ended and bool(investigation.next_round())
    covered = defaultdict(set)
    for item in measurements:
        for host in item.hosts if item.status not in ("lost", "skipped") else ():
            covered[host].add(item.test)
    tests = {host: [test for test in settings.chosen_tests if test in seen] for host, seen in covered.items()}
    result, passed = GroupResult(findings, tests, references=investigation.references()), _passed(investigation)
    lonely = not group.alone and len(investigation.hosts) == 1 and not set(settings.chosen_tests) <= set(DEVICE_TESTS)
    without_perftest = _without_perftest(investigation) if "rdma" in settings.chosen_tests else {}
    for host in (host for host in investigation.hosts if host not in named):
        missing = [test for test in settings.chosen_tests if host not in passed[test] or test not in covered[host]]
        why = ": no other host of its group was fit to measure it against." if lonely else because
        if group.alone:
            missing = [test for test in missing if test not in CROSS_HOST_TESTS]
            result.not_applicable[host] = {
                test: "one host" + ("" if test in CROSS_HOST_TESTS else ": run within it, not across hosts")
                for test in settings.chosen_tests
                if test not in DEVICE_TESTS
            }
        elif host in without_perftest and settings.tests:
            why = f": {without_perftest[host]}."
        elif host in without_perftest and "rdma" in missing:
            missing.remove("rdma")
            left_out = result.not_applicable if without_perftest[host] in (NO_RDMA, NO_RDMA_WRITE) else result.not_run
            left_out[host] = {"rdma": without_perftest[host]}
        if unfinished:
            findings.append(finding("run.incomplete", host, f"Its tests did not finish{because}"))
        elif missing or lonely:
            if any(item.status == "skipped" and item.test in missing for item in measurements):
                why = ": no size fits in memory."
            findings.append(finding("run.incomplete", host, f"{listing(missing) or 'Traffic'} has no result{why}"))
    return result


def _without_perftest(investigation: Investigation) -> dict[str, str]:
    able = investigation.rails["rdma"].hosts
    reasons = {member.name: why for member in investigation.group.members if (why := why_no_perftest(member))}
    return {**dict.fromkeys(able if len(able) == 1 and reasons else (), "no other host has ib_write_bw"), **reasons}


def _passed(investigation: Investigation) -> dict[str, set[str]]:
    """By test, the hosts that have passed it. `good` rests on this, not on the absence of findings."""
    passed = {
        search.lane.test: {host for item in search.passes for host in item.hosts}
        for search in investigation.collectives
    }
    passed.update({search.lane.test: search.passed for search in investigation.devices})
    return {**passed, **{test: search.passed() for test, search in investigation.rails.items()}}


def _decide(result: Judgement, min_good: int | None, switches: Mapping[str, str | None]) -> None:
    # A failure that names nobody applies to everybody.
    failing = {host for item in result.findings if item.severity == "fail" for host in item.hosts or result.verdicts}
    good = [name for name, verdict in result.verdicts.items() if verdict == "good" and name not in failing]
    if min_good is None:
        result.passed = 0 < len(good) == len(result.verdicts)
        return
    by_group = defaultdict(list)
    for name in good:
        by_group[result.layout.group_of[name]].append(name)
    choices = [on_fewest_switches(names, switches, min_good) for names in by_group.values() if len(names) >= min_good]
    result.selected = min(choices, key=lambda names: len({switches[name] for name in names}), default=[])
    result.passed = bool(choices)
