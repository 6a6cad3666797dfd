"""Copy the first rank's buffer to all others."""

from __future__ import annotations

from dataclasses import replace

import torch
import torch.distributed as dist

from .harness import Operation, Rank, receiving, repeated


def operation(rank: Rank, size_bytes: int) -> Operation:
    expected = rank.pattern(size_bytes)
    result = torch.empty_like(expected)
    run = repeated(lambda: dist.broadcast(result, 0))

    def fill() -> None:
        result.copy_(expected)

    received = receiving(result, expected, size_bytes, run, bus_factor=1)
    return received if rank.rank else replace(received, reset=fill)
