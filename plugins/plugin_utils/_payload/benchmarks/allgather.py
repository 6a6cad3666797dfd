"""Give every rank every rank's part. The size is the whole output."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .harness import Operation, Rank, receiving, repeated

_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)  # renamed in torch 2.13


def bus_factor(ranks: int) -> float:
    return (ranks - 1) / ranks


def operation(rank: Rank, size_bytes: int) -> Operation:
    rows = rank.chunks(size_bytes) + rank.column()
    mine, expected = rows[rank.rank].clone(), rows.flatten()
    result = torch.empty_like(expected)
    run = repeated(lambda: _gather(result, mine, group=rank.group))
    return receiving(result, expected, result.nbytes, run, bus_factor(rank.size))
