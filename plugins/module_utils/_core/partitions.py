"""InfiniBand's partition keys."""

from __future__ import annotations

from collections.abc import Iterable

from .facts import Facts
from .records import Rail

_FULL_MEMBER = 0x8000  # the rest of a key names the partition


def keys_of(facts: Facts, rail: Rail) -> list[int] | None:
    """The table of a rail's port, where it could be read."""
    listed = facts.get("pkeys", {}).get(f"{rail.device}:{rail.port}")
    return None if listed is None else [int(key, 16) for key in listed]


def partition_of(key: int) -> int:
    """Zero for an empty entry."""
    return key & ~_FULL_MEMBER


def partitions_of(keys: Iterable[int]) -> set[int]:
    return set(map(partition_of, keys)) - {0}
