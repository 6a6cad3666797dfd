"""`make test-gpu`."""

import math
import re
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from plugins.plugin_utils._payload.benchmarks.gemm import matrix

from .checks import check_payload

VARIANTS = {"gemm": None, "memory": "device"}
BLOCK_S = {"gemm": 0.3, "memory": 0.04}


def plain_seconds(step, count):
    times = []
    for _ in range(6):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            step()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / count)
    return statistics.median(times[1:])


def plain_figures(records):
    """At the sizes that the payload chose, and for as long."""
    counts = {test: math.ceil(BLOCK_S[test] / item["time_s"]) for test, item in records.items()}
    rows = math.isqrt(records["gemm"]["size_bytes"] // 2)
    left, right = (matrix(rows, seed, torch.device("cuda"), torch.bfloat16) for seed in (1, 1_000_003))
    source, target = (torch.ones(records["memory"]["size_bytes"] // 4, device="cuda") for _ in range(2))
    return {
        "gemm": 2 * rows**3 / plain_seconds(lambda: left @ right, counts["gemm"]) / 1e12,
        "memory": 2 * source.nbytes / plain_seconds(lambda: target.copy_(source), counts["memory"]) / 1e9,
    }


def main():
    if not torch.cuda.is_available():
        return "NOT RUN: torch sees no GPU here, so the GPU path is untested."
    with tempfile.TemporaryDirectory() as folder:
        measured = check_payload(folder, "amd" if torch.version.hip else "nvidia")
        logs = "".join(path.read_text(errors="replace") for path in Path(folder).glob("h1/*.nccl.log"))
    assert re.search(r"Comm config Max CTAs set to 4\b", logs), "NCCL's log does not show the communicator settings"
    for item in measured:
        print(*(item[key] for key in ("test", "variant", "size_bytes", "status", "time_s", "busbw_gb_per_s")))
    records = {item["test"]: item for item in measured if (item["test"], item["variant"]) in VARIANTS.items()}
    ours = {test: item["tflops"] or item["busbw_gb_per_s"] for test, item in records.items()}
    ratios = {test: ours[test] / plain for test, plain in plain_figures(records).items()}
    print(torch.cuda.get_device_name(), ours, "over a plain loop:", ratios)
    return any(abs(ratio - 1) > 0.03 for ratio in ratios.values())


sys.exit(main())
