"""A soak's load on one device: verified products without a pause, and between them a test of its memory."""

from __future__ import annotations

import itertools
import os
import statistics
import time
from pathlib import Path

import torch

from ....module_utils._core.text import MIB
from ....module_utils._node.affinity import bind_near
from . import devices, gemm
from .harness import verify
from .line import Line, WrongValuesError

_REPORT_EVERY_S = 0.5
_PRODUCTS_PER_BLOCK = 4
_MEMORY_SHARE = 0.85
_LEFT_FREE_BYTES = 6 * 1024 * MIB  # for the workers that load the rails
_BLOCK_BYTES, _CPU_BLOCK_BYTES, _CPU_BLOCKS = 256 * MIB, MIB, 8
# Each is written as it is, and then mixed with the word's address, which shows a stuck address line.
_PATTERNS = (0, -1, 0x55555555, ~0x55555555, 0x0F0F0F0F, ~0x0F0F0F0F, 0x00FF00FF, ~0x00FF00FF)


class _MemoryTest:
    """A block keeps its pattern until all others have had their turn."""

    def __init__(self, device: torch.device) -> None:
        block_bytes, count = _CPU_BLOCK_BYTES, _CPU_BLOCKS
        if device.type == "cuda":
            free_bytes = devices.free_bytes(device, ranks_here=1)
            tested_bytes = min(_MEMORY_SHARE * free_bytes, max(free_bytes - _LEFT_FREE_BYTES, free_bytes / 4))
            block_bytes = min(_BLOCK_BYTES, int(tested_bytes / 16) // 4 * 4)
            count = int(tested_bytes // block_bytes)
        self.size_bytes = block_bytes * count
        self._addresses = torch.arange(block_bytes // 4, dtype=torch.int32, device=device)
        self._blocks = [self._pattern(0, number) for number in range(count)]
        self._steps = itertools.count()

    def _pattern(self, turn: int, block: int) -> torch.Tensor:
        word = _PATTERNS[turn // 2 % len(_PATTERNS)]
        if turn % 2:
            return self._addresses ^ (word ^ (block * 0x9E3779B1) % 2**31)
        return torch.full_like(self._addresses, word)

    def step(self) -> None:
        turn, number = divmod(next(self._steps), len(self._blocks))
        block, expected = self._blocks[number], self._pattern(turn, number)
        if not torch.equal(block, expected):
            raise WrongValuesError(f"{int((block != expected).sum())} words of its memory lost their pattern")
        block.copy_(self._pattern(turn + 1, number))


def hold(index: int | None, pci: str | None, size_bytes: int, line: Line) -> None:
    """Until the runner ends this process."""
    bind_near(Path("/"), pci)
    device = devices.open_device(index)
    left, right = gemm.factors(device, gemm.affordable_bytes(device, size_bytes))
    first = gemm.checked_product(left, right)
    product, memory = torch.empty_like(first), _MemoryTest(device)
    if device.type != "cuda":
        os.nice(19)  # the rails' traffic needs the same CPUs
    line.send(result={"memory_bytes": memory.size_bytes})

    def multiply() -> None:
        torch.mm(left, right, out=product)

    while True:
        started, times_s = time.monotonic(), []
        while time.monotonic() - started < _REPORT_EVERY_S:
            for __ in range(_PRODUCTS_PER_BLOCK):
                product.zero_()
                times_s.append(devices.seconds(device, multiply))
                verify(product, first)
            memory.step()
        # The GPU takes turns with the worker that loads its rail, so only the faster products had it to themselves.
        time_s = statistics.quantiles(times_s, n=10, method="inclusive")[0]
        line.send(result={"tflops": 2 * len(left) ** 3 / time_s / 1e12, "busy_s": time.monotonic() - started})
