"""This process's ties to its parent, and its limits."""

from __future__ import annotations

import ctypes
import os
import resource
import select
import signal

_PR_SET_PDEATHSIG = 1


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


def allow_most_files() -> int:
    """Raise this process's limit of open files as far as it may, and return it."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most
