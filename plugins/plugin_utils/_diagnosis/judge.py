"""From all that a run recorded to a verdict for every host. Pure, so a stored run can be judged again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._core.checks import finding, verdict_of
from ...module_utils._core.records import Finding, Group, HostRecord, Measurement
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import CROSS_HOST_TESTS, DEVICE_TESTS
from ...module_utils._core.text import listing, natural
from . import job_settings
from .gate import on_fewest_switches
from .layout import Layout, lay_out
from .planner import NO_RDMA, Investigation, why_no_perftest
from .traffic_findings import traffic_findings

VERDICTS = ("bad", "unreachable", "suspect", "untested", "good")  # the first that applies


@dataclass(frozen=True)
class GroupResult:
    findings: list[Finding]
    tests: dict[str, list[str]]  # by host, those that covered it
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and test, the reason
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class Judgement:
    layout: Layout
    findings: list[Finding]
    verdicts: dict[str, str] = field(default_factory=dict)
    tests: dict[str, list[str]] = field(default_factory=dict)
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)
    selected: list[str] = field(default_factory=list)
    passed: bool = False


def judge(
    settings: Settings,
    hosts: Mapping[str, HostRecord],
    measurements: Sequence[Measurement],
    *,
    stopped: str | None = None,
) -> Judgement:
    """`stopped` says why the run ended early, if it did."""
    layout = lay_out(hosts)
    result = Judgement(layout, [*(item for host in hosts.values() for item in host.problems), *layout.findings])
    by_group = defaultdict(list)
    for item in measurements:
        by_group[item.group].append(item)
    because = f": {stopped}." if stopped else "."
    for group in layout.groups.values():
        if group.members and settings.chosen_tests:
            present = {member.name for member in group.members if not hosts[member.name].problems}
            judged = judge_group(group, settings, present, by_group[group.name], because)
            result.findings += [*judged.findings, *job_settings.warnings(settings, group, hosts)]
            result.not_run.update(judged.not_run)
            result.tests.update(judged.tests)
            result.not_applicable.update(judged.not_applicable)
    named = verdicts_from(result.findings)
    for name, host in hosts.items():
        if name not in named and not (host.facts and host.profile):
            result.findings.append(finding("run.incomplete", name, f"It was not fully inspected{because}"))
    named = verdicts_from(result.findings)
    result.verdicts = {name: named.get(name, "good") for name in sorted(hosts, key=natural)}
    _decide(result, settings.min_good, {name: host.settings.get("switch") for name, host in hosts.items()})
    return result


def verdicts_from(findings: Sequence[Finding]) -> dict[str, str]:
    """For the hosts that are not good."""
    verdicts: dict[str, str] = {}
    for item in findings:
        verdict = verdict_of(item)
        for host in item.hosts if verdict else ():
            verdicts[host] = min(verdict or "good", verdicts.get(host, "good"), key=VERDICTS.index)
    return verdicts


def judge_group(
    group: Group, settings: Settings, present: Collection[str], measurements: Sequence[Measurement], because: str = "."
) -> GroupResult:
    investigation = Investigation(group, settings, present, measurements)
    findings = traffic_findings(investigation, measurements)
    named, unfinished = verdicts_from(findings), bool(investigation.next_round())
    covered = defaultdict(set)
    for item in measurements:
        for host in item.hosts if item.status not in ("lost", "skipped") else ():
            covered[host].add(item.test)
    tests = {host: [test for test in settings.chosen_tests if test in seen] for host, seen in covered.items()}
    result, passed = GroupResult(findings, tests), _passed(investigation)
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
        elif host in without_perftest:
            missing.remove("rdma")
            left_out = result.not_applicable if without_perftest[host] == NO_RDMA else result.not_run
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
