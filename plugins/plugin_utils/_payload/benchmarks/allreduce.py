"""Sum a buffer over all ranks."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .harness import Operation, Rank, repeated, verify


def bus_factor(ranks: int) -> float:
    return 2 * (ranks - 1) / ranks


def operation(rank: Rank, size_bytes: int) -> Operation:
    mine = rank.pattern(size_bytes)
    expected = mine * rank.size + sum(other % 64 for other in range(rank.size))
    mine += rank.rank % 64
    buffer = torch.empty_like(mine)

    def fill() -> None:
        buffer.copy_(mine)

    run = repeated(lambda: dist.all_reduce(buffer, group=rank.group))
    return Operation(size_bytes, run, lambda: verify(buffer, expected), fill, bus_factor(rank.size))
