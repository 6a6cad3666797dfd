"""Sum a buffer, and leave each rank one part of the sum. The size is the whole input."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .harness import Operation, Rank, receiving, repeated

_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)  # renamed in torch 2.13


def bus_factor(ranks: int) -> float:
    return (ranks - 1) / ranks


def operation(rank: Rank, size_bytes: int) -> Operation:
    rows = rank.chunks(size_bytes)
    expected = rows[rank.rank] * rank.size + sum(other % 64 for other in range(rank.size))
    mine = rows.flatten() + rank.rank % 64
    result = torch.empty_like(expected)
    run = repeated(lambda: _scatter(result, mine, group=rank.group))
    return receiving(result, expected, mine.nbytes, run, bus_factor(rank.size))
