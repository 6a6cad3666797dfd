"""Gather a host's facts. Probes run side by side, and one that hangs is left behind and reported."""

from __future__ import annotations

import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable

from .._core.errors import PreflightError
from .._core.facts import Facts, NotRun
from . import busy, host_lock
from .gpus import read_gpus
from .interfaces import find_management, read_interfaces
from .rdma import read_rdma
from .system import read_limits, read_versions

Probes = dict[str, Callable[[], list[Any]]]


def inspect_host(
    root: Path, *, timeout_s: float, management_interface: str | None = None, reached_at: str | None = None
) -> Facts:
    def gpu_users() -> list[str]:
        nvidia = any(gpu["vendor"] == "nvidia" for gpu in read_gpus(root))
        return busy.nvidia_gpu_users(timeout_s) if nvidia else busy.amd_gpu_users(root)

    probes: Probes = {
        "gpus": lambda: read_gpus(root),
        "gpu_users": gpu_users,
        "rdma": lambda: read_rdma(root),
        "interfaces": lambda: read_interfaces(root),
        "jobs": lambda: busy.training_jobs(root),
    }
    found, not_run = run_probes(probes, timeout_s)
    other_run = ["another preflight run is measuring it"] if host_lock.is_held(root) else []
    return Facts(
        hostname=socket.gethostname(),
        gpus=found["gpus"],
        rdma=found["rdma"],
        interfaces=found["interfaces"],
        management=find_management(root, found["interfaces"], management_interface, reached_at),
        limits=read_limits(),
        versions=read_versions(root),
        busy=other_run or found["jobs"] + found["gpu_users"],
        not_run=not_run,
    )


def run_probes(probes: Probes, timeout_s: float) -> tuple[dict[str, list[Any]], list[NotRun]]:
    found: dict[str, list[Any]] = {}
    failed: dict[str, str] = {}

    def run(name: str) -> None:
        try:
            found[name] = probes[name]()
        except subprocess.TimeoutExpired:
            pass
        except (PreflightError, OSError, ValueError) as error:
            failed[name] = str(error)

    # A read that is stuck in a driver cannot be interrupted, so only a daemon thread can be abandoned.
    threads = [threading.Thread(target=run, args=(name,), daemon=True) for name in probes]
    deadline = time.monotonic() + timeout_s + 0.5  # time for a probe to end the tool that it started
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    answers = dict(found)
    not_run = [
        NotRun(probe=name, reason=failed.get(name, f"no answer in {timeout_s:g} s"), hung=name not in failed)
        for name in probes
        if name not in answers
    ]
    return {name: answers.get(name, []) for name in probes}, not_run
