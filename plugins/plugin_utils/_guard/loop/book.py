"""Keeping the record: events, guard.json and guard.html, and what earlier jobs have recorded."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.secrecy import without_secrets
from ....module_utils._node.files import write_atomically
from ..orders import Orders
from ..record import FILE, Event, Record, now
from .console import Console
from .page import page

_REMEMBERED_S = 14 * 24 * 3600


class Book:
    def __init__(self, orders: Orders, record: Record, console: Console) -> None:
        self._orders, self._record, self._console = orders, record, console

    def masked(self, text: str) -> str:
        return str(without_secrets(text, self._orders.secrets))

    def event(self, text: str) -> None:
        self._record.events.append(Event(now(), self.masked(text)))
        self._console.say(self._record.events[-1].text)

    def save(self) -> None:
        """In the job's own folder, and once more in the report folder, where the job that wrote last is found."""
        record, own = self._record, self._orders.folder
        excluded = ",".join(record.hosts_left_out)
        for folder in (own, own.parent):
            write_atomically(folder / FILE, record.to_text().encode(), 0o644)
            write_atomically(folder / "guard.html", page(record, folder).encode(errors="replace"), 0o644)
        write_atomically(own / "exclude.txt", f"{excluded}\n".lstrip().encode(), 0o644)


def named_by_other_jobs(own: Path) -> Counter[str]:
    """By host, how often triage has named it lately although it passed the tests."""
    named: Counter[str] = Counter()
    for path in own.parent.glob(f"job-*/{FILE}"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # another job's damaged record must not stop ours
            if path.parent != own and time.time() - path.stat().st_mtime < _REMEMBERED_S:
                named += Record.load(path.parent).times_named
    return named
