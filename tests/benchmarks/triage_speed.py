"""How fast triage reads each kind of log, in MB for each second of CPU time. `make scale` runs it."""

import argparse
import gzip
import random
import string
import tempfile
import time
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.outcome import triage_job

HOSTS = 512
LEAST_MB_PER_S = 10
LAST_LINE = "\nsrun: error: Node failure on last\n"  # shows that the whole file was read


def prefix(pick):
    return f"gpu{pick.randrange(HOSTS):03}:{pick.randrange(10**6)}:{pick.randrange(10**6)} [{pick.randrange(8)}]"


def address(pick):
    return "10.0.{}.{}".format(*divmod(pick.randrange(HOSTS), 256))


def word(pick):
    return "".join(pick.choices(string.ascii_lowercase, k=pick.randint(3, 9)))


def training_steps(pick):
    return f"[rank0]: step {pick.randrange(10**6)} | loss {pick.random():.4f} | tokens/s {pick.randrange(10**6)}\n"


def nccl_info(pick):
    return f"{prefix(pick)} NCCL INFO Channel 03/0 : {pick.randrange(4096)}[2] -> 9[2] [send] via NET/IB/2/GDRDMA\n"


def failed_transfers(pick):
    return (
        f"{prefix(pick)} transport/net_ib.cc:2453 NCCL WARN NET/IB: Got completion from peer "
        f"{address(pick)}<{pick.randrange(65536)}> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_3\n"
    )


def failed_sockets(pick):
    return (
        f"{prefix(pick)} misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer "
        f"{address(pick)}<{pick.randrange(65536)}>\n"
    )


def harmless_warnings(pick):
    return (
        f"{prefix(pick)} transport/net_ib.cc:192 NCCL WARN NET/IB : mlx5_3:1 Got async event : client reregistration\n"
    )


def warnings_that_all_differ(pick):
    return f"{prefix(pick)} {word(pick)}.cc:49 NCCL WARN {' '.join(word(pick) for __ in range(8))}\n"


def tracebacks(pick):
    rank = f"[rank{pick.randrange(8 * HOSTS)}]:"
    return (
        f"{rank} Traceback (most recent call last):\n"
        f'{rank}   File "/app/{word(pick)}.py", line {pick.randrange(999)}, in {word(pick)}\n'
        f"{rank} RuntimeError: CUDA error: unspecified launch failure\n"
    )


def watchdog_timeouts(pick):
    rank = pick.randrange(8 * HOSTS)
    return (
        f"[rank{rank}]:[E101 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation timeout: "
        f"WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000) ran for {pick.randrange(10**6)} milliseconds\n"
    )


def sruns_errors(pick):
    return f"srun: error: gpu{pick.randrange(HOSTS):03}: task {pick.randrange(4096)}: Exited with exit code 1\n"


def progress_bar(pick):
    return f"\r{pick.randrange(100):3}%|###   | {pick.randrange(10**5)}/100000 [00:12<03:21, error={pick.random():.4f}]"


def progress_lines(pick):
    return f"{progress_bar(pick)}\n"


def prose_that_all_differs(pick):
    return f"{' '.join(word(pick) for __ in range(8))} error {word(pick)}\n"


def one_line_of_warnings(pick):
    return pick.choice((failed_transfers, harmless_warnings, tracebacks))(pick).replace("\n", " ")


def one_line_of_near_misses(pick):
    return pick.choice(("Call to ", "socket ", "NET/ ", "Error: ", "Rank 1 ", " on node ", "address: a ", "host  "))


def short_lines(pick):
    return pick.choice(("\n", "error\n", "ok\n"))


def all_errors_mixed(pick):
    kinds = (nccl_info, failed_transfers, failed_sockets, warnings_that_all_differ, watchdog_timeouts, sruns_errors)
    return pick.choice((*kinds, tracebacks))(pick)


def binary(pick):
    return pick.randbytes(4096).decode("latin-1")


KINDS = (
    training_steps, nccl_info, failed_transfers, failed_sockets, harmless_warnings, warnings_that_all_differ,
    tracebacks, watchdog_timeouts, sruns_errors, progress_bar, progress_lines, prose_that_all_differs,
    one_line_of_warnings, one_line_of_near_misses, short_lines, all_errors_mixed, binary,
)  # fmt: skip


def write_log(path, kind, size_mb):
    """Returns its size before any compression."""
    pick, size_bytes = random.Random(1), 0
    with gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb") as log:
        while size_bytes < size_mb * 1e6:
            size_bytes += log.write("".join(kind(pick) for __ in range(100)).encode("latin-1"))
        log.write(LAST_LINE.encode())
    return size_bytes


def mb_per_s(path, kind, size_mb):
    size_bytes = write_log(path, kind, size_mb)
    started_s = time.process_time()
    leads = triage_job([path], []).leads
    used_s = time.process_time() - started_s
    path.unlink()
    assert "last" in [lead.host for lead in leads]
    return size_bytes / 1e6 / used_s


def triage_speed(size_mb=50, names=()):
    """Prints a line for each kind of log. Returns whether all were read fast enough."""
    cases = {kind.__name__: (kind, "job.out") for kind in KINDS}
    cases["all_errors_gzipped"] = (all_errors_mixed, "job.out.gz")
    speeds = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names or cases:
            kind, file_name = cases[name]
            speeds.append(mb_per_s(Path(folder, file_name), kind, size_mb))
            print(f"triage, {size_mb} MB of {name.replace('_', ' ')}: {speeds[-1]:.1f} MB/s", flush=True)
    return min(speeds) >= LEAST_MB_PER_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size-mb", type=int, default=50)
    parser.add_argument("kinds", nargs="*")
    arguments = parser.parse_args()
    raise SystemExit(0 if triage_speed(arguments.size_mb, arguments.kinds) else 1)
