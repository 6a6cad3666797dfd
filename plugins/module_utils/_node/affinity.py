"""Keep a process on the CPUs of its device's NUMA node, so that its memory lies there too."""

from __future__ import annotations

import os
import re
from pathlib import Path

from . import sysfs


def local_cpus(root: Path, pci: str | None) -> set[int]:
    """Those near a device that this process may use. Empty where sysfs does not say, or it may use none of them."""
    listed = sysfs.text(root / "sys/bus/pci/devices" / pci / "local_cpulist") if pci else None
    spans = [(int(first), int(last or first)) for first, last in re.findall(r"([0-9]+)(?:-([0-9]+))?", listed or "")]
    return {cpu for cpu in os.sched_getaffinity(0) if any(first <= cpu <= last for first, last in spans)}


def bind_near(root: Path, pci: str | None) -> None:
    """Binds the calling thread, and those that it starts from now on."""
    cpus = local_cpus(root, pci)
    if cpus:
        os.sched_setaffinity(0, cpus)
