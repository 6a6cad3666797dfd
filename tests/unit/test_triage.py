import gzip
import tracemalloc

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.advice import leads
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.evidence import Evidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.logs import find_logs, telling_lines

START = "".join(
    f"n{rank}:70:70 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.{rank}<0>\n"
    f"n{rank}:70:99 [0] NCCL INFO ncclCommInitRank comm 0x55 rank {rank} nranks 4 cudaDev 0 - Init COMPLETE\n"
    for rank in range(4)
)
TIMEOUT = "[rank{0}]:[E101] [Rank {0}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
RETRIES = (
    "n{}:70:99 [0] transport/net_ib.cc:1698 NCCL WARN NET/IB: Got completion from peer 10.0.0.{}<4242> "
    "with status=12 opcode=129 len=0 vendor err 129 (Recv) hca mlx5_3\n"
)


def order(*paths):
    evidence = Evidence(None)
    for path in find_logs(map(str, paths)):
        evidence.read(telling_lines(path))
    return [lead.host for lead in leads(evidence)]


@pytest.mark.parametrize(
    ("errors", "first"),
    [
        ("".join(map(TIMEOUT.format, (0, 1, 3))), ["n2"]),
        (RETRIES.format(3, 0) * 50 + "".join(RETRIES.format(host, 3) for host in range(3)), ["n3"]),
        ("[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n" + TIMEOUT.format(0), ["n1"]),
        ("srun: error: Node failure on n2\n", ["n2"]),
        ("[rank3]: HW Exception by GPU node-2 (Agent handle: 0x55) reason :GPU Hang\n", ["n3"]),
        ("[rank3]: Memory access fault by GPU node-4 on address 0x7f\n", ["n3"]),
        ("1: n3:70:70 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.3<0>\n1: GPU has fallen off the bus\n", ["n3"]),
        ("[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB\n", []),
        ("n1:70:99 [0] NCCL WARN NET/IB : mlx5_0:1 Got async error event: port active\n", []),
    ],
)
def test_whom_to_test_first(tmp_path, errors, first):
    (tmp_path / "job.out").write_text(START + errors)
    assert order(tmp_path)[:1] == first


def test_ranks_are_placed_from_a_later_file_that_is_gzipped_and_has_crlf(tmp_path):
    (tmp_path / "a.err").write_bytes(b"\xff\x00[rank1]: CUDA error: GPU has fallen off the bus")
    (tmp_path / "b.out.gz").write_bytes(gzip.compress(START.replace("\n", "\r\n").encode()))
    assert order(tmp_path / "*") == ["n1"]


def test_a_large_log_with_a_long_line_takes_little_memory(tmp_path):
    with (tmp_path / "job.out").open("w") as log:
        log.write(START)
        log.writelines("\rstep 1, loss 2.5 " * 60_000 for _ in range(64))
        log.write("\nsrun: error: Node failure on n2\n")
    tracemalloc.start()
    found, peak = order(tmp_path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["n2"]
    assert peak < (tmp_path / "job.out").stat().st_size / 10


def test_a_missing_log_is_named(tmp_path):
    with pytest.raises(PreflightError, match=r"there is no file at .*nothing"):
        order(tmp_path / "nothing*")
