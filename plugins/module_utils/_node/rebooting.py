"""Reboot this host, and tell one boot from the next."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
from pathlib import Path

from .._core.records import Json
from .._core.text import last_lines
from . import host_lock, sysfs
from .busy import running_jobs
from .stuck import read_stuck

_ROOT = Path("/")
_TO_WAKE_UP_S = 5


def boot_id() -> str | None:
    return sysfs.text(_ROOT / "proc/sys/kernel/random/boot_id")


def look() -> Json:
    return {"boot_id": boot_id(), "hostname": socket.gethostname(), "jobs": _jobs(), "is_starting": _is_starting()}


def reboot(if_boot_id: str) -> Json:
    """A request that arrives twice reboots once, because the second finds another boot id."""
    if boot_id() != if_boot_id:
        return {}
    if jobs := _jobs():
        return {"refused": jobs[0]}
    program = shutil.which("shutdown", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not program:
        return {"refused": "it has no shutdown command"}
    done = subprocess.run([program, "-r", "now"], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode > 0:  # below 0, the reboot itself has ended it
        return {"refused": f"shutdown failed: {last_lines(done.stdout + done.stderr)}"}
    return {}


def _jobs() -> list[str]:
    """Also those that were started past the scheduler."""
    stuck = [process["pid"] for process in read_stuck(_ROOT, _TO_WAKE_UP_S)]
    jobs = running_jobs(_ROOT, None, stuck)
    if host_lock.is_held(_ROOT):
        jobs.append("a preflight run is testing it")
    return jobs


def _is_starting() -> bool:
    """sshd answers before the GPUs' driver and fabric manager are ready."""
    if not shutil.which("systemctl"):
        return False
    state = subprocess.run(["systemctl", "is-system-running"], capture_output=True, text=True, check=False).stdout
    return state.strip() in ("initializing", "starting")
