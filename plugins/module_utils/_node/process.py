"""This process's ties to its parent, and its limits."""

from __future__ import annotations

import ctypes
import os
import resource
import select
import signal

from .._core.errors import PreflightError

_PR_SET_PDEATHSIG = 1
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
