"""What many runs show together: repeat offenders, flapping NICs and trends."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.suite import RAIL_TESTS
from ...module_utils._core.text import counted, figure, listing, natural
from ...module_utils._node.files import write_atomically
from .._diagnosis.bests import best_speeds
from .markdown import escaped, section
from .stored import load_report, reading
from .tables import Table

Place = tuple[str, str]  # a host and its part
_DECLINE = 0.92  # a part that ends below this share of its first figure, falling all the way, is worth a look
_MOST_SHOWN = 12  # of a series, the latest


@dataclass(frozen=True)
class _Run:
    """A report's essence, so that only one report is ever in memory."""

    started: datetime
    verdicts: dict[str, str]
    faults: dict[str, set[str]]  # by host
    nics: dict[Place, bool]  # whether it was sound, where the run could tell
    link_losses: dict[Place, int]
    speeds: dict[tuple[str, str], dict[Place, float]]  # by group and lane


def _essence(report: Json) -> _Run:
    run = _Run(datetime.fromisoformat(report["run"]["started"]), {}, {}, {}, {}, defaultdict(dict))
    for name, host in report["hosts"].items():
        own = [item for item in host["findings"] if item["severity"] == "fail" and CHECKS[item["check"]].verdict]
        run.verdicts[name] = host["verdict"]
        run.faults[name] = {f"{item['check']} {item['component'] or ''}".strip() for item in own}
        proven = host["verdict"] == "good" and not set(RAIL_TESTS).isdisjoint(host["tests"])
        for rail in host["rails"]:
            failed = any(item["component"] == rail["name"] for item in own)
            if failed or proven:
                run.nics[name, rail["name"]] = not failed
        for port in host["facts"]["rdma"] if host["facts"] else ():
            if "link_downed" in (port["counters"] or {}):
                run.link_losses[name, port["device"]] = port["counters"]["link_downed"]
    for part, speed in best_speeds(report["measurements"]).items():
        if speed and part.name != "cpu":
            rail, place = part.test in RAIL_TESTS, (part.host, part.name)
            unit = "Gb/s" if rail else "TFLOPS" if part.test == "gemm" else "GB/s"
            lane = run.speeds[part.group, f"{part.test} {part.name if rail else part.way}".strip() + f", {unit}"]
            lane[place] = min(speed * (8 if rail else 1), lane.get(place, float("inf")))
    return run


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
        states: dict[Place, str] = defaultdict(str)
        counts = defaultdict(list)
        for run in self._runs:
            for place, sound in run.nics.items():
                states[place] += "." if sound else "x"
            for place, count in run.link_losses.items():
                counts[place].append(count)
        losses = {place: sum(new > old for old, new in zip(seen, seen[1:])) for place, seen in counts.items()}
        return [
            {"host": place[0], "nic": place[1], "runs": states[place][-40:], "link_losses": losses.get(place, 0)}
            for place in sorted({*states, *losses})
            if ".x" in states[place].lstrip(".") or losses.get(place, 0) > 1
        ]

    def trends(self) -> list[Json]:
        """Each lane's median, and then the parts that slow steadily."""
        medians, parts = defaultdict(list), defaultdict(list)
        for run in self._runs:
            for (group, lane), speeds in run.speeds.items():
                medians[f"group {group}", lane].append(statistics.median_high(speeds.values()))
                for place, speed in speeds.items():
                    parts[" ".join(place), lane].append(speed)
        falling = {
            key: seen
            for key, seen in parts.items()
            if len(seen) > 2 and seen[-3] > 1.01 * seen[-2] > 1.01**2 * seen[-1] and seen[-1] < _DECLINE * seen[0]
        }
        return [
            {"of": who, "test": lane, "figures": seen[-_MOST_SHOWN:], "change": seen[-1] / seen[0] - 1}
            for (who, lane), seen in {**medians, **falling}.items()
        ]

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
                if not report["run"].get("rejudged_from"):
                    runs[report["run"]["id"]] = _essence(report)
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
