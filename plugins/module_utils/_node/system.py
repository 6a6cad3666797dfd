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

from .._core.facts import Gpu, Limits, System, Versions
from . import sysfs

_PEER_MEMORY = (
    "sys/module/nvidia_peermem",
    "sys/kernel/mm/memory_peers/*",
    "sys/kernel/memory_peers/*",
    "sys/memory_peers/*",
)


def read_limits() -> Limits:
    return Limits(memlock_bytes=_soft_limit(resource.RLIMIT_MEMLOCK), open_files=_soft_limit(resource.RLIMIT_NOFILE))


def _soft_limit(kind: int) -> int | str:
    value = resource.getrlimit(kind)[0]
    return "unlimited" if value == resource.RLIM_INFINITY else value


def available_memory_bytes() -> int:
    line = re.search(r"MemAvailable: *([0-9]+) kB", Path("/proc/meminfo").read_text())
    return int(line[1]) * 1024 if line else 0


def read_versions(root: Path) -> Versions:
    return {
        "kernel": platform.release(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "nvidia_driver": sysfs.text(root / "sys/module/nvidia/version"),
        "amdgpu_driver": sysfs.text(root / "sys/module/amdgpu/version"),
        "rocm": sysfs.text(root / "opt/rocm/.info/version"),
    }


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
    return {**system, **_gpu_support(root, gpus[0])} if gpus else system


def _instance(root: Path) -> str | None:
    """Clones of a running virtual machine share its boot id, so the interfaces' hardware addresses count too."""
    boot, network = sysfs.text(root / "proc/sys/kernel/random/boot_id"), sysfs.link_name(root / "proc/self/ns/net")
    if not boot or not network:
        return None
    entries = sorted(sysfs.children(root / "sys/class/net"))
    addresses = [sysfs.text(entry / "address") for entry in entries if (entry / "device").exists()]
    return hashlib.sha256(repr((boot, network, addresses)).encode()).hexdigest()[:16]


def _gpu_support(root: Path, gpu: Gpu) -> System:
    peer_memory = any(any(root.glob(f"{pattern}/version")) for pattern in _PEER_MEMORY)
    if gpu["vendor"] == "amd" and not peer_memory:
        peer_memory = "ib_register_peer_memory_client" in (sysfs.text(root / "proc/kallsyms") or "")
    kernel = tuple(map(int, re.findall(r"[0-9]+", platform.release())[:2]))
    open_driver = gpu["vendor"] == "amd" or "Open" in (sysfs.text(root / "proc/driver/nvidia/version") or "")
    names = {sysfs.text(process / "comm") for process in root.glob("proc/[0-9]*")}
    return {
        "gpus_withheld": any(name.endswith("_VISIBLE_DEVICES") for name in os.environ),  # as in a part of a Slurm node
        "virtual": " hypervisor" in (sysfs.text(root / "proc/cpuinfo") or ""),
        "iommu": sysfs.text(root / "sys/bus/pci/devices" / gpu["pci"] / "iommu_group/type"),
        "peer_memory": peer_memory,
        "dma_buf": open_driver and kernel >= (5, 12),
        "nvswitches": len(sysfs.children(root / "proc/driver/nvidia-nvswitch/devices")),
        # Only a view that includes the kernel's threads is sure to include the service.
        "fabric_manager": any("nv-fabricmanage" in (name or "") for name in names) if "kthreadd" in names else None,
    }


def _listed_address(root: Path) -> str | None:
    """From /etc/hosts alone, where Debian's 127.0.1.1 comes from. A name server could keep us waiting."""
    rows = (line.partition("#")[0].split() for line in (sysfs.text(root / "etc/hosts") or "").splitlines())
    return next((row[0] for row in rows if socket.gethostname() in row[1:]), None)


def _firewall(root: Path) -> str | None:
    if re.search(r"^ENABLED=yes", sysfs.text(root / "etc/ufw/ufw.conf") or "", re.MULTILINE):
        return "ufw"
    return "firewalld" if os.path.exists(root / "run/firewalld.pid") else None
