"""Send every rank its own part of a buffer. The size is one rank's whole input."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .harness import Operation, Rank, receiving, repeated


def bus_factor(ranks: int) -> float:
    return (ranks - 1) / ranks


def operation(rank: Rank, size_bytes: int) -> Operation:
    rows = rank.chunks(size_bytes)
    mine, expected = rows + rank.rank, rows[rank.rank] + rank.column()
    result = torch.empty_like(mine)
    run = repeated(lambda: dist.all_to_all_single(result, mine, group=rank.group))
    return receiving(result, expected, mine.nbytes, run, bus_factor(rank.size))
