"""What a test's report means for the job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from ....module_utils._core.report import Report
from ....module_utils._core.topology import Topology
from ..._diagnosis.cluster.layout import lay_out
from ..._diagnosis.verdict.gate import usable_hosts
from ..._report.content.problems import problems
from ..._schedulers.policy import mark_for


def usable_by_group(report: Report, left_out: Collection[str]) -> list[list[str]]:
    """A good host is not usable either where a failed rail, leaf or path names it."""
    verdicts = {name: host.verdict for name, host in report.hosts.items()}
    groups = defaultdict(list)
    for name in usable_hosts(verdicts, report.findings):
        if name not in left_out:
            groups[report.hosts[name].group].append(name)
    return list(groups.values())


def hosts_that_are(verdict: str, report: Report) -> dict[str, str]:
    """Each with the reason that a drain would give."""
    return {name: mark_for(report, name).reason for name, host in report.hosts.items() if host.verdict == verdict}


def first_problem(report: Report, hosts: Collection[str]) -> str | None:
    """The worst that keeps any of these hosts from the job."""
    for problem in problems(report):
        if problem.verdict and (not problem.hosts or not set(problem.hosts).isdisjoint(hosts)):
            return f"{problem.check}: {problem.evidence(most=1)[0]}"
    return None


def topology_of(reports: Iterable[Report]) -> Topology:
    """The newest report goes last. Only an older one knows where a host was that is now lost or bad."""
    places, labels = {}, {}
    for report in reports:
        for group in lay_out(report.records, report.run.settings_of(report.records)).groups.values():
            places.update({member.name: member.place for member in group.members})
            labels.update(dict.fromkeys(group.labels))
    return Topology(places, list(labels))
