"""A table, as Markdown, HTML, the PDF and a ticket all take it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    """Text with more to it, for the formats that can show that."""

    text: str
    is_bad: bool = False
    share: float | None = None  # of a bar's full length
    link: str | None = None  # a URL, already quoted
    is_host: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
