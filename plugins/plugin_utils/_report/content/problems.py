"""A report's findings as a reader wants them: worst first, and one entry for one cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.records import Finding
from ....module_utils._core.report import VERDICTS, Report
from ....module_utils._core.soak import SOAK
from ....module_utils._core.text import counted, duration, listing
from .naming import group_name

_MOST_APART = 5  # more findings of one check than this are one entry


@dataclass(frozen=True)
class Sighting:
    hosts: tuple[str, ...]
    component: str | None
    message: str


@dataclass(frozen=True)
class Problem:
    verdict: str | None  # None for a warning that changes no verdict
    check: str
    remedy: str
    sightings: tuple[Sighting, ...]

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host for seen in self.sightings for host in seen.hosts))

    @property
    def tone(self) -> str:
        return "bad" if self.verdict in ("bad", "unreachable", "failed") else "warn"

    @property
    def headline(self) -> str:
        parts = listing((seen.component for seen in self.sightings if seen.component), most=4)
        who, part = listing(self.hosts), f": {parts}" if parts else ""
        if not self.hosts:
            return f"{'Failure' if self.verdict else 'Warning'}{part}"
        if self.verdict is None:
            return f"Warning for {who}{part}"
        if len(self.hosts) > 8:
            who = f"{len(self.hosts)} hosts ({listing(self.hosts, most=3)})"
        return f"{who} {'is' if len(self.hosts) == 1 else 'are'} {self.verdict}{part}"

    def evidence(self, most: int) -> list[str]:
        if len(self.sightings) == 1:
            return [self.sightings[0].message]
        lines = [f"{listing(seen.hosts, most=4) or seen.component}: {seen.message}" for seen in self.sightings[:most]]
        return lines + [f"And {len(self.sightings) - most} more like these."] * (len(self.sightings) > most)


class _Cause(NamedTuple):
    verdict: str | None
    check: str
    remedy: str


def problems(report: Report) -> list[Problem]:
    causes: dict[_Cause, dict[tuple[str | None, str], list[str]]] = defaultdict(dict)
    groups = {host.group for host in report.hosts.values() if host.group}
    for name, item in _by_host(report):
        if item.severity != "info":
            verdict = CHECKS[item.check].verdict or ("failed" if item.severity == "fail" else None)
            is_a_group = item.component in groups and CHECKS[item.check].shared
            part = group_name(item.component) if is_a_group else item.component
            hosts = causes[_Cause(verdict, item.check, item.remedy)].setdefault((part, item.message), [])
            if name:
                hosts.append(name)
    found = []
    for cause, seen in causes.items():
        sightings = [Sighting(tuple(hosts), *what) for what, hosts in seen.items()]
        if len(sightings) > _MOST_APART:
            found.append(Problem(*cause, tuple(sightings)))
        else:
            found += [Problem(*cause, (one,)) for one in sightings]
    return sorted(found, key=lambda problem: ("failed", *VERDICTS).index(problem.verdict or "good"))


def _by_host(report: Report) -> Iterator[tuple[str | None, Finding]]:
    for name, host in report.hosts.items():
        for item in host.findings:
            yield name, item
    for item in report.findings:
        # A bad host has an entry of its own.
        named = [name for name in item.hosts if report.hosts[name].verdict != "bad"]
        for name in named:
            yield name, item
        if not named:
            yield None, item


def problems_of_hosts(report: Report) -> list[Problem]:
    """For an output that shows the findings for the network's owner in a place of their own."""
    return [problem for problem in problems(report) if not CHECKS[problem.check].for_network_owner]


def verdict_line(report: Report) -> str:
    parts = [f"{report.counts['good']} of {counted(len(report.hosts), 'host')} good"]
    for verdict in VERDICTS[:-1]:
        names = [name for name, host in report.hosts.items() if host.verdict == verdict]
        parts += [f"{len(names)} {verdict} ({listing(names, most=4)})"] if names else []
    if report.selected_hosts is not None:
        parts.append(f"and the job needs {report.run.shared.min_good} good hosts of one group")
    return f"Preflight {'PASSED' if report.passed else 'FAILED'}: {', '.join(parts)}."


def run_line(report: Report) -> str:
    run = report.run
    line = f"Level {run.shared.level}, started {run.started.replace('T', ' ')}, took {duration(run.duration_s)}."
    ran = {test for host in report.hosts.values() for test in host.tests}
    line += f" Tests: {', '.join(test for test in (*run.chosen_tests, SOAK) if test in ran) or 'none'}."
    line += f" It ended early: {run.stopped}." if run.stopped else ""
    return line + (f" Judged again from {run.rejudged_from}." if run.rejudged_from else "")
