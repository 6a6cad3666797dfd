"""What every benchmark shares: test data, its verification, and timing."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Callable

import torch
import torch.distributed as dist

from ...module_utils._core.records import Json
from . import devices
from .worker import WrongValuesError

ELEMENT_BYTES = 4
_BLOCKS = 5
_BLOCK_S = 0.04  # five of them keep the link busy for 0.2 s
_MOST_PER_BLOCK = 256
_PERIOD = 251  # a prime, so that data in the wrong place never looks right


@dataclass(frozen=True)
class Rank:
    rank: int
    size: int
    device: torch.device
    begin: Callable[[str], None]  # starts a phase, and its deadline

    def pattern(self, size_bytes: int) -> torch.Tensor:
        """Small whole numbers, whose sums over thousands of ranks are exact in float32."""
        elements = size_bytes // ELEMENT_BYTES
        period = torch.arange(1, _PERIOD + 1, dtype=torch.float32, device=self.device)
        return period.repeat(elements // _PERIOD + 1)[:elements]

    def agree_on_most(self, value: float) -> float:
        shared = torch.tensor([value], dtype=torch.float32, device=self.device)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return float(shared.item())

    def time_one(
        self, block: Callable[[int], None], *, before: Callable[[], None], verify: Callable[[], None]
    ) -> float:
        """The median time of one operation. `block(n)` runs n of them; `before` and `verify` stay off the clock."""

        def timed(count: int) -> float:
            self.begin("measure")
            return devices.seconds(self.device, lambda: block(count)) / count

        def verified() -> float:
            before()
            elapsed = timed(1)
            verify()
            return elapsed

        if self.device.type == "cuda":
            verified()  # NCCL connects on the first use of each algorithm
        count = min(_MOST_PER_BLOCK, math.ceil(_BLOCK_S / max(self.agree_on_most(verified()), 1e-6)))
        # The best block would hide a fault, and the mean would follow one hiccup.
        # No pause between blocks, in which a switch's buffers would drain and flatter the next one.
        times = [timed(count) for _ in range(_BLOCKS - (count == 1))]
        last = verified()
        return statistics.median([*times, last] if count == 1 else times)


def verify(actual: torch.Tensor, expected: torch.Tensor) -> None:
    if not torch.equal(actual, expected):
        wrong = (actual != expected).nonzero()
        first = int(wrong[0])
        raise WrongValuesError(
            f"{len(wrong)} of {actual.numel()} values are wrong; "
            f"number {first} is {actual[first]:g}, not {expected[first]:g}"
        )


def sample(size_bytes: int, time_s: float, bus_factor: float) -> Json:
    """Bandwidth as nccl-tests defines it."""
    algbw = size_bytes / time_s / 1e9
    return {"size_bytes": size_bytes, "time_s": time_s, "algbw_gb_per_s": algbw, "busbw_gb_per_s": algbw * bus_factor}
