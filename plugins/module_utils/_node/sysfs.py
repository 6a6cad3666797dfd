"""Reading sysfs, where any file may be absent or refuse to be read."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._core.text import natural

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


def text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip() or None
    except OSError:
        return None


def integer(path: Path) -> int | None:
    value = text(path) or ""
    return int(value) if re.fullmatch(r"-?[0-9]{1,20}", value) else None


def children(path: Path) -> list[Path]:
    try:
        return sorted(path.iterdir(), key=lambda child: natural(child.name))
    except OSError:
        return []


def link_name(path: Path) -> str | None:
    return Path(os.readlink(path)).name if path.is_symlink() else None


def pci_path(device: Path) -> list[str]:
    """The root complex, the bridges and the function that lead to a device; empty if it is not on PCI."""
    parts = device.resolve().parts
    if not any(PCI_ADDRESS.fullmatch(part) for part in parts):
        return []
    return [part for part in parts if PCI_ADDRESS.fullmatch(part) or re.match(r"pci[0-9a-f]{4}:", part)]
