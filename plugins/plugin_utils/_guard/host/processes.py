"""The processes below one."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress


def descendants(pid: int) -> list[int]:
    """Those that still run."""
    children = defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as status:
            state, parent = status.read().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children[int(parent)].append(int(name))
    found = list(children[pid])
    for each in found:
        found += children[each]
    return found
