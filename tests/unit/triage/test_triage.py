import gzip
import itertools
import json
import pickle
import re
import tracemalloc
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.node_lists import read_nodes
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.commands import Node
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage import course, reading
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.evidence import Evidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.gathering import gather
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.lines import WORDS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.logs import find_logs
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.outcome import conclude

from lab.hardware import Hardware
from lab.playbook import PRINTED, tool
from unit.hosts import report_of

START = "".join(
    f"n{rank}:70:70 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.{rank}<0>\n"
    f"n{rank}:70:99 [0] NCCL INFO ncclCommInitRank comm 0x55 rank {rank} nranks 4 cudaDev 0 - Init COMPLETE\n"
    for rank in range(4)
)
TIMEOUT = "[rank{0}]:[E101] [Rank {0}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
WARN = "n{}:70:99 [0] misc/socket.cc:49 NCCL WARN {}\n"
RAS = "  Rank 2 {}-- GPU 0 managed by process 70 on node 10.0.0.{}\n"
STATUS = "[rank{0}]:[E1] [PG ID 1 PG GUID {1}(x) Rank 0] PG status: last enqueued work: {2}, last completed work: {3}\n"
RETRIES = (
    "n{}:70:99 [0] transport/net_ib.cc:1698 NCCL WARN NET/IB: Got completion from peer 10.0.0.{}<4242> "
    "with status=12 opcode=129 len=0 vendor err 129 (Recv) hca mlx5_3\n"
)


def order(*paths, nodes=None, report=None):
    evidence = Evidence(report, nodes and read_nodes(nodes))
    gather(find_logs(map(str, paths)), evidence)
    return [lead.host for lead in conclude(evidence).leads]


