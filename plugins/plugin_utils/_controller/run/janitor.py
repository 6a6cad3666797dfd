"""Detached processes that clean up after a run, however the controller ends."""

from __future__ import annotations

import os
import signal
import syslog
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable

_TRIES, _BETWEEN_TRIES_S = 3, 10


def start_janitor(controller_pid: int, clean_up: Callable[[], None]) -> str:
    """It gives back what a run has taken from a scheduler.

    Returns a file to delete once all has been given back. It is not among Ansible's, which go when that ends.
    """
    descriptor, wanted = tempfile.mkstemp(prefix="preflight-janitor-")
    os.close(descriptor)

    def unless_dismissed() -> None:
        try:
            os.unlink(wanted)
        except FileNotFoundError:
            return
        for __ in range(_TRIES - 1):  # a scheduler may be busy for a moment
            with suppress(Exception):
                clean_up()
                return
            time.sleep(_BETWEEN_TRIES_S)
        clean_up()

    when_either_is_gone(controller_pid, Path(wanted), unless_dismissed)
    return wanted


def when_either_is_gone(pid: int, path: Path, work: Callable[[], None]) -> None:
    """Returns at once. The process that waits has no terminal, so a failure of `work` goes to the system log."""
    if os.fork():
        return
    try:
        _detach()
        while path.exists() and is_running(pid):
            time.sleep(0.1)
        work()
    except Exception as error:
        syslog.syslog(syslog.LOG_ERR, f"gpufleet.preflight could not clean up after process {pid}: {error!r}")
    finally:
        os._exit(0)


def _detach() -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):  # systemd and Slurm send them to all at once
        signal.signal(number, lambda *__: None)
    # Whoever reads our output or sockets would wait for this process too.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in os.listdir("/dev/fd"):
        os.dup2(nothing, int(descriptor))


def is_running(pid: int) -> bool:
    """One that was killed stays a zombie until its parent asks."""
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
