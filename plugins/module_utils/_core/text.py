"""Figures and names as they appear in messages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

MIB = 1024 * 1024


@lru_cache(maxsize=2**14)
def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts h2 before h10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def listing(names: Iterable[str], *, most: int = 8) -> str:
    """'a, b and c', cut short beyond `most` names."""
    items = sorted(set(names), key=natural)
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def figure(value: float) -> str:
    """Three significant digits, without an exponent for large values."""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    return f"{rest} s"


def bit_rate(gb_per_s: float, beside: float | None = None) -> str:
    """A link's speed, in the bits that its port is sold by. It takes the unit of a speed that it stands `beside`."""
    gbps = gb_per_s * 8
    return f"{figure(gbps)} Gb/s" if (beside or gb_per_s) * 8 >= 1 else f"{figure(gbps * 1000)} Mb/s"


def byte_rate(gb_per_s: float) -> str:
    """A collective's bus bandwidth, in the bytes that nccl-tests prints."""
    return f"{figure(gb_per_s)} GB/s"


def last_lines(output: str, count: int = 3) -> str:
    """The end of a program's output, on one line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return " | ".join(lines[-count:])[-800:]


def printable(text: str) -> str:
    """A host's words must not move the cursor, or start a new line or table row."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
