"""guard.html: the attempts on a timeline, each with its cause, its evidence and the time that it lost."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ....module_utils._core.text import counted
from ..._report.formats.html import render
from ..record import Record, now, seconds_between


class Span(NamedTuple):
    """A time in which an attempt worked, in percent of the whole job."""

    number: int
    left: float
    width: float


def page(record: Record, folder: Path) -> str:
    def link(path: str) -> str:
        return quote(os.path.relpath(path, folder), errors="replace")

    until = record.finished or now()
    lost_s = sum(attempt.lost_s or 0 for attempt in record.attempts)
    return render(
        "guard.html.j2",
        title=f"Job {record.job}: {record.result or 'It is still running, or was killed.'}",
        record=record,
        command=shlex.join(record.command),
        summary=f"{counted(len(record.attempts), 'attempt')}, {minutes(lost_s)} lost.",
        spans=_spans(record, until),
        until=until,
        link=link,
        minutes=minutes,
        clock=clock,
        basename=os.path.basename,
    )


def minutes(seconds: float) -> str:
    return f"{seconds / 60:.1f} minutes"


def clock(time: str) -> str:
    return time[:19].replace("T", " ")


def _spans(record: Record, until: str) -> list[Span]:
    whole_s = max(1.0, seconds_between(record.started, until))
    spans = []
    for attempt in record.attempts:
        left = 100 * seconds_between(record.started, attempt.started) / whole_s
        width = 100 * seconds_between(attempt.started, attempt.worked_until or until) / whole_s
        spans.append(Span(attempt.number, round(left, 2), round(max(0.2, width), 2)))
    return spans
