"""A deadline for one host's step, since SSH to a frozen host waits for ever."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Stalled(BaseException):
    """Not an Exception, which Ansible's connection code would catch and retry."""


@contextmanager
def deadline(seconds: float, journal: Path | None = None) -> Iterator[None]:
    """Also gives up when the controller is killed, which Ansible's worker processes would not notice.

    A process whose parent is not the controller gives the run's journal, which is erased when the controller is gone.
    """
    parent, end = os.getppid(), time.monotonic() + seconds

    def is_abandoned() -> bool:
        return not journal.exists() if journal else os.getppid() != parent

    def tick(*__: object) -> None:
        if is_abandoned() or time.monotonic() > end:
            _end_children()
            raise Stalled

    previous = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        if is_abandoned():
            os._exit(1)


def _end_children() -> None:
    # An Ansible worker leads a process group that holds only what it started.
    if os.getpgrp() == os.getpid():
        previous = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        signal.signal(signal.SIGTERM, previous)
