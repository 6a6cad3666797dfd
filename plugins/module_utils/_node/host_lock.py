"""One preflight run at a time on a host.

The lock is an abstract Unix socket: every user sees it, it needs no file, and it ends with its process.
"""

from __future__ import annotations

import errno
import socket
import time
from pathlib import Path

from . import sysfs

_NAME = "gpufleet.preflight.runner"


def acquire(wait_s: float = 0) -> socket.socket | None:
    deadline = time.monotonic() + wait_s
    lock = socket.socket(socket.AF_UNIX)
    while True:
        try:
            lock.bind(f"\0{_NAME}")
            return lock
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        if time.monotonic() >= deadline:
            lock.close()
            return None
        time.sleep(0.1)


def is_held(root: Path) -> bool:
    """Look without taking it, which would turn another run away."""
    return f"@{_NAME}" in (sysfs.text(root / "proc/net/unix") or "").split()
