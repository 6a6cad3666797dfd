"""`history.md` and `history.html`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ....module_utils._core.records import Json
from ....module_utils._core.report import VERDICTS
from ....module_utils._core.suite import TESTS
from ....module_utils._core.text import figure, listing
from ..content.charts import Plot
from ..content.glossary import check_meanings, glossary
from ..content.naming import all_of
from ..content.table import Cell, Table
from ..formats.html import render
from ..formats.markdown import escaped, section
from .essence import PastRun

_MOST_PLOTS = 200
_MOST_DATES = 10
_OF_TRENDS = ("Part", "Test", "First", "Latest", "Change")


@dataclass(frozen=True)
class HistoryPages:
    """The lists are those that the history module returns. They refer to a run by its place in `runs`."""

    title: str
    runs: Sequence[PastRun]
    offenders: list[Json]
    named_by_triage: list[Json]
    flapping: list[Json]
    trends: list[Json]
    unread: list[str]

    def markdown(self) -> str:
        blocks = [f"# {self.title}", escaped(self._latest)]
        for table in (*self._problems(), self._steady(), *self._checks()):
            blocks.append(section(table) if table.rows else f"## {table.title}\n\nNone.")
        return "\n\n".join([*blocks, *(f"Left out: {escaped(why)}" for why in self.unread)]) + "\n"

    def html(self) -> str:
        numbers = [round((len(self.runs) - 1) * part / 4) for part in range(5)]
        labels: dict[float, str] = {number: f"{self.runs[number].started:%m-%d}" for number in numbers}
        plots = []
        for item in self.trends[:_MOST_PLOTS]:
            plots.append((item, Plot("runs, by month and day", item["unit"], {item["of"]: item["points"]}, labels)))
        return render(
            "history.html.j2",
            title=self.title,
            latest=self._latest,
            problems=self._problems(),
            steady=self._steady(),
            plots=plots,
            runs=_runs_table("All runs", self.runs),
            unread=self.unread,
            words=[*self._checks(), *glossary(TESTS)],
        )

    @property
    def _latest(self) -> str:
        run = self.runs[-1]
        return f"The latest run, of {_when(run)}, {_result(run)}. {_what_failed(run)}".strip()

    def _problems(self) -> list[Table]:
        with_a_fault = [run for run in self.runs if not run.passed or run.faults or run.shared_faults]
        falling = [self._trend_row(item) for item in self.trends if item["falls"]]
        return [
            _runs_table("Runs that failed or found a fault", with_a_fault),
            self._offenders(),
            self._named_by_triage(),
            self._flapping(),
            Table("Getting worse", "These have slowed by at least 5%, and by more than noise.", _OF_TRENDS, falling),
        ]

    def _checks(self) -> list[Table]:
        checks = {check for run in self.runs for check in run.checks}
        return [check_meanings(checks)] if checks else []

    def _offenders(self) -> Table:
        rows = []
        for item in self.offenders:
            failed = [run for run in self.runs if item["host"] in run.faults]
            count = f"{item['failed']} of {item['runs']}"
            rows.append((item["host"], count, ", ".join(item["faults"]), _link(failed[-1]), item["now"]))
        header = ("Host", "Runs failed", "Faults", "Last failure", "Latest verdict")
        return Table("Repeat offenders", "These hosts were bad or unreachable in more than one run.", header, rows)

    def _named_by_triage(self) -> Table:
        rows = [(each["host"], each["times"], each["last"], each["now"] or "untested") for each in self.named_by_triage]
        note = (
            "After a job had failed, its logs pointed to this host first. That is no verdict, but a host that is named "
            "often may have a fault that the tests do not find. A job counts each time that triage reads its logs."
        )
        return Table("Hosts that triage named", note, ("Host", "Times", "Last time", "Latest verdict"), rows)

    def _flapping(self) -> Table:
        rows = []
        for item in self.flapping:
            failed = [self.runs[number] for number in item["failed_in"]]
            dates = ", ".join(f"{run.started:%Y-%m-%d}" for run in failed[-_MOST_DATES:])
            if len(failed) > _MOST_DATES:
                dates = f"{len(failed)} runs, most recently {dates}"
            rows.append((item["host"], item["nic"], dates, _link(failed[-1]) if failed else "", item["link_losses"]))
        note = "These NICs failed again after they had recovered, or keep losing their link."
        header = ("Host", "NIC", "Failed on", "Last failure", "Runs with a new link loss")
        return Table("Flapping NICs", note, header, rows)

    def _steady(self) -> Table:
        rows = [self._trend_row(item) for item in self.trends if not item["falls"]]
        note = "Each is the median of its group. None shows a decline that has lasted for several runs."
        return Table("Other speeds", note, _OF_TRENDS, rows)

    def _trend_row(self, item: Json) -> tuple[str, ...]:
        ends = []
        for number, value in (item["points"][0], item["points"][-1]):
            ends.append(f"{figure(value)} on {self.runs[number].started:%Y-%m-%d}")
        return item["of"], item["test"], *ends, f"{round(100 * item['change']):+}%"


def _runs_table(title: str, runs: Sequence[PastRun]) -> Table:
    rows = []
    for run in reversed(runs):
        good = sum(verdict == "good" for verdict in run.verdicts.values())
        result = Cell(_result(run), is_bad=not run.passed)
        rows.append((_link(run), result, f"{good} of {len(run.verdicts)}", _what_failed(run)))
    return Table(
        title, "The latest is first. Each links to its report.", ("Run", "Result", "Good hosts", "Faults"), rows
    )


def _when(run: PastRun) -> str:
    return f"{run.started:%Y-%m-%d %H:%M}"


def _link(run: PastRun) -> Cell:
    return Cell(_when(run), link=quote(run.page, errors="replace"))


def _result(run: PastRun) -> str:
    return "passed" if run.passed else "failed"


def _what_failed(run: PastRun) -> str:
    sentences = [f"It ended early: {run.stopped}."] if run.stopped else []
    if run.shared_faults:
        sentences.append(f"Faults that no single host explains: {listing(run.shared_faults)}.")
    alike = defaultdict(list)
    for name, verdict in run.verdicts.items():
        if verdict != "good":
            alike[VERDICTS.index(verdict), listing(run.faults.get(name, ()))].append(name)
    for (rank, faults), names in sorted(alike.items()):
        said = f"{all_of(names)} {'is' if len(names) == 1 else 'are'} {VERDICTS[rank]}"
        sentences.append(f"{said} ({faults})." if faults else f"{said}.")
    return " ".join(sentences)
