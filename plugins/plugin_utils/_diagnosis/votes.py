"""What most of a group has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T", int, float, str, tuple[tuple[int, ...], ...])


def most_common(values: Iterable[T]) -> T:
    """A tie goes to the larger value: hardware goes missing, it does not appear."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value))


def majority(values: Iterable[T]) -> T | None:
    """The value that more than half have."""
    counts = Counter(values)
    return next((value for value, count in counts.most_common(1) if 2 * count > sum(counts.values())), None)
