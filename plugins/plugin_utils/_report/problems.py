"""A report's findings as a reader wants them: worst first, and one entry for one cause."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.records import Json
from ...module_utils._core.text import MIB, counted, figure, listing
from .._diagnosis.judge import VERDICTS

_MOST_APART = 5  # more findings of one check than this are one entry


@dataclass(frozen=True)
class Case:
    hosts: tuple[str, ...]
    component: str | None
    message: str


@dataclass(frozen=True)
class Problem:
    verdict: str | None  # None for a warning that changes no verdict
    check: str
    remedy: str
    cases: tuple[Case, ...]

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host for case in self.cases for host in case.hosts))

    @property
    def tone(self) -> str:
        return "bad" if self.verdict in ("bad", "unreachable", "failed") else "warn"

    @property
    def headline(self) -> str:
        parts = listing((case.component for case in self.cases if case.component), most=4)
        who, part = listing(self.hosts), f": {parts}" if parts else ""
        if not self.hosts:
            return f"{'Failure' if self.verdict else 'Warning'}{part}"
        if self.verdict is None:
            return f"Warning for {who}{part}"
        if len(self.hosts) > 8:
            who = f"{len(self.hosts)} hosts ({listing(self.hosts, most=3)})"
        return f"{who} {'is' if len(self.hosts) == 1 else 'are'} {self.verdict}{part}"

    def evidence(self, most: int) -> list[str]:
        if len(self.cases) == 1:
            return [self.cases[0].message]
        lines = [f"{listing(case.hosts, most=4) or case.component}: {case.message}" for case in self.cases[:most]]
        return lines + [f"And {len(self.cases) - most} more like these."] * (len(self.cases) > most)


def problems(report: Json) -> list[Problem]:
    entries = [(name, item) for name, host in report["hosts"].items() for item in host["findings"]]
    for item in report["findings"]:  # a bad host has an entry of its own
        named = [name for name in item["hosts"] if report["hosts"][name]["verdict"] != "bad"]
        entries += [(name, item) for name in named or [None]]
    causes: dict[tuple[str | None, str, str], dict[tuple[str | None, str], list[str]]] = defaultdict(dict)
    for name, item in entries:
        if item["severity"] != "info":
            verdict = CHECKS[item["check"]].verdict or ("failed" if item["severity"] == "fail" else None)
            cases = causes[verdict, item["check"], item["remedy"]]
            cases.setdefault((item["component"], item["message"]), []).extend(filter(None, [name]))
    found = []
    for cause, cases in causes.items():
        each = [Case(tuple(hosts), *case) for case, hosts in cases.items()]
        found += (
            [Problem(*cause, tuple(each))] if len(each) > _MOST_APART else [Problem(*cause, (one,)) for one in each]
        )
    return sorted(found, key=lambda problem: ("failed", *VERDICTS).index(problem.verdict or "good"))


def verdict_line(report: Json) -> str:
    parts = [f"{report['counts']['good']} of {counted(len(report['hosts']), 'host')} good"]
    for verdict in VERDICTS[:-1]:
        names = [name for name, host in report["hosts"].items() if host["verdict"] == verdict]
        parts += [f"{len(names)} {verdict} ({listing(names, most=4)})"] if names else []
    if report["selected_hosts"] is not None:
        parts.append(f"{report['run']['settings']['min_good']} needed from one group")
    return f"Preflight {'PASSED' if report['passed'] else 'FAILED'}: {', '.join(parts)}."


def run_line(report: Json) -> str:
    run = report["run"]
    line = f"Level {run['level']}, started {run['started'].replace('T', ' ')}, took {run['duration_s']:.0f} s."
    line += f" Tests: {', '.join(run['tests']) or 'none'}."
    line += f" It ended early: {run['stopped']}." if run["stopped"] else ""
    return line + (f" Judged again from {run['rejudged_from']}." if run.get("rejudged_from") else "")


def left_out(report: Json) -> list[str]:
    """What was not checked, so that a pass is not taken for more than it is."""
    hosts = defaultdict(list)
    for name, host in report["hosts"].items():
        notes = [f"Not applicable: {test} ({why})" for test, why in host["not_applicable"].items()]
        notes += [f"Not run: the {item['probe']} probe ({item['reason']})" for item in host["not_run"]]
        notes += [f"Not run: the {test} test ({why})" for test, why in host["tests_not_run"].items()]
        notes += [f"Skipped: {listing(host['skipped_checks'], most=99)}"] if host["skipped_checks"] else []
        notes += [_waived(item) for item in host["findings"] if item["waived"]]
        notes += [
            f"Expired on {item['expires']}: the waiver of {item['check']}"
            for item in host["settings"].get("waivers", ())
            if item.get("expired")
        ]
        for note in notes:
            hosts[note].append(name)
    for item in (item for item in report["findings"] if item["waived"]):
        hosts[_waived(item)] += item["hosts"] or report["hosts"]
    for item in (item for item in report["measurements"] if item["status"] == "skipped"):
        hosts[f"Skipped: {item['test']} at {figure(item['size_bytes'] / MIB)} MiB ({item['error']})"] += item["hosts"]
    lines = [f"{note}, on {listing(names)}." for note, names in hosts.items()]
    return lines if report["run"]["tests"] else ["Hosts were only inspected; no traffic was sent.", *lines]


def _waived(item: Json) -> str:
    return f"Waived: {item['check']} of {item['component']} ({item['waived']})"
