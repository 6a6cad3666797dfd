"""From all that a run recorded to a verdict for every host. Pure, so a stored run can be judged again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._core.checks import finding, verdict_of
from ...module_utils._core.records import Finding, Group, HostRecord, Measurement
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import listing, natural
from .layout import Layout, lay_out
from .planner import Investigation
from .traffic_findings import traffic_findings

VERDICTS = ("bad", "unreachable", "suspect", "untested", "good")  # the first that applies


@dataclass(frozen=True)
class GroupResult:
    findings: list[Finding]
    tests: dict[str, list[str]]  # by host, those that covered it
    not_applicable: dict[str, dict[str, str]]  # by host and test, the reason


@dataclass
class Judgement:
    layout: Layout
    findings: list[Finding]
    verdicts: dict[str, str] = field(default_factory=dict)
    tests: dict[str, list[str]] = field(default_factory=dict)
    not_applicable: dict[str, dict[str, str]] = field(default_factory=dict)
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
            result.findings += judged.findings
            result.tests.update(judged.tests)
            result.not_applicable.update(judged.not_applicable)
    named = verdicts_from(result.findings)
    for name, host in hosts.items():
        if name not in named and not (host.facts and host.profile):
            result.findings.append(finding("run.incomplete", name, f"It was not fully inspected{because}"))
    named = verdicts_from(result.findings)
    result.verdicts = {name: named.get(name, "good") for name in sorted(hosts, key=natural)}
    _decide(result, settings.min_good)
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
        for host in item.hosts if item.status != "lost" else ():
            covered[host].add(item.test)
    passed = _passed(investigation)
    not_applicable = {}
    for host in (host for host in investigation.hosts if host not in named):
        missing = [test for test in settings.chosen_tests if host not in passed[test]]
        if group.alone:
            missing = [test for test in missing if test != "rail"]
            not_applicable[host] = {
                test: "one host" + ("" if test == "rail" else ": run within it, not across hosts")
                for test in settings.chosen_tests
            }
        lonely = not group.alone and len(investigation.hosts) == 1
        if unfinished:
            findings.append(finding("run.incomplete", host, f"Its tests did not finish{because}"))
        elif missing or lonely:
            why = ": no other host of its group was fit to measure it against." if lonely else because
            findings.append(finding("run.incomplete", host, f"{listing(missing) or 'Traffic'} has no result{why}"))
    tests = {host: [test for test in settings.chosen_tests if test in seen] for host, seen in covered.items()}
    return GroupResult(findings, tests, not_applicable)


def _passed(investigation: Investigation) -> dict[str, set[str]]:
    """By test, the hosts that have passed it. `good` rests on this, not on the absence of findings."""
    passed = {
        search.lane.test: {host for item in search.passes for host in item.hosts}
        for search in investigation.collectives
    }
    if investigation.rails:
        cleared = [rail.evidence.cleared for rail in investigation.rails.rails.values()]
        passed["rail"] = set.intersection(*cleared) if cleared else set()
    return passed


def _decide(result: Judgement, min_good: int | None) -> None:
    # A failure that names nobody applies to everybody.
    failing = {host for item in result.findings if item.severity == "fail" for host in item.hosts or result.verdicts}
    good = [name for name, verdict in result.verdicts.items() if verdict == "good" and name not in failing]
    if min_good is None:
        result.passed = 0 < len(good) == len(result.verdicts)
        return
    by_group = defaultdict(list)
    for name in good:
        by_group[result.layout.group_of[name]].append(name)
    largest = max(by_group.values(), key=len, default=[])
    result.passed = len(largest) >= min_good
    result.selected = largest[:min_good] if result.passed else []
