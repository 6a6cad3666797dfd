"""The health of AMD GPUs, from sysfs and the KFD topology. No ROCm tool is needed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from .._core.errors import PreflightError
from .._core.facts import GpuHealth
from . import sysfs

_XGMI = 11


def read_health(root: Path) -> list[GpuHealth]:
    folder = root / "sys/class/kfd/kfd/topology/nodes"
    nodes = {node.name: _properties(node) for node in sysfs.children(folder)}
    if not nodes or not all(nodes.values()):  # a container may be kept from some of them
        raise PreflightError("the KFD topology cannot be read")
    # A partitioned GPU is several nodes, which differ in the function number of their address.
    address = {
        name: f"{node.get('domain', 0):04x}:{node['location_id'] >> 8:02x}:{node['location_id'] >> 3 & 31:02x}.0"
        for name, node in nodes.items()
        if node.get("simd_count") and "location_id" in node
    }
    parts = defaultdict(list)
    for name, pci in address.items():
        parts[pci].append(name)
    health = []
    for pci, names in sorted(parts.items()):
        links = [_properties(link) for name in names for link in sysfs.children(folder / name / "io_links")]
        reached = {address.get(str(link.get("node_to"))) for link in links if link.get("type") == _XGMI} - {pci, None}
        health.append(_health(root / "sys/bus/pci/devices" / pci, len(names), len(reached) if links else None))
    return health


def _properties(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) ([0-9]{1,20})$", sysfs.text(folder / "properties") or "", re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def _health(device: Path, partitions: int, links: int | None) -> GpuHealth:
    counts = _matches(r"^ue: ([0-9]{1,20})$", device.glob("ras/*_err_count"))
    pages = _matches(r" : ([RPF])$", device.glob("ras/gpu_vram_bad_pages"))  # reserved, pending or failed
    margins = [
        limit - now
        for sensor in device.glob("hwmon/*/temp*_input")
        if (now := sysfs.integer(sensor)) and (limit := sysfs.integer(Path(str(sensor)[:-5] + "crit")))
    ]
    mode = sysfs.text(device / "current_compute_partition")
    health = {
        "pci": device.name,
        "serial": sysfs.text(device / "serial_number"),
        "firmware": sysfs.text(device / "vbios_version"),
        "uncorrected_errors": sum(map(int, counts)) if counts else None,
        "remap_pending": "P" in pages if pages else None,
        "remap_failed": "F" in pages if pages else None,
        "throttled": ["heat"] * (min(margins) <= 0) if margins else None,
        "links": links,
        "partition": f"{mode or 'partitioned'}, {partitions} parts" if partitions > 1 else None,
    }
    return cast(GpuHealth, {key: value for key, value in health.items() if value is not None})


def _matches(pattern: str, files: Iterable[Path]) -> list[str]:
    return [match for path in files for match in re.findall(pattern, sysfs.text(path) or "", re.MULTILINE)]
