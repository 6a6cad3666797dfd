"""The process limits that RDMA needs."""

from __future__ import annotations

from .text import MIB, figure

_LEAST_MEMLOCK_BYTES = 16 * 1024 * MIB  # some systems allow an eighth of the memory, which is enough


def memlock_complaint(limit: int | str | None) -> str | None:
    too_low = isinstance(limit, int) and limit < _LEAST_MEMLOCK_BYTES
    return f"Locked memory is limited to {figure(int(limit or 0) / MIB)} MiB." if too_low else None
