"""One module per test, each with `measure(rank, size_bytes)`, which returns that rank's samples."""

from . import allreduce, rail

BENCHMARKS = {"rail": rail.measure, "allreduce": allreduce.measure}
