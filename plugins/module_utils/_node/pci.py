"""PCIe links and bridges."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from pathlib import Path

from .._core.errors import PreflightError
from .._core.facts import PcieLink
from . import sysfs

_EXTENDED_CAPABILITIES = 0x100
_ACS = 0x000D
_REDIRECTS = 0b1101  # source validation, and redirection of requests and of completions


def links_to(device: Path) -> list[PcieLink]:
    """Those between a device and its CPU that can be read. A virtual function has none of its own."""
    own = device.resolve()
    links = []
    for step in () if (device / "physfn").exists() else (own, *own.parents):
        if sysfs.PCI_ADDRESS.fullmatch(step.name):
            speed = re.match(r"([0-9]{1,3}(?:\.[0-9])?) GT/s", sysfs.text(step / "current_link_speed") or "")
            width = sysfs.integer(step / "current_link_width") or 0
            if speed and float(speed[1]) and 0 < width <= 32:
                links.append(PcieLink(at=step.name, speed_gts=float(speed[1]), width=width))
    return links


def narrowest_link(device: Path) -> PcieLink | None:
    return min(links_to(device), key=lambda link: link["speed_gts"] * link["width"], default=None)


def redirecting_bridges(root: Path, paths: Iterable[list[str]]) -> list[str]:
    """The bridges on these paths on which Access Control Services send peer traffic up to the CPU."""
    found = []
    for bridge in sorted({step for path in paths for step in path[1:-1]}):
        try:
            config = (root / "sys/bus/pci/devices" / bridge / "config").read_bytes()
        except OSError:
            raise PreflightError("the kernel does not show the bridges' ACS settings") from None
        if len(config) < _EXTENDED_CAPABILITIES:
            raise PreflightError("only root can read a bridge's ACS settings")
        if _acs_control(config) & _REDIRECTS:
            found.append(bridge)
    return found


def _acs_control(config: bytes) -> int:
    offset, seen = _EXTENDED_CAPABILITIES, set()
    while _EXTENDED_CAPABILITIES <= offset <= len(config) - 8 and offset not in seen:
        seen.add(offset)
        header, __, control = struct.unpack_from("<IHH", config, offset)
        if header & 0xFFFF == _ACS:
            return int(control)
        offset = header >> 20
    return 0
