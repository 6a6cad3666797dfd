"""A process that gives back what a run has taken from a scheduler, however the controller ends."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import Callable


def start_janitor(controller_pid: int, clean_up: Callable[[], None]) -> str:
    """Returns a file to delete once all has been given back. It is not among Ansible's, which go when that ends."""
    descriptor, wanted = tempfile.mkstemp(prefix="preflight-janitor-")
    os.close(descriptor)
    if os.fork():
        return wanted
    try:
        os.setsid()
        os.closerange(0, 4096)  # whoever reads our output would wait for this process too
        for __ in range(3):
            os.open(os.devnull, os.O_RDWR)
        while os.path.exists(wanted) and _is_running(controller_pid):
            time.sleep(0.1)
        os.unlink(wanted)  # which ends this process, if it is no longer wanted
        clean_up()
    finally:
        os._exit(0)


def _is_running(pid: int) -> bool:
    """One that was killed stays a zombie until its parent asks."""
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
