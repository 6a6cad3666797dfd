"""Copy a buffer within a device's memory, and from the host's to it."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ....module_utils._core.records import Json
from ....module_utils._core.suite import bandwidths
from .harness import Operation, Rank, receiving, repeated


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    def probe(size_bytes: int) -> Operation:
        data = rank.pattern(size_bytes)
        return _operation(data, data)

    return rank.sweep(sizes_bytes, lambda size: _copies(rank, rank.pattern(size)), probe=probe)


def _copies(rank: Rank, data: torch.Tensor) -> list[Json]:
    # Within a device, each byte crosses the memory bus twice.
    samples = [_copy(rank, data, data, "device", bus_factor=2)]
    if rank.device.type == "cuda":
        part = data[: len(data) // 4]  # pinning is slow, and PCIe has no cache to outgrow
        with rank.alone_on_host():  # GPUs share PCIe uplinks, and the links between NUMA nodes
            samples.append(_copy(rank, part.cpu().pin_memory(), part, "host to device", bus_factor=1))
    return samples


def _operation(source: torch.Tensor, expected: torch.Tensor) -> Operation:
    result = torch.empty_like(expected)
    return receiving(result, expected, source.nbytes, repeated(lambda: result.copy_(source, non_blocking=True)))


def _copy(rank: Rank, source: torch.Tensor, expected: torch.Tensor, variant: str, *, bus_factor: float) -> Json:
    time_s = rank.time(_operation(source, expected), block_s=0.04 if rank.device.type == "cuda" else 0.004)
    return {**bandwidths(source.nbytes, time_s, bus_factor), "variant": variant}
