"""What many runs show together: repeat offenders, flapping NICs and trends."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.spec import Kind
from ...module_utils._core.suite import SPECS
from ...module_utils._core.text import counted, figure, listing, natural
from ...module_utils._node.files import write_atomically
from .._diagnosis.verdict.bests import best_speeds
from .markdown import escaped, section
from .stored import load_report, reading
from .tables import Table

HostPart = tuple[str, str]  # a host and its part
_DECLINE = 0.92  # a part that ends below this share of its first figure, falling all the way, is worth a look
_MOST_SHOWN = 12  # of a series, the latest
_STEP = 1.01  # the least that counts as a fall from one run to the next


class _Series(NamedTuple):
    group: str
    test: str
    peers: str  # a rail, or a device test's variant


@dataclass(frozen=True)
class _Run:
    """A report's essence, so that only one report is ever in memory."""

    started: datetime
    verdicts: dict[str, str]
    faults: dict[str, set[str]]  # by host
    nics: dict[HostPart, bool]  # whether it was sound, where the run could tell
    link_losses: dict[HostPart, int]
    speeds: dict[_Series, dict[HostPart, float]]


def _essence(report: Report) -> _Run:
    run = _Run(datetime.fromisoformat(report.run.started), {}, {}, {}, {}, defaultdict(dict))
    for name, host in report.hosts.items():
        _add_host(run, name, host)
    for part, speed in best_speeds(report.measurements).items():
        if speed and not part.is_cpu:
            peers = part.name if part.spec.kind is Kind.RAIL else part.way
            speeds = run.speeds[_Series(part.group, part.test, peers)]
            speeds[part.host, part.name] = min(speed, speeds.get((part.host, part.name), speed))
    return run


def _add_host(run: _Run, name: str, host: HostReport) -> None:
    faults = [item for item in host.findings if item.severity == "fail" and CHECKS[item.check].verdict]
    run.verdicts[name] = host.verdict
    run.faults[name] = {f"{item.check} {item.component or ''}".strip() for item in faults}
    proven = host.verdict == "good" and any(SPECS[test].kind is Kind.RAIL for test in host.tests)
    for rail in host.rails:
        failed = any(item.component == rail.name for item in faults)
        if failed or proven:
            run.nics[name, rail.name] = not failed
    if host.record.facts:
        for port in host.record.facts["rdma"]:
            if port["counters"] and "link_downed" in port["counters"]:
                run.link_losses[name, port["device"]] = port["counters"]["link_downed"]


def _falls_steadily(speeds: list[float]) -> bool:
    if len(speeds) < 3:
        return False
    third_last, second_last, last = speeds[-3:]
    return third_last > _STEP * second_last and second_last > _STEP * last and last < _DECLINE * speeds[0]


def _trend(who: str, series: _Series, speeds: list[float]) -> Json:
    shown = SPECS[series.test].figure
    values = [shown.shown(speed) for speed in speeds]
    test = f"{series.test} {series.peers}".strip() + f", {shown.unit}"
    return {"of": who, "test": test, "figures": values[-_MOST_SHOWN:], "change": values[-1] / values[0] - 1}


class History:
    def __init__(self, runs: list[_Run], unread: list[str]) -> None:
        self._runs, self._unread = sorted(runs, key=lambda run: run.started), unread

    def offenders(self) -> list[Json]:
        seen = defaultdict(list)
        for run in self._runs:
            for host in (host for host, verdict in run.verdicts.items() if verdict != "untested"):
                seen[host].append(run)
        found: list[Json] = []
        for host, runs in seen.items():
            failed = [run for run in runs if run.verdicts[host] in ("bad", "unreachable")]
            if len(failed) > 1:
                faults = sorted({fault for run in failed for fault in run.faults[host]})
                now = runs[-1].verdicts[host]
                found.append({"host": host, "failed": len(failed), "runs": len(runs), "faults": faults, "now": now})
        return sorted(found, key=lambda item: (-item["failed"], natural(item["host"])))

    def flapping(self) -> list[Json]:
        """It failed again after it had recovered, or its link went down between two pairs of runs."""
        states: dict[HostPart, str] = defaultdict(str)
        counts = defaultdict(list)
        for run in self._runs:
            for part, sound in run.nics.items():
                states[part] += "." if sound else "x"
            for part, count in run.link_losses.items():
                counts[part].append(count)
        losses = {part: sum(new > old for old, new in zip(seen, seen[1:])) for part, seen in counts.items()}
        return [
            {"host": part[0], "nic": part[1], "runs": states[part][-40:], "link_losses": losses.get(part, 0)}
            for part in sorted({*states, *losses})
            if ".x" in states[part].lstrip(".") or losses.get(part, 0) > 1
        ]

    def trends(self) -> list[Json]:
        """Each series' median, and then the parts that slow steadily."""
        medians, parts = defaultdict(list), defaultdict(list)
        for run in self._runs:
            for series, speeds in run.speeds.items():
                medians[series].append(statistics.median_high(speeds.values()))
                for part, speed in speeds.items():
                    parts[part, series._replace(group="")].append(speed)  # a host may move to another group
        found = [_trend(f"group {series.group}", series, seen) for series, seen in medians.items()]
        for (part, series), seen in parts.items():
            if _falls_steadily(seen):
                found.append(_trend(" ".join(part), series, seen))
        return found

    def markdown(self) -> str:
        offenders = [
            (i["host"], f"{i['failed']} of {i['runs']}", listing(i["faults"]), i["now"]) for i in self.offenders()
        ]
        flapping = [(i["host"], i["nic"], i["runs"], i["link_losses"]) for i in self.flapping()]
        trends = [
            (i["of"], i["test"], " ".join(map(figure, i["figures"])), f"{i['change']:+.0%}") for i in self.trends()
        ]
        tables = (
            Table("Repeat offenders", "", ("Host", "Runs failed", "Faults", "Last verdict"), offenders),
            Table(
                "Flapping NICs", "An x is a failed run.", ("Host", "NIC", "Runs", "Times its link was lost"), flapping
            ),
            Table(
                "Trends",
                "Medians, and parts that slow steadily. A NIC slows its partner too, so both ends may be listed.",
                ("Of", "Test", "By run", "Since the first"),
                trends,
            ),
        )
        first, last = (run.started.date() for run in (self._runs[0], self._runs[-1]))
        blocks = [f"# {counted(len(self._runs), 'run')}, from {first} to {last}"]
        blocks += [section(table) if table.rows else f"## {table.title}\n\nNone." for table in tables]
        return "\n\n".join([*blocks, *(f"Left out: {escaped(why)}" for why in self._unread)]) + "\n"


def read_history(reports: Path) -> History:
    runs, unread = {}, []
    # By folder name, so that runs of one second keep their order.
    for path in sorted(reports.rglob("report.json"), key=lambda path: natural(str(path.parent))):
        try:
            report = load_report(path)
            with reading(path):
                if not report.run.rejudged_from:
                    runs[report.run.id] = _essence(report)
        except PreflightError as error:
            unread.append(str(error))
    if not runs:
        raise PreflightError(f"there is no readable run in {reports}. {' '.join(unread[:3])}".strip())
    return History(list(runs.values()), unread)


def write_history(reports: Path, history: History) -> bool:
    """Returns whether the file differed."""
    path, content = reports / "history.md", history.markdown().encode(errors="replace")
    try:
        changed = not path.exists() or path.read_bytes() != content
        write_atomically(path, content, 0o644)
    except OSError as error:
        raise PreflightError(f"cannot write {path}: {error.strerror}.") from None
    return changed