@pytest.mark.parametrize(
    ("errors", "first"),
    [
        ("".join(map(TIMEOUT.format, (0, 1, 3))), ["n2"]),
        (RETRIES.format(3, 0) * 50 + "".join(RETRIES.format(host, 3) for host in range(3)), ["n3"]),
        # A host that has lost its NIC may be the only one to send, or be named by only one neighbour.
        (RETRIES.format(2, 1) + RETRIES.format(2, 3), ["n2"]),
        (RETRIES.format(1, 2) + RETRIES.format(2, 3), ["n2"]),
        (RETRIES.format(1, 2) + RETRIES.format(2, 1) + RETRIES.format(2, 3), ["n2"]),
        (RETRIES.format(1, 2), ["n2"]),
        (RETRIES.format(1, 2) + RETRIES.format(3, 2) + RETRIES.format(0, 1), ["n2"]),  # n1 gave up, and n0 saw that
        ("[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n" + TIMEOUT.format(0), ["n1"]),
        ("srun: error: Node failure on n2\n", ["n2"]),
        ("srun: error: n0: task 0: Exited with exit code 1\nsrun: error: n2: tasks 4-5: Out Of Memory\n", ["n2"]),
        ("mpirun noticed that process rank 3 with PID 9 on node n3 exited on signal 9 (Killed).\n", ["n3"]),
        ("  Remote daemon: [[51,0],2] on node n2\n", ["n2"]),
        ("pdsh@n0: n1: ssh exited with exit code 255\n", ["n1"]),
        (WARN.format(0, "socketProgress: Connection closed by remote peer n2-ib.example.net<4242>"), ["n2"]),
        (
            WARN.format(0, "socketStartConnect: Connect to 10.0.0.2<42> failed : Software caused connection abort"),
            ["n2"],
        ),
        (WARN.format(0, "Net : Call to recv from 10.0.0.3<42> failed : Connection reset by peer"), ["n3"]),
        (WARN.format(1, "NET/IB : Got completion from peer 10.0.0.2<42> with error 4, opcode 0"), ["n1"]),
        (WARN.format(1, "NET/IB: Got completion from peer 10.0.0.2<42> with status=IBV_WC_LOC_LEN_ERR(1)"), ["n1"]),
        (WARN.format(1, "NET/IB : Got async event : local catastrophic error"), ["n1"]),
        (WARN.format(1, "Cuda failure 2 'out of memory'"), []),
        ("Last error:\nNET/IB : Got completion from peer 10.0.0.2<42> with error 12, opcode 0\n", ["n2"]),
        ("#0-0 (ab) INCOMPLETE\n  Missing communicator data from 1 rank\n" + RAS.format("", 2), ["n2"]),
        (
            "MISMATCH\n  3 ranks have launched up to operation 9\n"
            + RAS.format("", 0)
            + RAS.format("has launched up to operation 8 ", 3),
            ["n3"],
        ),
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


@pytest.mark.parametrize(
    "laggard", [STATUS.format(42, 0, 8, 8), TIMEOUT.format(42).replace("SeqNum=9", "SeqNum=8")], ids=["idle", "waiting"]
)
def test_of_64_ranks_eight_time_out_and_one_is_a_step_behind(tmp_path, laggard):
    (tmp_path / "job.out").write_text("".join(map(TIMEOUT.format, range(0, 64, 8))) + laggard)
    assert order(tmp_path, nodes="gpu[01-08]") == ["gpu06"]
    assert order(tmp_path) == ["rank 42"]


def test_a_rank_that_is_behind_because_it_waits_in_another_group_comes_second(tmp_path):
    positions = [(0, 5, 9, 8), (1, 5, 8, 8), (1, 7, 400, 399), (2, 7, 399, 399)]
    (tmp_path / "job.out").write_text("".join(STATUS.format(*each) for each in positions))
    assert order(tmp_path, nodes="a,b,c") == ["c", "b"]


@pytest.mark.parametrize(
    "listed", ["a slots=2\r\n\r\nb slots=2 max_slots=4 # new\r\nc slots=2", "\ufeffa:2\nb:2\nc:2\n", "a\na\nb\nb\nc\nc"]
)
def test_a_host_file_places_the_ranks(tmp_path, listed):
    (tmp_path / "hostfile").write_text(listed)
    (tmp_path / "job.out").write_text("[rank2]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n")
    assert order(tmp_path / "job.out", nodes=str(tmp_path / "hostfile")) == ["b"]


def test_a_reports_node_list_places_the_ranks(tmp_path):
    report = report_of({f"h{n}": Hardware(tmp_path / f"h{n}", n) for n in range(1, 5)})
    report["hosts"]["h3"]["verdict"] = "bad"
    (tmp_path / "job.out").write_text("".join(map(TIMEOUT.format, (0, 1))))
    assert order(tmp_path / "job.out", report=Report.load(report)) == ["h4"]


def dump(states, size=8):
    entry = {"process_group": ("0", "default_pg"), "profiling_name": "nccl:all_reduce", "input_sizes": [[size]]}
    entries = [{**entry, "collective_seq_id": number, "state": state} for number, state in enumerate(states, 1)]
    return {"pg_config": {"0": {"desc": "default_pg", "ranks": "[0, 1, 2, 3]"}}, "entries": entries}


@pytest.mark.parametrize("encode", [pickle.dumps, lambda data: json.dumps(data).encode()], ids=["pickle", "JSON"])
@pytest.mark.parametrize(
    ("odd", "leads"),
    [(dump(["completed"]), ["b"]), (None, ["b"]), (dump(["completed", "scheduled"], size=9), [])],
    ids=["behind", "missing", "another collective, which is the program's doing"],
)
def test_flight_recorder_dumps_name_the_rank_that_was_waited_for(tmp_path, encode, odd, leads):
    for rank, data in enumerate([dump(["completed", "scheduled"])] * 3 + [odd]):
        if data:
            (tmp_path / f"trace_{rank}").write_bytes(encode(data))
    assert order(tmp_path, nodes="a,b") == leads


def test_ras_in_json(tmp_path):
    ranks = [
        {"rank": n, "host": f"10.0.0.{n}", "status": {}, "collective_counts": {"AllReduce": 9 - (n == 1)}}
        for n in range(3)
    ]
    (tmp_path / "ras.json").write_text(json.dumps({"communicators": [{"ranks": ranks}]}))
    assert order(tmp_path) == ["10.0.0.1"]


def test_damaged_files_are_passed_over_a_dump_runs_nothing_and_the_advice_ends_with_a_command(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "a_0").write_bytes(pickle.dumps(MakesAFile()))
    whole = gzip.compress((TIMEOUT.format(0) + "".join(f"step {n}\n" for n in range(9000))).encode())
    (logs / "b.gz").write_bytes(whole[: len(whole) // 2])
    (logs / "c.out").write_text(TIMEOUT.format(1) + TIMEOUT.format(3))
    output = tool("triage", tmp_path, preflight_logs="logs", preflight_nodes="n[1-4]").output
    assert (output.count("Passed over"), (tmp_path / "made").exists()) == (2, False)
    assert f"\n  {PRINTED} gpufleet.preflight.preflight -i n3,n1,n2,\n" in output
    unplaced = tool("triage", tmp_path, preflight_logs="logs").output
    assert ("1. rank 2" in unplaced, "All 1 lead" in unplaced) == (True, False)


@pytest.mark.parametrize("state", ["reboot", "reboot^", "idle^"])
def test_a_node_that_slurm_is_rebooting_is_not_available(state):
    assert Node("n1", "n1", state, (), (), "", None).is_down


def evidence_from(path, text):
    path.write_text(text)
    evidence = Evidence(None)
    gather([path], evidence)
    return evidence, conclude(evidence).leads


def test_no_word_has_a_digit_since_lines_are_searched_without_them():
    assert [word for word in WORDS if any(character.isdigit() for character in word)] == []


def test_each_line_counts_once_and_lines_that_differ_only_in_numbers_keep_their_meanings(tmp_path):
    flushed = RETRIES.format(1, 2).replace("status=12", "status=5")
    evidence, __ = evidence_from(tmp_path / "job.out", (RETRIES.format(1, 2) + flushed) * 3000)
    assert evidence.counts == {"a peer that did not answer": 3000, "a transfer flushed after an error": 3000}


@pytest.mark.parametrize("bytes_before", [0, 5000, 2 * 256 * 1024 - 30, 1_000_000])
def test_an_error_inside_a_progress_bar_is_found(tmp_path, bytes_before):
    bar = "\r 42%|####  | error=0.31" * 50_000
    log = f"{bar[:bytes_before]}[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered{bar}"
    __, found = evidence_from(tmp_path / "job.out", START + log)
    assert [(lead.host, "a GPU fault" in lead.reasons[0]) for lead in found] == [("n1", True)]


@pytest.mark.parametrize("name", ["job.out", "job.out.gz"])
def test_a_long_read_shows_how_far_it_has_come(tmp_path, monkeypatch, name):
    log = "".join(f"step {step}, loss {step**-0.5}\n" for step in range(1, 60_000)).encode()
    (tmp_path / name).write_bytes(gzip.compress(log, 1) if name.endswith(".gz") else log)
    shown = []
    gather([tmp_path / name], Evidence(None), show_progress=shown.append)
    assert shown == []
    monkeypatch.setattr(reading, "time", SimpleNamespace(monotonic=itertools.count(step=2).__next__))
    gather([tmp_path / name], Evidence(None), show_progress=shown.append)
    shares = [int(re.fullmatch(rf"Reading {name}: (\d+)% of \d+ MB, about .* left\.", line)[1]) for line in shown]
    assert shares == sorted(shares)
    assert shares[0] < 50 < shares[-1]


EFA = (
    "n{0}:70:99 [0] int ofi_process_cq():46 NCCL WARN NET/OFI Request 0x7f45 completed with error. RC: 103. Error: {2} "
    "My EFA addr: fi_addr_efa://[fe80::a{0}]:0:1421 My host id: i-0a{0} "
    "Peer EFA addr: fi_addr_efa://[fe80::a{1}]:0:8259 Peer host id: i-0a{1}). Completed length: 0\n"
)
UNRESPONSIVE = "4124 (Unresponsive receiver (connection previously established)"


@pytest.mark.parametrize(
    ("errors", "first"),
    [
        ("".join(EFA.format(*pair, UNRESPONSIVE) for pair in ((0, 2), (1, 2), (2, 3))), "n2"),
        (EFA.format(1, 2, "2 (Internal queue pair error (local)") + EFA.format(0, 3, "1 (Flushed during"), "n1"),
        (EFA.format(0, 2, UNRESPONSIVE), "fe80::a2"),
    ],
)
def test_the_errors_of_aws_ofi_nccl_name_a_host(tmp_path, errors, first):
    __, found = evidence_from(tmp_path / "job.out", START + errors)
    assert (found[0].host, found[0].is_placed) == (first, first != "fe80::a2")


def test_a_flood_of_warnings_does_not_crowd_out_a_failed_node(tmp_path, monkeypatch):
    monkeypatch.setattr(course, "_MOST_EVENTS", 20)
    flood = "".join(RETRIES.format(host, peer) for host in range(10) for peer in range(10))
    __, found = evidence_from(tmp_path / "job.out", flood + "srun: error: Node failure on n77\n")
    assert "n77" in [lead.host for lead in found]
