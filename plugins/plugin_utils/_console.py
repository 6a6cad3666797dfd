"""Write to Ansible's console, from the main process or from a worker."""

from __future__ import annotations

import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ansible import constants
from ansible.utils.display import Display

from ..module_utils._core.text import printable
from ._controller.run.journal import Journal
from ._controller.run.progress import Progress

_ERASE_THE_LINE = "\r\x1b[K"
_COLOURS = {"good": "COLOR_OK", "bad": "COLOR_ERROR", "warn": "COLOR_CHANGED"}


@dataclass
class Screen:
    """The callback sets it in the main process. Workers inherit it, and have no terminal of their own to ask."""

    is_ours: bool = False  # Ansible's own lines are left out
    columns: int = 0  # of the terminal, or 0 where the output is a log

    def take(self) -> None:
        self.is_ours = True
        self.columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 0

    def give_back(self) -> None:
        erase_progress()
        self.is_ours, self.columns = False, 0


SCREEN = Screen()


def _write(text: str, colour: str | None = None, **options: bool) -> None:
    """Ctrl-C waits for it: a worker that dies as it writes to Ansible's queue keeps that locked, and Ansible hangs."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        Display().display(text, color=colour, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def erase_progress() -> None:
    if SCREEN.columns:
        _write(_ERASE_THE_LINE, newline=False, screen_only=True)


def show_line(line: str, colour: str | None = None) -> None:
    erase_progress()
    _write(line, colour)


def show_progress(journal: Journal, progress: Progress) -> None:
    """A terminal has one line that is drawn again. A log gets a few lines, or all where Ansible prints its own."""
    if journal.shared.silent:
        return
    line = f"preflight: {printable(progress.text)}"
    if SCREEN.columns and progress.stage:
        _write(_ERASE_THE_LINE + _shortened(line, SCREEN.columns - 1), newline=False, screen_only=True)
        return
    is_for_the_log = journal.progress.takes_a_line(progress)
    is_beside_ansibles_own = not SCREEN.is_ours and progress.stage in ("rounds", "soak", "tuning")
    if is_for_the_log or is_beside_ansibles_own:
        show_line(line, constants.COLOR_SKIP)


def _shortened(line: str, columns: int) -> str:
    """A line that wraps cannot be drawn again. Its end is kept, which has the time left."""
    if len(line) <= columns:
        return line
    kept = max(1, (columns - 3) // 2)
    return f"{line[:kept]}...{line[-kept:]}"


@contextmanager
def counting_down(journal: Journal, stage: str) -> Iterator[None]:
    """Keeps a terminal's line up to date during a long step."""
    has_ended = threading.Event()

    def draw() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they must interrupt the step itself
        while SCREEN.columns and not has_ended.wait(1):
            show_progress(journal, journal.progress.of(stage))

    drawing = threading.Thread(target=draw, daemon=True)
    drawing.start()
    try:
        yield
    finally:
        has_ended.set()
        drawing.join()


def warn(lines: Iterable[str]) -> None:
    for line in dict.fromkeys(lines):
        show_line(f"[WARNING]: {printable(line)}", constants.COLOR_WARN)


def show_summary(lines: Iterable[tuple[str, str]]) -> None:
    for tone, line in lines:
        show_line(line, getattr(constants, _COLOURS[tone]) if tone in _COLOURS else None)
