"""Multiply two matrices on one device. The product is exact, so every healthy device gives the same bits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch

from ....module_utils._core.records import Json
from . import devices
from .harness import Operation, Rank, repeated, verify
from .sizing import Ladder

_ROWS_RECOMPUTED = 4
_MATRICES = Ladder(first_bytes=32 * 1024, step=4, cost=8)  # from 128 rows; twice the rows take eight times as long


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    def probe(size_bytes: int) -> Operation:
        left, right = factors(rank.device, size_bytes)
        return Operation(size_bytes, repeated(lambda: torch.mm(left, right)))

    return rank.sweep(sizes_bytes, lambda size: [_multiply(rank, size)], probe=probe, ladder=_MATRICES)


def matrix(rows: int, seed: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """Whole numbers from -15 to 15. Hashed, because a GPU's random numbers depend on its model."""
    index = torch.arange(rows * rows, device=device).add_(seed)
    for factor in (48271, 69621):
        index = index.mul_(index % 65521 + factor).remainder_(2**31 - 1)
    return (index % 31 - 15).to(dtype).view(rows, rows)


def factors(device: torch.device, size_bytes: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False  # or partial sums would be rounded
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    rows = math.isqrt(size_bytes // dtype.itemsize)
    return matrix(rows, 1, device, dtype), matrix(rows, 1_000_003, device, dtype)


def affordable_bytes(device: torch.device, planned_bytes: int) -> int:
    """Outside a trial."""

    def seconds_at(size_bytes: int) -> float:
        product = repeated(partial(torch.mm, *factors(device, size_bytes)))
        return min(devices.seconds(device, partial(product, 1)) for __ in range(3))

    return _MATRICES.climb(planned_bytes, seconds_at) if device.type == "cuda" else planned_bytes


def checked_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    product = torch.mm(left, right)
    for row in range(0, len(left), len(left) // _ROWS_RECOMPUTED):  # without the matrix units
        verify(product[row], (left[row].float().unsqueeze(1) * right.float()).sum(0).to(left.dtype))
    return product


def _multiply(rank: Rank, size_bytes: int) -> Json:
    left, right = factors(rank.device, size_bytes)
    rows, product = len(left), checked_product(left, right)
    first = product.clone()
    run = repeated(lambda: torch.mm(left, right, out=product))
    time_s = rank.time(Operation(size_bytes, run, lambda: verify(product, first)), block_s=_block_s(rank))
    weights = torch.arange(1, rows + 1, device=rank.device)
    digest = (((first.long() * weights).sum(1) % (2**31 - 1)) * weights).sum()
    return {
        "size_bytes": size_bytes,
        "time_s": time_s,
        "tflops": 2 * rows**3 / time_s / 1e12,
        "detail": f"{int(digest):x}",
    }


def _block_s(rank: Rank) -> float:
    """A GPU needs about a second under load to reach its power limit. A CPU's speed is not judged."""
    return 0.3 if rank.device.type == "cuda" else 0.004
