"""The makers of NICs that we know. Ansible sends a host only the files that are imported by name."""

from __future__ import annotations

from . import amazon, broadcom, mellanox, pensando
from .vendor import Vendor

VENDORS = (broadcom.VENDOR, pensando.VENDOR, mellanox.VENDOR, amazon.VENDOR, Vendor("intel", "0x8086"))
_BY_PCI_ID: dict[str | None, Vendor] = {vendor.pci_id: vendor for vendor in VENDORS}
_UNKNOWN = Vendor(name="", pci_id="")


def vendor_of(pci_id: str | None) -> Vendor:
    return _BY_PCI_ID.get(pci_id, _UNKNOWN)
