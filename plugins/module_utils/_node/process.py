"""This process's ties to its parent, and its limits."""

from __future__ import annotations

import ctypes
import os
import resource
import select
import signal
import time
from contextlib import suppress
from pathlib import Path

from .._core.errors import PreflightError
from . import sysfs

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_OWN_FILES = 24


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process, even a stopped one, when the thread that forked it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent_pid:
        os._exit(1)


def nobody_is_listening() -> bool:
    """Whether standard output has lost its reader, as when the controller's SSH session has ended."""
    poller = select.poll()
    poller.register(1, 0)
    return bool(poller.poll(0))


def need_files(connections: int) -> None:
    """Raise this process's limit of open files as far as it may. That must leave room for so many connections."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if connections + _OWN_FILES > most:
        raise PreflightError(
            f"leading these hosts takes {connections + _OWN_FILES} open files, and the hard limit is {most}. "
            "Raise nofile in limits.conf, or LimitNOFILE in slurmd's service."
        )


def adopt_orphans() -> None:
    """All that this process starts then stays below it, even what leaves its session."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def ask_descendants_to_end(patience_s: float) -> None:
    """After `adopt_orphans`. Each child's process group gets SIGTERM once, and this returns when all have ended.

    A program may have to stop work that runs elsewhere on its behalf, as dcgmi does in DCGM's host engine.
    """
    deadline, asked = time.monotonic() + patience_s, set()
    while (children := _children()) and time.monotonic() < deadline:
        for pid in children:
            with suppress(OSError):  # it may have become another user's
                group = os.getpgid(pid)
                target = pid if group == os.getpgrp() else -group
                if target not in asked:
                    asked.add(target)
                    os.kill(target, signal.SIGTERM)
            with suppress(OSError):
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)


def end_descendants() -> None:
    """After `adopt_orphans`. Only children are killed, whose ids cannot pass to strangers; theirs then become ours."""
    while children := _children():
        for pid in children:
            with suppress(OSError):  # it may have become another user's
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with suppress(OSError):
                os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for process in sysfs.children(Path("/proc")):
        status = sysfs.text(process / "stat") if process.name.isdecimal() else None
        if status and status.rpartition(")")[2].split()[1] == str(os.getpid()):
            found.append(int(process.name))
    return found
