"""The summary that ends a run."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._core.report import Report
from ...module_utils._core.text import printable
from .content import acceptance, criteria, soaks
from .content.omissions import left_out
from .content.problems import problems, verdict_line
from .content.tuning import tuned_groups
from .storage.other_disks import how_to_put_back, where_written

_MOST_PROBLEMS = 12
_WRAPPER = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)


def summary(report: Report, folder: Path, *, silent: bool) -> list[tuple[str, str]]:
    """Lines, each with its tone: `good`, `bad`, `warn` or `plain`."""
    lines, written = [], where_written(report, folder)
    found = problems(report)
    for problem in found[:_MOST_PROBLEMS]:
        lines.append((problem.tone, printable(f"{problem.headline}  [{problem.check}]")))
        texts = (*problem.evidence(most=3), f"To do: {problem.remedy}")
        lines += [("plain", _WRAPPER.fill(printable(text))) for text in texts]
    if len(found) > _MOST_PROBLEMS:
        lines.append(("warn", f"{len(found) - _MOST_PROBLEMS} more in the report."))
    lines += [("plain", printable(note)) for note in left_out(report)[:_MOST_PROBLEMS]]
    tuned = tuned_groups(report)
    lines += [("plain", printable(line)) for each in tuned for line in each.summary_lines()]
    if any(each.has_a_better_variant for each in tuned):
        lines.append(("plain", f"To adopt the winners: -e @{written / 'tuned.yml'}"))
    lines += _of_an_acceptance(report, written)
    lines += [("warn", printable(error)) for error in report.output_errors]
    ending = [("good" if report.passed else "bad", printable(verdict_line(report))), *_where_to_look(report, folder)]
    return ending if silent else lines + ending


def _where_to_look(report: Report, folder: Path) -> Iterator[tuple[str, str]]:
    if report.kept_in:
        kept = Path(report.kept_in)
        yield "bad", report.unwritten or f"The disk of {folder} is full, so the report there is incomplete."
        for line in how_to_put_back(kept, folder):
            yield "plain", line
        page = "report.html" if (kept / "report.html").exists() else "report.json"
        yield "plain", f"Report: {kept / page}"
    elif report.unwritten:
        yield "bad", f"No report: {report.unwritten} No other disk had room for it either."
    elif any(error.startswith("report.html") for error in report.output_errors):
        yield "plain", f"Report: {folder / 'report.json'}"
    else:
        yield "plain", f"Report: {folder / 'report.html'}"


def _of_an_acceptance(report: Report, folder: Path) -> Iterator[tuple[str, str]]:
    for line in (*soaks.summary_lines(report), *criteria.summary_lines(report)):
        yield "plain", printable(line)
    if report.run.shared.accept and (report.kept_in or not report.unwritten):
        sheet = acceptance.sheet_of(report)
        yield acceptance.tone(sheet), printable(acceptance.headline(sheet))
        yield "plain", f"Acceptance report: {folder / 'acceptance.html'}"
