"""The tests, in the order in which they run, and the bandwidth formulas of nccl-tests."""

from __future__ import annotations

DEVICE_TESTS = ("gemm", "memory")
RAIL_TESTS = ("rdma", "rail")
COLLECTIVES = ("allreduce", "alltoall", "allgather", "reducescatter", "broadcast")
HOP_TESTS = ("p2p", "ring")
JOB_TESTS = ("mesh", "gradsync")
TESTS = (*DEVICE_TESTS, *RAIL_TESTS, *COLLECTIVES, *HOP_TESTS, *JOB_TESTS)
CROSS_HOST_TESTS = (*RAIL_TESTS, *HOP_TESTS)
LEVELS = {"inspect": (), "quick": (*DEVICE_TESTS, "rail", "allreduce", "alltoall"), "full": TESTS}


def bandwidths(size_bytes: int, time_s: float, bus_factor: float) -> dict[str, float]:
    algbw = size_bytes / time_s / 1e9
    return {"size_bytes": size_bytes, "time_s": time_s, "algbw_gb_per_s": algbw, "busbw_gb_per_s": algbw * bus_factor}
