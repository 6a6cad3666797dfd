"""The summary that ends a run."""

from __future__ import annotations

import textwrap
from pathlib import Path

from ...module_utils._core.records import Json
from .problems import left_out, printable, problems, verdict_line

_MOST_PROBLEMS = 12
_WRAPPER = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)


def summary(report: Json, folder: Path, *, silent: bool) -> list[tuple[str, str]]:
    """Lines, each with its tone: `good`, `bad`, `warn` or `plain`."""
    lines = []
    found = problems(report)
    for problem in found[:_MOST_PROBLEMS]:
        tone = "bad" if problem.verdict in ("bad", "unreachable") else "warn"
        lines.append((tone, printable(f"{problem.headline}  [{problem.check}]")))
        lines += [("plain", _WRAPPER.fill(printable(text))) for text in (problem.message, f"To do: {problem.remedy}")]
    if len(found) > _MOST_PROBLEMS:
        lines.append(("warn", f"{len(found) - _MOST_PROBLEMS} more in the report."))
    lines += [("plain", printable(note)) for note in left_out(report)[:_MOST_PROBLEMS]]
    ending = [
        ("good" if report["passed"] else "bad", printable(verdict_line(report))),
        ("plain", f"Report: {folder / 'report.md'}"),
    ]
    return ending if silent else lines + ending
