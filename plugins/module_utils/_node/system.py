"""Limits, software versions and the operating system's settings."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import resource
import shutil
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from .._core.facts import Gpu, Limits, System, Versions
from .._core.gpu_vendors.known import GPU_VENDORS
from . import sysfs
from .gpus import are_some_denied, reader_for
from .mounts import leads_into

_PEER_MEMORY = (
    "sys/module/nvidia_peermem",
    "sys/kernel/mm/memory_peers/*",
    "sys/kernel/memory_peers/*",
    "sys/memory_peers/*",
)
_ONE_GPU = re.compile(r"(?:^|,) *(?:[0-9]|GPU-)")  # by its number or its UUID


def read_limits() -> Limits:
    return Limits(memlock_bytes=_soft_limit(resource.RLIMIT_MEMLOCK), open_files=_soft_limit(resource.RLIMIT_NOFILE))


def _soft_limit(kind: int) -> int | str:
    value = resource.getrlimit(kind)[0]
    return "unlimited" if value == resource.RLIM_INFINITY else value


def available_memory_bytes() -> int:
    line = re.search(r"MemAvailable: *([0-9]+) kB", Path("/proc/meminfo").read_text())
    return int(line[1]) * 1024 if line else 0


def read_versions(root: Path, hung_folders: Sequence[str] = ()) -> Versions:
    versions: dict[str, str | None] = {
        "kernel": platform.release(),
        "machine": platform.machine(),
        "python": platform.python_version(),
    }
    for vendor in GPU_VENDORS:
        for fact, (__, path) in vendor.versions.items():
            versions[fact] = None if leads_into(root, f"/{path}", hung_folders) else sysfs.text(root / path)
    return cast(Versions, versions)


def read_system(root: Path, gpus: Sequence[Gpu]) -> System:
    system: System = {
        "instance": _instance(root),
        "cpus": len(os.sched_getaffinity(0)),
        "serial": sysfs.text(root / "sys/class/dmi/id/product_serial"),
        "product": sysfs.text(root / "sys/class/dmi/id/product_name"),
        "free_bytes": {
            f"/{name}": shutil.disk_usage(root / name).free for name in ("", "tmp", "dev/shm") if (root / name).is_dir()
        },
        "hostname_address": _listed_address(root),
        "firewall": _firewall(root),
        "numa_balancing": sysfs.integer(root / "proc/sys/kernel/numa_balancing"),
    }
    return {**system, **_gpu_support(root, gpus)} if gpus else system


def _instance(root: Path) -> str | None:
    """Clones of a running virtual machine share its boot id, so the interfaces' hardware addresses count too."""
    boot, network = sysfs.text(root / "proc/sys/kernel/random/boot_id"), sysfs.link_name(root / "proc/self/ns/net")
    if not boot or not network:
        return None
    entries = sorted(sysfs.children(root / "sys/class/net"))
    addresses = [sysfs.text(entry / "address") for entry in entries if (entry / "device").exists()]
    return hashlib.sha256(repr((boot, network, addresses)).encode()).hexdigest()[:16]


def _gpu_support(root: Path, gpus: Sequence[Gpu]) -> System:
    reader = reader_for(gpus)
    support = reader.support(root)
    kernel = tuple(map(int, re.findall(r"[0-9]+", platform.release())[:2]))
    return {
        **support,
        "gpus_withheld": _are_some_masked(len(gpus)) or are_some_denied(root, reader.vendor),
        "virtual": " hypervisor" in (sysfs.text(root / "proc/cpuinfo") or ""),
        "iommu": sysfs.text(root / "sys/bus/pci/devices" / gpus[0]["pci"] / "iommu_group/type"),
        "peer_memory": _has_peer_memory(root, reader.vendor.peer_memory_symbol),
        "dma_buf": support.get("dma_buf", False) and kernel >= (5, 12),
    }


def _are_some_masked(on_the_bus: int) -> bool:
    """Slurm sets CUDA_VISIBLE_DEVICES also for a whole node. A word such as `all` means only what a container got."""
    for name, mask in os.environ.items():
        if name.endswith("_VISIBLE_DEVICES") and len(_ONE_GPU.findall(mask)) < on_the_bus:
            return True
    return False


def _has_peer_memory(root: Path, symbol: str | None) -> bool:
    if any(any(root.glob(f"{pattern}/version")) for pattern in _PEER_MEMORY):
        return True
    return symbol is not None and symbol in (sysfs.text(root / "proc/kallsyms") or "")


def _listed_address(root: Path) -> str | None:
    """From /etc/hosts alone, where Debian's 127.0.1.1 comes from. A name server could keep us waiting."""
    rows = (line.partition("#")[0].split() for line in (sysfs.text(root / "etc/hosts") or "").splitlines())
    return next((row[0] for row in rows if socket.gethostname() in row[1:]), None)


def _firewall(root: Path) -> str | None:
    if re.search(r"^ENABLED=yes", sysfs.text(root / "etc/ufw/ufw.conf") or "", re.MULTILINE):
        return "ufw"
    return "firewalld" if os.path.exists(root / "run/firewalld.pid") else None
