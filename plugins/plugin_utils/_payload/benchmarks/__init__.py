"""One module per test. A collective gives its `operation`; the others give `measure`, for one rank's samples."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Callable

from ....module_utils._core.records import Json
from ..harness import Rank, measure_collective
from . import allgather, allreduce, alltoall, broadcast, gemm, gradsync, memory, mesh, p2p, rail, reducescatter, ring

BENCHMARKS: dict[str, Callable[[Rank, Sequence[int]], list[Json]]] = {
    "gemm": gemm.measure,
    "memory": memory.measure,
    "rail": rail.measure,
    "allreduce": partial(measure_collective, allreduce.operation),
    "alltoall": partial(measure_collective, alltoall.operation),
    "allgather": partial(measure_collective, allgather.operation),
    "reducescatter": partial(measure_collective, reducescatter.operation),
    "broadcast": partial(measure_collective, broadcast.operation),
    "p2p": p2p.measure,
    "ring": ring.measure,
    "mesh": mesh.measure,
    "gradsync": gradsync.measure,
}
