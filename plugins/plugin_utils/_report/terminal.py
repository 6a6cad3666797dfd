"""The summary that ends a run."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._core.report import Report
from ...module_utils._core.soak import SOAK
from ...module_utils._core.text import printable
from . import acceptance, soaks, tuning
from .problems import left_out, problems, verdict_line

_MOST_PROBLEMS = 12
_WRAPPER = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)


def summary(report: Report, folder: Path, *, silent: bool) -> list[tuple[str, str]]:
    """Lines, each with its tone: `good`, `bad`, `warn` or `plain`."""
    lines = []
    found = problems(report)
    for problem in found[:_MOST_PROBLEMS]:
        lines.append((problem.tone, printable(f"{problem.headline}  [{problem.check}]")))
        texts = (*problem.evidence(most=3), f"To do: {problem.remedy}")
        lines += [("plain", _WRAPPER.fill(printable(text))) for text in texts]
    if len(found) > _MOST_PROBLEMS:
        lines.append(("warn", f"{len(found) - _MOST_PROBLEMS} more in the report."))
    lines += [("plain", printable(note)) for note in left_out(report)[:_MOST_PROBLEMS]]
    lines += [("plain", printable(line)) for line in tuning.summary_lines(report)]
    if report.tuning:
        lines.append(("plain", f"To adopt the winners: -e @{folder / 'tuned.yml'}"))
    lines += _of_an_acceptance(report, folder)
    lines += [("warn", printable(error)) for error in report.output_errors]
    page = "report.json" if any(error.startswith("report.html") for error in report.output_errors) else "report.html"
    ending = [
        ("good" if report.passed else "bad", printable(verdict_line(report))),
        ("bad", f"No report: {report.unwritten}") if report.unwritten else ("plain", f"Report: {folder / page}"),
    ]
    return ending if silent else lines + ending


def _of_an_acceptance(report: Report, folder: Path) -> Iterator[tuple[str, str]]:
    for line in soaks.summary_lines(report):
        yield "plain", printable(line)
    for name, wanted, status, text, hosts in acceptance.criteria_table(list(report.criteria)).rows:
        if status != "not run" and name != SOAK:
            yield "plain", printable(f"{name}, {wanted}: {status}; at worst {text}, on {hosts}.")
    if report.run.shared.accept and not report.unwritten:
        sheet = acceptance.sheet_of(report)
        yield "bad" if acceptance.objections(sheet) else "good", printable(acceptance.headline(sheet))
        yield "plain", f"Sheet: {folder / 'acceptance.html'}"
