"""A report's findings as a reader wants them: worst first, and one entry for one cause."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.records import Json
from ...module_utils._core.text import MIB, counted, figure, listing
from .._diagnosis.judge import VERDICTS


@dataclass(frozen=True)
class Problem:
    verdict: str | None  # None for a warning that changes no verdict
    hosts: tuple[str, ...]
    check: str
    component: str | None
    message: str
    remedy: str

    @property
    def headline(self) -> str:
        who, part = listing(self.hosts), f": {self.component}" if self.component else ""
        if not self.hosts:
            return f"{'Failure' if self.verdict else 'Warning'}{part}"
        if self.verdict is None:
            return f"Warning for {who}{part}"
        return f"{who} {'is' if len(self.hosts) == 1 else 'are'} {self.verdict}{part}"


def problems(report: Json) -> list[Problem]:
    entries = [(name, item) for name, host in report["hosts"].items() for item in host["findings"]]
    entries += [(name, item) for item in report["findings"] for name in item["hosts"] or [None]]
    causes = defaultdict(list)
    for name, item in entries:
        if item["severity"] != "info":
            verdict = CHECKS[item["check"]].verdict and report["hosts"][name]["verdict"]
            verdict = verdict or ("failed" if item["severity"] == "fail" else None)
            causes[verdict, item["check"], item["component"], item["message"], item["remedy"]].append(name)
    merged = [Problem(verdict, tuple(filter(None, hosts)), *rest) for (verdict, *rest), hosts in causes.items()]
    return sorted(merged, key=lambda problem: ("failed", *VERDICTS).index(problem.verdict or "good"))


def verdict_line(report: Json) -> str:
    parts = [f"{report['counts']['good']} of {counted(len(report['hosts']), 'host')} good"]
    for verdict in VERDICTS[:-1]:
        names = [name for name, host in report["hosts"].items() if host["verdict"] == verdict]
        parts += [f"{len(names)} {verdict} ({listing(names, most=4)})"] if names else []
    if report["selected_hosts"] is not None:
        parts.append(f"{report['run']['settings']['min_good']} needed from one group")
    return f"Preflight {'PASSED' if report['passed'] else 'FAILED'}: {', '.join(parts)}."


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


