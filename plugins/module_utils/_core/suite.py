"""The tests, in the order in which they run. Only this file and their benchmarks know them by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import parallelism
from .checks import finding
from .records import Finding
from .spec import Figure, JobShape, Kind, Metric, Rails, Sets, Sizes, Spec, Variant
from .text import bit_rate

BANDWIDTH = Figure("busbw_gb_per_s", "GB/s")
LINK_SPEED = Figure("busbw_gb_per_s", "Gb/s", factor=8, in_words=bit_rate)
DUPLEX = Figure("duplex_gb_per_s", "Gb/s", factor=8, in_words=bit_rate)
MOST_IN_AN_ALLTOALL = 16  # hosts; every rank connects to every other, which can use up the ports
_SWEEP = Sizes(gpus_mb=(2, 4, 8, 16, 32, 64, 128, 256, 512, 1024), cpus_mb=(1, 2, 4))


def _tensor_parallel_across_hosts(settings: JobShape, ranks_by_host: Sequence[int]) -> Iterator[Finding]:
    mesh = parallelism.mesh_for(settings.mesh, ranks_by_host)
    if "tp" in mesh and parallelism.crosses_hosts(mesh, "tp", ranks_by_host):
        message = f"Groups of tp={mesh['tp']} span several hosts, so every layer's all-reduce crosses the network."
        yield finding("mesh.tensor_parallel", (), message, "tp")


_ALL = (
    Spec(
        "gemm",
        Kind.DEVICE,
        Figure("tflops", "TFLOPS"),
        variants=(Variant(None, does="multiplies at", has_model_limit=True),),
        in_quick=True,
        in_soak=True,
        expectation="gemm_tflops",
        sizes=Sizes(gpus_mb=(128,), cpus_mb=(0.25,)),  # a matrix of 8192 or 256 rows
        model_limit_was_measured=True,
        metric=Metric("gemm_flops", 1e12),
        meaning="Each GPU multiplies large matrices, which shows its computing speed and checks its results.",
    ),
    Spec(
        "memory",
        Kind.DEVICE,
        BANDWIDTH,
        variants=(
            Variant("device", does="copies in its memory at", has_model_limit=True),
            # The NUMA node of the host's buffer moves it by a third; half the PCIe lanes halve it.
            Variant("host to device", does="copies from the host at", most_ratio=0.6, baseline_leeway=0.7),
        ),
        in_quick=True,
        expectation="memory_gb_per_s",
        sizes=Sizes(gpus_mb=(1024,), cpus_mb=(4,)),  # well beyond any GPU's cache
        metric=Metric("memory_bytes_per_second", 1e9, variant_label="copy"),
        meaning="Each GPU copies data within its own memory, and from the host's memory.",
    ),
    Spec(
        "rdma",
        Kind.RAIL,
        LINK_SPEED,
        by_perftest=True,
        meaning="perftest's ib_write_bw writes from one NIC to a NIC of another host, without the GPUs.",
    ),
    Spec(
        "rail",
        Kind.RAIL,
        LINK_SPEED,
        in_quick=True,
        in_soak=True,
        duplex=DUPLEX,
        meaning="torch sends data from one NIC to a NIC of another host, as a job would.",
    ),
    Spec(
        "allreduce",
        Kind.SET,
        BANDWIDTH,
        in_quick=True,
        # At 256 MiB, a large healthy cluster is as slow as a half-speed fabric. That size stays for older baselines.
        sizes=Sizes(gpus_mb=(256, 1024), cpus_mb=(2,)),
        sweep=_SWEEP,
        rails=Rails.TOGETHER,
        expectation="allreduce_gb_per_s",
        fills_the_rails=True,
        steady_on_cpus=True,
        meaning="All ranks add up their data, and each gets the sum. Data-parallel training depends on this.",
    ),
    Spec(
        "alltoall",
        Kind.SET,
        BANDWIDTH,
        in_quick=True,
        sweep=_SWEEP,
        connects_every_pair=True,
        rails=Rails.PER_RANK,
        meaning="Every rank sends different data to every other rank.",
    ),
    Spec(
        "allgather",
        Kind.SET,
        BANDWIDTH,
        sweep=_SWEEP,
        rails=Rails.TOGETHER,
        meaning="Every rank receives the data of all other ranks.",
    ),
    Spec(
        "reducescatter",
        Kind.SET,
        BANDWIDTH,
        sweep=_SWEEP,
        rails=Rails.TOGETHER,
        meaning="All ranks add up their data, and each gets one part of the sum.",
    ),
    Spec(
        "broadcast",
        Kind.SET,
        BANDWIDTH,
        sweep=_SWEEP,
        rails=Rails.TOGETHER,
        meaning="One rank sends the same data to all other ranks.",
    ),
    Spec(
        "p2p",
        Kind.HOP,
        BANDWIDTH,
        sweep=_SWEEP,
        sets=Sets.PAIRS,
        rails=Rails.PER_RANK,
        steady_on_cpus=True,
        meaning="One host sends to another host over all rails, as in pipeline-parallel training.",
    ),
    Spec(
        "ring",
        Kind.HOP,
        BANDWIDTH,
        # Its hops are judged. The whole ring has no like to match.
        variants=(Variant("forward", judged=False), Variant("backward", judged=False)),
        sets=Sets.EVERYONE,
        rails=Rails.PER_RANK,
        steady_on_cpus=True,
        meaning="Each host sends to the next one, in a ring through all hosts.",
    ),
    Spec(
        "mesh",
        Kind.SET,
        BANDWIDTH,
        judged=False,
        sets=Sets.EVERYONE,
        misfits=lambda settings, ranks: parallelism.mesh_misfits(settings.mesh, ranks),
        warnings=_tensor_parallel_across_hosts,
        rails=Rails.TOGETHER,
        meaning="Each axis of the job's parallel layout runs the collective that it uses.",
    ),
    Spec(
        "gradsync",
        Kind.SET,
        Figure("time_s", "ms", lower_is_better=True, factor=1000),
        judged=False,
        sets=Sets.EVERYONE,
        communicator={"cga_cluster_size": 2},
        misfits=lambda settings, ranks: parallelism.gradsync_misfits(settings.gradsync, ranks),
        rails=Rails.TOGETHER,
        ranks_its_variants=True,
        meaning="Training steps run with each strategy for synchronising gradients.",
    ),
)
SPECS = {spec.name: spec for spec in _ALL}
TESTS = tuple(SPECS)
FILLS_THE_RAILS = next(spec for spec in _ALL if spec.fills_the_rails)
LEVELS = {"inspect": (), "quick": tuple(spec.name for spec in _ALL if spec.in_quick), "full": TESTS}


def bandwidths(size_bytes: int, time_s: float, bus_factor: float) -> dict[str, float]:
    """As nccl-tests defines them."""
    algbw = size_bytes / time_s / 1e9
    return {"size_bytes": size_bytes, "time_s": time_s, "algbw_gb_per_s": algbw, "busbw_gb_per_s": algbw * bus_factor}
