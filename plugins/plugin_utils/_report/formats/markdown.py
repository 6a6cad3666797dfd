"""`report.md`, to paste into a ticket."""

from __future__ import annotations

import re

from ....module_utils._core.text import printable
from ..content import soaks
from ..content.figures import Figures
from ..content.problems import left_out, problems, run_line, verdict_line
from ..content.tables import Table, all_tables


def markdown(figures: Figures) -> str:
    report = figures.report
    blocks = [f"# {escaped(verdict_line(report))}", escaped(run_line(report))]
    blocks += map(escaped, soaks.summary_lines(report))
    for problem in problems(report):
        evidence = " ".join(problem.evidence(most=5))
        blocks.append(f"**{escaped(problem.headline)}** (`{problem.check}`). {escaped(f'{evidence} {problem.remedy}')}")
    if notes := left_out(report):
        blocks.append("\n".join(f"- {escaped(note)}" for note in notes))
    return "\n\n".join([*blocks, *map(section, all_tables(figures))]) + "\n"


def escaped(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", printable(str(value)))


def section(table: Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    grid = "\n".join("| " + " | ".join(map(escaped, line)) + " |" for line in lines)
    return "\n\n".join(filter(None, (f"## {escaped(table.title)}", escaped(table.note), grid)))
