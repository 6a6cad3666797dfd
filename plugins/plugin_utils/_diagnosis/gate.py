"""Which of the good hosts a job gets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...module_utils._core.text import natural


def on_fewest_switches(hosts: Sequence[str], switches: Mapping[str, str | None], count: int) -> list[str]:
    """The fullest switches first, and for the rest the smallest that holds it, which leaves the spares together."""
    behind = defaultdict(list)
    for host in hosts:
        behind[switches[host]].append(host)
    leaves = sorted(behind.values(), key=len, reverse=True)
    chosen: list[str] = []
    while len(leaves[0]) < count - len(chosen):
        chosen += leaves.pop(0)
    last = min((leaf for leaf in leaves if len(leaf) >= count - len(chosen)), key=len)
    return sorted((chosen + last)[:count], key=natural)
