"""A guess at leaves that nobody declared, and whose uplinks are slower than one NIC.

At 4:1 such a leaf has few hosts. Even a pair by itself is slow across it, which would pass for a broken path.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from .congestion import MOST_BY_DESIGN
from .outcomes import Outcome

_LEAST_PATHS = 3
_MOST_HOSTS = 12


def joined_by_passes(hosts: Sequence[str], passes: Sequence[Outcome]) -> dict[str, str]:
    """By host, a name for its leaf. Empty where the passes join too many hosts for one."""
    leaves: dict[str, frozenset[str]] = {}
    for item in passes if len(hosts) <= _MOST_HOSTS else ():
        joined = item.hosts.union(*(leaves.get(host, ()) for host in item.hosts))
        if len(joined) > MOST_BY_DESIGN:
            return {}
        leaves.update(dict.fromkeys(joined, joined))
    return {host: min(leaf) for host, leaf in leaves.items()}


def are_beyond_one_fault(slow: Sequence[Outcome]) -> bool:
    paths = {item.hosts for item in slow}
    return len(paths) >= _LEAST_PATHS and any(one.isdisjoint(other) for one, other in combinations(paths, 2))


def next_crossing(hosts: Sequence[str], leaves: dict[str, str], slow: Sequence[Outcome]) -> tuple[str, str] | None:
    """A pair between the two leaves that have been tried least."""
    paths = {item.hosts for item in slow}
    ends = [leaves.get(host) for path in paths for host in path]
    pairs = combinations([host for host in hosts if host in leaves], 2)
    due = [(one, other) for one, other in pairs if leaves[one] != leaves[other] and {one, other} not in paths]
    return min(due, key=lambda pair: sum(ends.count(leaves[host]) for host in pair), default=None)
