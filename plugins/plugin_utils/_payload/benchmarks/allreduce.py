"""Sum a buffer over all ranks."""

from __future__ import annotations

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json
from ..harness import Rank, sample, verify


def bus_factor(ranks: int) -> float:
    return 2 * (ranks - 1) / ranks


def measure(rank: Rank, size_bytes: int) -> list[Json]:
    mine = rank.pattern(size_bytes)
    expected = mine * rank.size + sum(other % 64 for other in range(rank.size))
    mine += rank.rank % 64
    buffer = torch.empty_like(mine)

    def fill() -> None:
        buffer.copy_(mine)

    def block(count: int) -> None:
        for _ in range(count):
            dist.all_reduce(buffer)

    time_s = rank.time_one(block, before=fill, verify=lambda: verify(buffer, expected))
    return [sample(size_bytes, time_s, bus_factor(rank.size))]
