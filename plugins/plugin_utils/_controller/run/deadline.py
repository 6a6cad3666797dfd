"""A deadline for one host's step, since SSH to a frozen host waits for ever."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stalled(BaseException):
    """Not an Exception, which Ansible's connection code would catch and retry."""


@contextmanager
def deadline(seconds: float, controller_pid: int | None = None) -> Iterator[None]:
    """Also gives up when the controller is killed, which Ansible's worker processes would not notice.

    `controller_pid` is for a process whose parent is not the controller.
    """
    parent, end = os.getppid(), time.monotonic() + seconds

    def is_abandoned() -> bool:
        return not _exists(controller_pid) if controller_pid else os.getppid() != parent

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


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _end_children() -> None:
    # An Ansible worker leads a process group that holds only what it started.
    if os.getpgrp() == os.getpid():
        previous = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        signal.signal(signal.SIGTERM, previous)
