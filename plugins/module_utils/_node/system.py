"""Limits and software versions."""

from __future__ import annotations

import platform
import resource
from pathlib import Path

from . import sysfs


def read_limits() -> dict[str, int | str]:
    limits = {"memlock_bytes": resource.RLIMIT_MEMLOCK, "open_files": resource.RLIMIT_NOFILE}
    soft = {name: resource.getrlimit(limit)[0] for name, limit in limits.items()}
    return {name: "unlimited" if value == resource.RLIM_INFINITY else value for name, value in soft.items()}


def read_versions(root: Path) -> dict[str, str | None]:
    return {
        "kernel": platform.release(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "nvidia_driver": sysfs.text(root / "sys/module/nvidia/version"),
        "amdgpu_driver": sysfs.text(root / "sys/module/amdgpu/version"),
        "rocm": sysfs.text(root / "opt/rocm/.info/version"),
    }
