"""What every benchmark shares: test data, its verification, and timing."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, Callable

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json
from ....module_utils._core.suite import bandwidths
from . import devices
from .line import Line, WrongValuesError
from .sizing import LONG_ENOUGH_S, MESSAGES, Ladder

ELEMENT_BYTES = 4
_CHUNK_BYTES = 16  # nccl-tests rounds each rank's part down to this
_BLOCKS = 5
_BLOCK_S = 0.04  # five of them keep the link busy for 0.2 s
MOST_PER_BLOCK = 256
_PERIOD = 251  # a prime, so that data in the wrong place never looks right
_BUFFERS = 5  # as many as a collective holds, with the scratch space for verifying


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Operation:
    """Its buffers exist already. Only `run` is on the clock."""

    size_bytes: int
    run: Callable[[int], None]  # so many times
    verify: Callable[[], None] = _nothing  # after `reset` and one run
    reset: Callable[[], None] = _nothing
    bus_factor: float = 1.0


Probe = Callable[[int], Operation]  # of a given size, to see how long that size takes


def repeated(step: Callable[[], object]) -> Callable[[int], None]:
    def run(count: int) -> None:
        for __ in range(count):
            step()

    return run


def receiving(
    result: torch.Tensor, expected: torch.Tensor, size_bytes: int, run: Callable[[int], None], bus_factor: float = 1.0
) -> Operation:
    """An operation that overwrites `result`, which is cleared first so that an earlier run cannot pass for it."""

    def clear() -> None:
        result.zero_()

    return Operation(size_bytes, run, lambda: verify(result, expected), clear, bus_factor)


@dataclass(frozen=True)
class Rank:
    rank: int
    size: int
    device: torch.device
    line: Line  # to the runner
    ranks_by_host: Sequence[int]
    options: Json  # for this test
    group: Any = None  # a part of the trial's ranks, to which `rank` and `size` then refer
    # What the first turn has found out about sizes, so that later turns measure the same and allocate nothing.
    _affordable: dict[tuple[int, Ladder], int] = field(default_factory=dict)
    _fitting: dict[int, bool] = field(default_factory=dict)

    @property
    def first_ranks(self) -> list[int]:
        """Of each host."""
        return [0, *accumulate(self.ranks_by_host)][:-1]

    @property
    def host(self) -> int:
        return sum(first <= self.rank for first in self.first_ranks) - 1

    def begin(self, phase: str) -> None:
        """Start a phase, and its deadline."""
        self.line.send(phase=phase)

    def begin_first_operation(self) -> None:
        """NCCL connects on the first use of each algorithm and peer, which takes longer than measuring does."""
        self.begin("first operation" if self.device.type == "cuda" else "measure")

    @contextmanager
    def alone_on_host(self) -> Iterator[None]:
        """One of the host's ranks at a time. No deadline runs for those that wait."""
        self.line.wait_for("host")
        yield
        self.line.send(host="free")

    def within(self, group: Any) -> Rank:
        return replace(self, rank=dist.get_rank(group), size=dist.get_world_size(group), group=group)

    def pattern(self, size_bytes: int) -> torch.Tensor:
        """Small whole numbers, whose sums over thousands of ranks are exact in float32."""
        elements = size_bytes // ELEMENT_BYTES
        period = torch.arange(1, _PERIOD + 1, dtype=torch.float32, device=self.device)
        return period.repeat(elements // _PERIOD + 1)[:elements]

    def chunks(self, size_bytes: int) -> torch.Tensor:
        """The pattern, in one row for each rank."""
        chunk_bytes = max(1, size_bytes // self.size // _CHUNK_BYTES) * _CHUNK_BYTES
        return self.pattern(chunk_bytes * self.size).view(self.size, -1)

    def column(self) -> torch.Tensor:
        """Each rank's number, to add to its row of `chunks`."""
        return torch.arange(self.size, dtype=torch.float32, device=self.device).unsqueeze(1)

    def agree_on_most(self, value: float) -> float:
        if not dist.is_initialized():  # a device test
            return value
        shared = torch.tensor([value], dtype=torch.float32, device=self.device)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return float(shared.item())

    def time(self, operation: Operation, *, block_s: float = _BLOCK_S) -> float:
        """The median time of one operation. All ranks of the trial must call this together."""

        def timed(count: int) -> float:
            self.begin("measure")
            return self._seconds(operation, count)

        def verified() -> float:
            operation.reset()
            elapsed = timed(1)
            operation.verify()
            return elapsed

        if self.device.type == "cuda":
            self._run_first(operation)
        count = min(MOST_PER_BLOCK, math.ceil(block_s / max(self.agree_on_most(verified()), 1e-6)))
        # The best block would hide a fault, and the mean would follow one hiccup.
        # No pause between blocks, in which a switch's buffers would drain and flatter the next one.
        times = [timed(count) for __ in range(_BLOCKS - (count == 1))]
        last = verified()
        return statistics.median([*times, last] if count == 1 else times)

    def time_once(self, operation: Operation) -> float:
        """A rough time, which is the same on all ranks, and a warm-up. All ranks must call this together."""
        if self.device.type == "cuda":
            self._run_first(operation)
        self.begin("measure")
        operation.reset()
        elapsed = self._seconds(operation, 1)
        operation.verify()
        return self.agree_on_most(elapsed)

    def _seconds(self, operation: Operation, count: int) -> float:
        return devices.seconds(self.device, lambda: operation.run(count)) / count

    def _run_first(self, operation: Operation) -> None:
        self.begin_first_operation()
        operation.reset()
        self._seconds(operation, 1)
        operation.verify()
        self.agree_on_most(0)  # a rank that has connected must not start its clock while another has not

    def affordable(self, planned_bytes: int, probe: Probe, ladder: Ladder = MESSAGES) -> int:
        """The size to run in place of the planned one. All ranks of the trial must call this together."""

        def seconds_at(size_bytes: int) -> float:
            if not self._fits(size_bytes, _BUFFERS):
                return 0.0
            operation = probe(size_bytes)
            self._run_first(operation)
            self.begin("measure")
            seconds = self.agree_on_most(self._seconds(operation, 1))
            if seconds >= LONG_ENOUGH_S:  # or so one hiccup made it seem
                seconds = min(seconds, self.agree_on_most(self._seconds(operation, 1)))
            return seconds

        if not self.options["may_shrink"]:
            return planned_bytes
        if (planned_bytes, ladder) not in self._affordable:
            self._affordable[planned_bytes, ladder] = ladder.climb(planned_bytes, seconds_at)
        return self._affordable[planned_bytes, ladder]

    def _fits(self, size_bytes: int, buffers: int) -> bool:
        needed_bytes = buffers * size_bytes
        if needed_bytes not in self._fitting:
            free_bytes = devices.free_bytes(self.device, ranks_here=max(self.ranks_by_host))
            self._fitting[needed_bytes] = not self.agree_on_most(needed_bytes > free_bytes)
        return self._fitting[needed_bytes]

    def sample(self, operation: Operation) -> Json:
        return bandwidths(operation.size_bytes, self.time(operation), operation.bus_factor)

    def sweep(
        self,
        sizes_bytes: Sequence[int],
        measure: Callable[[int], list[Json]],
        *,
        probe: Probe,
        ladder: Ladder = MESSAGES,
        buffers: int = _BUFFERS,
    ) -> list[Json]:
        """Measure each size, up to the one at which `probe` takes long enough. That one stands for the largest."""

        def attempt(size_bytes: int) -> list[Json]:
            self.begin("measure")
            if self._fits(size_bytes, buffers):
                return measure(size_bytes)
            return [{"size_bytes": size_bytes, "status": "skipped", "error": "it does not fit in memory"}]

        planned_bytes = sizes_bytes[-1]
        most_bytes = self.affordable(planned_bytes, probe, ladder)
        samples = []
        for size_bytes in sizes_bytes:
            if size_bytes < most_bytes:
                samples += attempt(size_bytes)
        return samples + standing_for(planned_bytes, most_bytes, attempt(most_bytes))


def standing_for(planned_bytes: int, size_bytes: int, samples: list[Json]) -> list[Json]:
    if size_bytes == planned_bytes:
        return samples
    return [{**item, "planned_bytes": planned_bytes} for item in samples]


Collective = Callable[[Rank, int], Operation]


def measure_collective(collective: Collective, rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    latency_s = rank.time(collective(rank, _CHUNK_BYTES), block_s=_BLOCK_S / 10)

    def measure(size_bytes: int) -> list[Json]:
        return [{**rank.sample(collective(rank, size_bytes)), "latency_s": latency_s}]

    return rank.sweep(sizes_bytes, measure, probe=partial(collective, rank))


def verify(actual: torch.Tensor, expected: torch.Tensor) -> None:
    if not torch.equal(actual, expected):
        actual, expected = actual.flatten(), expected.flatten()
        wrong = actual != expected
        first = int(wrong.byte().argmax())
        raise WrongValuesError(
            f"{int(wrong.sum())} of {actual.numel()} values are wrong; "
            f"number {first} is {actual[first]:g}, not {expected[first]:g}"
        )
