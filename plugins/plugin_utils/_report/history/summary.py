"""What many runs show together: repeat offenders, flapping NICs and trends."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json, without_collecting
from ....module_utils._core.text import counted, natural
from ....module_utils._node.files import write_atomically
from ..storage.runs import is_a_copy, reached_nobody
from ..storage.stored import load_report, reading
from .essence import FAILED, PastRun, essence
from .packed import HostPart
from .pages import HistoryPages
from .trends import trends
from .triaged import Naming, read_namings


class History:
    def __init__(self, runs: list[PastRun], unread: list[str], namings: Sequence[Naming] = ()) -> None:
        self._namings = namings
        self._runs, self._unread = sorted(runs, key=lambda run: run.started), unread

    def offenders(self) -> list[Json]:
        seen = defaultdict(list)
        for run in self._runs:
            for host in (host for host, verdict in run.verdicts.items() if verdict != "untested"):
                seen[host].append(run)
        found: list[Json] = []
        for host, runs in seen.items():
            failed = [run for run in runs if run.verdicts[host] in FAILED]
            if len(failed) > 1:
                faults = sorted({fault for run in failed for fault in run.faults[host]})
                now = runs[-1].verdicts[host]
                found.append({"host": host, "failed": len(failed), "runs": len(runs), "faults": faults, "now": now})
        return sorted(found, key=lambda item: (-item["failed"], natural(item["host"])))

    def named_by_triage(self) -> list[Json]:
        days = defaultdict(list)
        for host, day in self._namings:
            days[host].append(day)
        found: list[Json] = []
        for host, own in days.items():
            verdicts = (run.verdicts.get(host, "untested") for run in reversed(self._runs))
            now = next((verdict for verdict in verdicts if verdict != "untested"), None)
            found.append({"host": host, "times": len(own), "last": max(own).isoformat(), "now": now})
        return sorted(found, key=lambda item: (-item["times"], natural(item["host"])))

    def flapping(self) -> list[Json]:
        """It failed again after it had recovered, or its link went down between two pairs of runs."""
        states: dict[HostPart, str] = defaultdict(str)
        last_count: dict[HostPart, float] = {}
        losses: Counter[HostPart] = Counter()
        failed_in = defaultdict(list)
        for number, run in enumerate(self._runs):
            for part, sound in run.nics:
                states[part] += "." if sound else "x"
                if not sound:
                    failed_in[part].append(number)
            for part, count in run.link_losses:
                if count > last_count.get(part, count):
                    losses[part] += 1
                last_count[part] = count
        return [
            {
                "host": part[0],
                "nic": part[1],
                "runs": states[part][-40:],
                "failed_in": failed_in[part],
                "link_losses": losses[part],
            }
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

    @cached_property
    def _pages(self) -> HistoryPages:
        lists = self.offenders(), self.named_by_triage(), self.flapping(), self.trends()
        return HistoryPages(self.title, self._runs, *lists, self._unread)

    def markdown(self) -> str:
        return self._pages.markdown()

    def html(self) -> str:
        return self._pages.html()


def read_history(reports: Path) -> History:
    runs, unread = {}, []
    # By folder name, so that runs of one second keep their order.
    for path in sorted(reports.rglob("report.json"), key=lambda path: natural(str(path.parent))):
        try:
            runs.update(_read_run(reports, path))
        except PreflightError as error:
            unread.append(str(error))
    if not runs:
        why = " ".join(unread[:3]) or "Copies that were judged again or anonymized do not count."
        raise PreflightError(f"there is no readable run in {reports}. {why}")
    return History(list(runs.values()), unread, read_namings(reports, unread))


@without_collecting()
def _read_run(reports: Path, path: Path) -> dict[str, PastRun]:
    """By its id. A copy of a run gives nothing."""
    report = load_report(path)
    if is_a_copy(report.run, path.parent):
        return {}
    if reached_nobody(report):
        raise PreflightError(f"{path.parent} is a run that reached no host.")
    with reading(path):
        return {report.run.id: essence(report, path.with_name("report.html").relative_to(reports).as_posix())}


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
