"""GPUs as the PCI bus shows them, so that one without a working driver is still counted."""

from __future__ import annotations

import re
from pathlib import Path

from .._core.facts import Gpu
from . import pci, sysfs

_VENDORS = {"0x10de": "nvidia", "0x1002": "amd"}
_CLASSES = ("0x03", "0x12")  # display controllers and accelerators; NVSwitches are bridges
_AMD_MODELS = {"0x74a1": "MI300X", "0x74a5": "MI325X", "0x75a0": "MI350X", "0x75a3": "MI355X"}


def read_gpus(root: Path) -> list[Gpu]:
    gpus = []
    for device in sorted(sysfs.children(root / "sys/bus/pci/devices")):
        vendor = _VENDORS.get(sysfs.text(device / "vendor") or "")
        if not vendor or not (sysfs.text(device / "class") or "").startswith(_CLASSES):
            continue
        if (device / "physfn").exists():  # a slice of a GPU that is listed itself
            continue
        gpus.append(
            Gpu(
                pci=device.name,
                pci_path=sysfs.pci_path(device),
                pcie_width=min((link["width"] for link in pci.links_to(device)), default=None),
                pcie_max_width=sysfs.integer(device / "max_link_width"),
                vendor=vendor,
                device_id=sysfs.text(device / "device"),
                model=_model(root, device, vendor),
                driver=sysfs.link_name(device / "driver"),
            )
        )
    # Beside GPUs of another vendor, one is a CPU's integrated graphics or a console's card.
    main = max(_VENDORS.values(), key=[gpu["vendor"] for gpu in gpus].count)
    return [gpu for gpu in gpus if gpu["vendor"] == main]


def _model(root: Path, device: Path, vendor: str) -> str | None:
    if vendor == "amd":
        return _AMD_MODELS.get(sysfs.text(device / "device") or "") or sysfs.text(device / "product_name")
    information = sysfs.text(root / "proc/driver/nvidia/gpus" / device.name / "information")
    match = re.search(r"^Model:\s*(.+)$", information or "", re.MULTILINE)
    return match[1].strip() if match else None
