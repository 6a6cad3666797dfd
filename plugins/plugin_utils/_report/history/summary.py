"""What many runs show together: repeat offenders, flapping NICs and trends."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Finding, Json, without_collecting
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.spec import Kind
from ....module_utils._core.suite import SPECS
from ....module_utils._core.text import counted, figure, listing, natural
from ....module_utils._node.files import write_atomically
from ..content.charts import linear_chart
from ..content.tables import Table
from ..formats.html import render
from ..formats.markdown import escaped, section
from ..storage.runs import is_a_copy, reached_nobody
from ..storage.stored import load_report, reading
from .packed import ByPart, HostPart, shared
from .trends import RunFigures, figures_of, trends

_MOST_PLOTS = 200
_FAILED = ("bad", "unreachable")


@dataclass(frozen=True)
class _Run:
    """A report's essence, so that only one report is ever in memory."""

    started: datetime
    verdicts: dict[str, str]
    faults: dict[str, set[str]]  # of the hosts that failed
    nics: ByPart  # 1 if it was sound and 0 if not, where the run could tell
    link_losses: ByPart
    figures: RunFigures


def _essence(report: Report) -> _Run:
    verdicts, faults = {}, {}
    nics: dict[HostPart, bool] = {}
    link_losses: dict[HostPart, int] = {}
    for name, host in report.hosts.items():
        verdicts[shared(name)] = shared(host.verdict)
        if host.verdict in _FAILED:
            faults[shared(name)] = {f"{item.check} {item.component or ''}".strip() for item in _faults_of(host)}
        nics.update(_soundness_of_nics(name, host))
        link_losses.update(_link_losses(name, host))
    started = datetime.fromisoformat(report.run.started)
    return _Run(started, verdicts, faults, ByPart(nics), ByPart(link_losses), figures_of(report))


def _faults_of(host: HostReport) -> list[Finding]:
    return [item for item in host.findings if item.severity == "fail" and CHECKS[item.check].verdict]


def _soundness_of_nics(name: str, host: HostReport) -> Iterator[tuple[HostPart, bool]]:
    failed = {item.component for item in _faults_of(host)}
    proven = host.verdict == "good" and any(SPECS[test].kind is Kind.RAIL for test in host.tests if test in SPECS)
    for rail in host.rails:
        if rail.name in failed or proven:
            yield (name, rail.name), rail.name not in failed


def _link_losses(name: str, host: HostReport) -> Iterator[tuple[HostPart, int]]:
    if host.record.facts:
        for port in host.record.facts["rdma"]:
            if port["counters"] and "link_downed" in port["counters"]:
                yield (name, port["device"]), port["counters"]["link_downed"]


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
            failed = [run for run in runs if run.verdicts[host] in _FAILED]
            if len(failed) > 1:
                faults = sorted({fault for run in failed for fault in run.faults[host]})
                now = runs[-1].verdicts[host]
                found.append({"host": host, "failed": len(failed), "runs": len(runs), "faults": faults, "now": now})
        return sorted(found, key=lambda item: (-item["failed"], natural(item["host"])))

    def flapping(self) -> list[Json]:
        """It failed again after it had recovered, or its link went down between two pairs of runs."""
        states: dict[HostPart, str] = defaultdict(str)
        last_count: dict[HostPart, float] = {}
        losses: Counter[HostPart] = Counter()
        for run in self._runs:
            for part, sound in run.nics:
                states[part] += "." if sound else "x"
            for part, count in run.link_losses:
                if count > last_count.get(part, count):
                    losses[part] += 1
                last_count[part] = count
        return [
            {"host": part[0], "nic": part[1], "runs": states[part][-40:], "link_losses": losses[part]}
            for part in sorted({*states, *losses})
            if ".x" in states[part].lstrip(".") or losses[part] > 1
        ]

    @cached_property
    def _trends(self) -> list[Json]:
        return sorted(trends([run.figures for run in self._runs]), key=lambda item: not item["falls"])

    def trends(self) -> list[Json]:
        """Those that fall come first."""
        return self._trends

    @property
    def title(self) -> str:
        first, last = (run.started.date() for run in (self._runs[0], self._runs[-1]))
        return f"{counted(len(self._runs), 'run')}, from {first} to {last}"

    def tables(self) -> list[Table]:
        offenders = [
            (i["host"], f"{i['failed']} of {i['runs']}", listing(i["faults"]), i["now"]) for i in self.offenders()
        ]
        flapping = [(i["host"], i["nic"], i["runs"], i["link_losses"]) for i in self.flapping()]
        by_falling = defaultdict(list)
        for item in self.trends():
            row = (item["of"], item["test"], " ".join(map(figure, item["figures"])), f"{item['change']:+.0%}")
            by_falling[item["falls"]].append(row)
        of_trends = ("Of", "Test", "By run", "Since the first")
        return [
            Table("Repeat offenders", "", ("Host", "Runs failed", "Faults", "Last verdict"), offenders),
            Table(
                "Flapping NICs", "An x is a failed run.", ("Host", "NIC", "Runs", "Times its link was lost"), flapping
            ),
            Table("Getting worse", "By at least 5%, and beyond the noise.", of_trends, by_falling[True]),
            Table("Trends", "The medians of the other figures.", of_trends, by_falling[False]),
        ]

    def markdown(self) -> str:
        blocks = [f"# {self.title}"]
        blocks += [section(table) if table.rows else f"## {table.title}\n\nNone." for table in self.tables()]
        return "\n\n".join([*blocks, *(f"Left out: {escaped(why)}" for why in self._unread)]) + "\n"

    def html(self) -> str:
        last = len(self._runs) - 1
        days = {round(last * part / 4): "" for part in range(5)}
        labels: dict[float, str] = {number: f"{self._runs[number].started:%m-%d}" for number in days}
        plots = [(item, linear_chart({item["of"]: item["points"]}, labels)) for item in self.trends()[:_MOST_PLOTS]]
        return render("history.html.j2", title=self.title, sections=self.tables(), plots=plots, unread=self._unread)


def read_history(reports: Path) -> History:
    runs, unread = {}, []
    # By folder name, so that runs of one second keep their order.
    for path in sorted(reports.rglob("report.json"), key=lambda path: natural(str(path.parent))):
        try:
            runs.update(_read_run(path))
        except PreflightError as error:
            unread.append(str(error))
    if not runs:
        why = " ".join(unread[:3]) or "Copies that were judged again or anonymized do not count."
        raise PreflightError(f"there is no readable run in {reports}. {why}")
    return History(list(runs.values()), unread)


@without_collecting()
def _read_run(path: Path) -> dict[str, _Run]:
    """By its id. A copy of a run gives nothing."""
    report = load_report(path)
    if is_a_copy(report.run, path.parent):
        return {}
    if reached_nobody(report):
        raise PreflightError(f"{path.parent} is a run that reached no host.")
    with reading(path):
        return {report.run.id: _essence(report)}


def write_history(reports: Path, history: History) -> bool:
    """Returns whether a file differed."""
    changed = False
    for path, text in ((reports / "history.md", history.markdown()), (reports / "history.html", history.html())):
        content = text.encode(errors="replace")
        try:
            changed |= not path.exists() or path.read_bytes() != content
            write_atomically(path, content, 0o644)
        except OSError as error:
            raise PreflightError(f"cannot write {path}: {error.strerror}.") from None
    return changed
