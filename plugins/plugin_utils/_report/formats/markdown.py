"""`report.md`, to paste into a ticket."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....module_utils._core.text import printable
from ..content.figures import Figures
from ..content.outline import Card, Heading, Items, outline
from ..content.problems import verdict_line
from ..content.table import Cell, Table
from ..content.tables import all_tables


def markdown(figures: Figures) -> str:
    blocks = [f"# {escaped(verdict_line(figures.report))}", *_summary(figures), *map(section, all_tables(figures))]
    return "\n\n".join(blocks) + "\n"


def _summary(figures: Figures) -> Iterator[str]:
    for block in outline(figures):
        if isinstance(block, Heading):
            yield f"## {escaped(block.text)}"
        elif isinstance(block, Card):
            yield f"**{escaped(block.headline)}** (`{block.check}`). {escaped(' '.join(block.sentences))}"
        elif isinstance(block, Items):
            yield "\n".join(f"- {escaped(line)}" for line in block.lines)
        elif isinstance(block, Table):
            yield section(block, level=3)
        else:
            yield escaped(block)


def escaped(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", printable(str(value)))


def _cell(value: object) -> str:
    if isinstance(value, Cell) and value.link:
        return f"[{escaped(value)}]({value.link})"
    return escaped(value)


def section(table: Table, level: int = 2) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    grid = "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)
    return "\n\n".join(filter(None, (f"{'#' * level} {escaped(table.title)}", escaped(table.note), grid)))
