"""Whose fault each kind of failure is. The logs are made up, in the words of torch, NCCL, Slurm and Ray."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.outcome import triage_job

HOSTS = ["n0", "n1", "n2", "n3"]


def raised(prefix, exception):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in step', "    loss = f(x)", exception]
    return "".join(f"{prefix}{line}\n" for line in lines)


def on(rank, exception):
    return raised(f"[rank{rank}]: ", exception)


def on_all(exception):
    return "".join(on(rank, exception) for rank in range(4))


def steps(first=10):
    return "".join(f"step {step} | loss 2.{step}\n" for step in range(first, first + 3))


def timeouts(*ranks, call="ALLREDUCE, NumelIn=8"):
    return "".join(
        f"[rank{rank}]:[E302 07:16:01.2 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation "
        f"timeout: WorkNCCL(SeqNum=9, OpType={call}, NumelOut=8, Timeout(ms)=600000) ran for 600017 milliseconds\n"
        for rank in ranks
    )


def exits(*tasks, how="Exited with exit code 1"):
    return "".join(f"srun: error: n{task}: task {task}: {how}\n" for task in tasks)


def summary(rank, code, label=""):
    lines = [
        f"E0302 api.py:869] failed (exitcode: {code}) local_rank: 0 (pid: 70) of binary: python",
        *raised("", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ").splitlines(),
        "Root Cause (first observed failure):",
        f"  host      : n{rank}",
        f"  rank      : {rank} (local_rank: 0)",
        f"  exitcode  : {code} (pid: 70)",
    ]
    return "".join(f"{label}{line}\n" for line in lines)


def cancelled(reason=""):
    return f"slurmstepd: error: *** JOB 7 ON n0 CANCELLED AT 2026-03-02T07:16:03{reason} ***\n"


def lost(rank, peer):
    return on(rank, f"RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.{peer}]:4242")


def warned(host, text):
    return f"n{host}:70:99 [0] transport/net_ib.cc:1698 NCCL WARN {text}\n"


def no_answer(host, peer):
    return warned(host, f"NET/IB: Got completion from peer 10.0.0.{peer}<42> with status=12 opcode=0 len=0")


START = "".join(f"n{n}:70:70 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.{n}<0>\n" for n in range(4)) + steps(1)
TERMINATED = raised("", "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15")
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
BAD_ACCESS = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"
GLOO_TIMEOUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 15000ms for recv operation"
CAUGHT = "WARNING: cannot read a sample, trying again\n" + raised("", "OSError: image file is truncated")
STOCK_ADVICE = "[rank2]: Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
GATE = "n9 is bad.  [kernel.gpu]\n  The kernel logged Xid 79: GPU has fallen off the bus.\nPreflight PASSED: 4 good\n"
SEGFAULT = "Fatal Python error: Segmentation fault\n"
PORT_ERROR = "NET/IB : mlx5_0:1 Got async event : port error"

OF_THE_PROGRAM = {
    "an exception on one rank": on(2, "KeyError: 'label'") + lost(1, 2) + lost(3, 2) + exits(2, 1, 3, 0),
    "an exception on all ranks": on_all("ZeroDivisionError: division by zero") + exits(0, 1, 2, 3),
    "an exception without a prefix": raised("", "ValueError: too many values") + summary(1, 1) + timeouts(0, 2, 3),
    "an exception without a message": on(1, "AssertionError") + timeouts(0, 2, 3),
    "an exception of any name": on(1, "torch._dynamo.exc.Unsupported: call_function") + exits(1),
    "an exception that names a store": on(1, "RuntimeError: cannot restore the optimizer") + exits(1),
    "an exception, then the buffered steps": on(1, "ValueError: no") + steps() + lost(0, 1) + exits(1, 0),
    "an exception, then transfers to its host fail": on(1, "ValueError: no") + no_answer(0, 1) + no_answer(2, 1),
    "an exception, then the time limit": on(1, "ValueError: no") + cancelled(" DUE TO TIME LIMIT"),
    "an exception in colour under Ray": raised("\x1b[36m(Worker pid=7, ip=10.0.0.2)\x1b[0m ", "TypeError: no"),
    "an exception under a local rank": raised("1: [default3]:", "IndexError: list index") + summary(1, 1, "1: "),
    "an exception long after a link came back": warned(1, PORT_ERROR) + steps() + on(2, "KeyError: 1") + exits(2),
    "an exception after many that were caught": (CAUGHT + steps()) * 50 + raised("", "TypeError: no") + exits(0),
    "an exception in joined logs": TERMINATED + on(2, "KeyError: 1") + summary(2, 1),
    "an exception after a gate that left a host out": GATE + raised("", "TypeError: no") + exits(0),
    "an exception in torchrun's summary": raised("  ", "KeyError: 1").replace("  ", "  traceback : ", 1),
    "an exception, then a logger's last words": raised("", "KeyError: 1") + "wandb: run finished\n" + exits(1),
    "a command that no host has": exits(0, 1, how="Exited with exit code 127"),
    "a missing module": raised("", "ModuleNotFoundError: No module named 'apex'") * 4 + exits(0, 1, 2, 3),
    "a wrong argument": "usage: train.py [-h]\ntrain.py: error: unrecognized arguments: --lr\n" + summary(0, 2),
    "a missing script": "/usr/bin/python3: can't open file '/a/train.py': [Errno 2] No such file\n" + exits(0),
    "a missing command": "slurmstepd: error: execve(): torchrn: No such file or directory\n" + exits(0, 1),
    "a full GPU": on(3, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB") + timeouts(0, 1, 2),
    "full memory on several hosts": exits(1, 2, how="Out Of Memory"),
    "a data loader's worker": on(0, "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error."),
    "a NaN": on(2, "FloatingPointError: Loss became infinite or NaN at iteration=12!") + exits(2),
    "an assertion in a kernel": on(2, "RuntimeError: CUDA error: device-side assert triggered") + summary(2, -6),
    "a bad access on all hosts": on_all(BAD_ACCESS),
    "a segmentation fault on all hosts": exits(0, 1, 2, 3, how="Segmentation fault (core dumped)"),
    "a crash that Python reports on all hosts": "".join(f"{task}: {SEGFAULT}" for task in range(4)),
    "a GPU number that no host has": on_all("RuntimeError: CUDA error: invalid device ordinal"),
    "two ranks on one GPU": warned(1, "Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000") + exits(1),
    "a mismatch that torch finds": on(1, "RuntimeError: Detected mismatch between collectives on ranks. Rank 1 is"),
    "a mismatch that gloo finds": "  what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 8 vs 4\n",
    "a mismatch in the timeouts": timeouts(0, 1, 3) + timeouts(2, call="BROADCAST, NumelIn=1"),
}
OF_A_HOST = {  # each is n2's
    "an ECC error": on(2, ECC) + STOCK_ADVICE + timeouts(0, 1, 3) + exits(0, 1, 2, 3),
    "an ECC error after a caught exception": CAUGHT + steps() + on(2, ECC),
    "an ECC error, then exceptions elsewhere": on(2, ECC) + on(0, "RuntimeError: cannot save") + exits(0, 2),
    "an ECC error without a prefix": f"{ECC}\n" + summary(2, -6) + exits(2) + cancelled() + exits(0, 1, 3),
    "an ECC error under srun's label": raised("2: ", ECC),
    "an ECC error under a local rank": f"2: [rank0]:{ECC}\n",
    "an ECC error under both ranks": f"[rank0]:[rank2]: {ECC}\n",
    "an ECC error under pdsh": raised("n2: ", ECC),
    "an ECC error under mpirun": raised("[1,2]<stderr>:", ECC),
    "an ECC error under Ray": raised("(Worker pid=7, ip=10.0.0.2) ", ECC),
    "an ECC error in Ray's exception": f"ray.exceptions.RayTaskError(X): ray::W.f() (pid=7, ip=10.0.0.2)\n{ECC}\n",
    "an Xid": "Mar  2 07:16:01 n2 kernel: NVRM: Xid (PCI:0000:3b:00): 119, pid=7, Timeout waiting for RPC from GSP\n",
    "a node failure under salloc": "salloc: error: Node failure on n2\n" + timeouts(0, 1, 3),
    "a node failure that ends the job": "srun: error: Node failure on n2\n" + cancelled(" DUE TO NODE FAILURE"),
    "a dead NIC": no_answer(1, 2) + no_answer(3, 2) + exits(1, 3, 0, 2),
    "a dead NIC after a caught exception": CAUGHT + no_answer(1, 2) + no_answer(3, 2) + exits(1, 3),
    "a link that went down": warned(2, PORT_ERROR) + timeouts(0, 1, 2, 3),
}
UNKNOWN = {  # with the leads
    "a healthy job": (steps(), []),
    "a caught exception": (CAUGHT + steps(), []),
    "a caught exception in a job that prints no steps": (CAUGHT + "Retrying in 5 s\nDone\n", []),
    "a caught exception before a hang": (CAUGHT + timeouts(0, 1, 3) + exits(0, 1, 3), ["n2"]),
    "a caught exception before a kill": (CAUGHT + steps() + summary(2, -9) + exits(2), ["n2"]),
    "a caught exception with a rank": (on(0, "OSError: busy") + steps() + timeouts(0, 1, 3) + exits(0), ["n2"]),
    "a full GPU that was survived": ("CUDA out of memory, halving the batch\n" + steps() + timeouts(0, 1, 3), ["n2"]),
    "an ignored exception": ("Exception ignored in: <function A.__del__>\n" + raised("", "AttributeError: x"), []),
    "the time limit": (cancelled(" DUE TO TIME LIMIT") + TERMINATED + lost(0, 1) + exits(3, how="Killed"), []),
    "pre-emption": (cancelled(" DUE TO PREEMPTION") + on(1, "RuntimeError: told to stop") + exits(1), []),
    "scancel": (cancelled() + TERMINATED + exits(2), []),
    "all time out": (timeouts(0, 1, 2, 3) + summary(1, -6) + exits(1) + cancelled() + exits(0, 2, 3), []),
    "all time out in gloo": (on_all(GLOO_TIMEOUT) + exits(0, 2, 3, 1), []),
    "the first to time out goes away": (on(1, GLOO_TIMEOUT) + lost(0, 1) + lost(2, 1) + lost(3, 0) + exits(1), []),
    "all exit alike": (exits(1, 0, 3, 2), []),
    "all lose their link": ("".join(warned(host, PORT_ERROR) for host in range(4)), []),
    "nobody answers anybody": ("".join(no_answer(host, (host + 1) % 4) for host in range(4)), []),
    "the rendezvous times out": (on_all("torch.distributed.DistStoreError: Timed out after 901 seconds"), []),
    "one is waited for": (timeouts(1, 2, 3) + exits(1, 2, 3), ["n0"]),
    "one exits in silence": (lost(1, 2) + lost(3, 2) + lost(0, 1) + exits(1, 2, 3, 0), ["n2"]),
    "one exits, and srun ends the others": (exits(2) + "srun: Terminating StepId=7.0\n" + exits(0, 1, 3), ["n2"]),
    "one aborts, and the others exit": (summary(2, -6) + exits(2, 0, 1, 3), ["n2"]),
    "one is killed": (exits(2, how="Killed") + on(0, "RuntimeError: the save failed") + exits(0), ["n2"]),
    "one is killed under DeepSpeed": ("n2: [ERROR] [launch.py:434] ['python'] exits with return code = -9\n", ["n2"]),
    "one runs out of memory": (exits(2, how="Out Of Memory") + exits(0, 1), ["n2"]),
    "one has a GPU error": (on(2, "RuntimeError: CUDA error: unspecified launch failure") + STOCK_ADVICE, ["n2"]),
    "one has a bad access": (on(2, BAD_ACCESS) + STOCK_ADVICE, ["n2"]),
    "one crashes under srun's label": (f"2: {SEGFAULT}", ["n2"]),
    "one crashes, as Python and srun both say": (SEGFAULT + exits(2, how="Segmentation fault") + exits(0), ["n2"]),
    "one crashes, and another exits first": (SEGFAULT + exits(1) + exits(2, how="Segmentation fault"), ["n2"]),
    "all time out, and Python reports an abort": (timeouts(0, 1, 2, 3) + "1: Fatal Python error: Aborted\n", []),
    "one has no GPU": (on(2, "RuntimeError: No CUDA GPUs are available"), ["n2"]),
    "one cannot read its disk": (on(2, "OSError: [Errno 5] Input/output error: '/data/7.bin'"), ["n2"]),
    "one reports an Xid of the program's": ("n2 kernel: NVRM: Xid (PCI:0000:3b:00): 31, pid=7, MMU Fault\n", []),
}


def outcome_of(folder, log, hosts=HOSTS):
    (folder / "job.out").write_text(START + log)
    return triage_job([folder / "job.out"], hosts)


@pytest.mark.parametrize("hosts", [HOSTS, []], ids=["hosts given", "log alone"])
@pytest.mark.parametrize("name", OF_THE_PROGRAM)
def test_the_programs_fault_leaves_no_lead(tmp_path, name, hosts):
    outcome = outcome_of(tmp_path, OF_THE_PROGRAM[name], hosts)
    assert (outcome.blame, outcome.leads) == ("program", ())
    assert outcome.signature


@pytest.mark.parametrize("name", OF_A_HOST)
def test_a_hosts_fault_puts_it_first(tmp_path, name):
    outcome = outcome_of(tmp_path, OF_A_HOST[name])
    assert (outcome.blame, outcome.leads[0].host, outcome.suspect) == ("host", "n2", "n2")


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_a_log_cannot_tell_is_unknown(tmp_path, name):
    log, leads = UNKNOWN[name]
    outcome = outcome_of(tmp_path, log)
    assert (outcome.blame, [lead.host for lead in outcome.leads]) == ("unknown", leads)


def test_the_node_that_reports_a_node_failure_is_no_lead(tmp_path):
    outcome = outcome_of(tmp_path, cancelled(" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"))
    assert (outcome.blame, outcome.leads, outcome.may_be_any_host) == ("host", (), True)


def test_the_traceback_is_that_of_the_first_failure_and_not_mixed_with_another_ranks(tmp_path):
    own, other = on(2, "KeyError: 'label'").splitlines(True), lost(1, 2).splitlines(True)
    outcome = outcome_of(tmp_path, CAUGHT + steps() + "".join(a + b for a, b in zip(other, own)) + exits(2))
    assert (f"{outcome.traceback}\n", outcome.suspect) == (raised("", "KeyError: 'label'"), "n2")


def test_a_traceback_keeps_no_secret(tmp_path):
    outcome = outcome_of(tmp_path, on(0, "ValueError: cannot open https://me:hunter2hunter2@example.net/data"))
    assert "ValueError: cannot open" in outcome.traceback
    assert "hunter2" not in outcome.traceback + outcome.signature


def test_the_signature_is_the_same_on_another_host_and_step_and_differs_for_another_error(tmp_path):
    first, again, other = (
        outcome_of(tmp_path, log).signature
        for log in (
            on(1, "ValueError: rank 1 on n1 cannot read /data/a.bin at step 9"),
            on(3, "ValueError: rank 3 on n3 cannot read /data/b.bin at step 120"),
            on(1, "ValueError: the loss is not finite"),
        )
    )
    assert first == again != other
    assert outcome_of(tmp_path, timeouts(0, 1, 2)).signature is None


def test_a_log_that_is_named_after_a_host_is_that_hosts_whatever_it_calls_itself(tmp_path):
    logs = {"a": lost(0, 9) + summary(0, 1), "b": summary(1, 7), "c": lost(2, 9) + summary(2, 1)}
    for host, log in logs.items():
        (tmp_path / f"{host}.log").write_text(log)
    outcome = triage_job(sorted(tmp_path.iterdir()), list(logs), tmp_path / "no dumps")
    assert "b" in [lead.host for lead in outcome.leads]
    (tmp_path / "b.log").write_text(raised("", "TypeError: no") + summary(1, 1))
    outcome = triage_job(sorted(tmp_path.iterdir()), list(logs))
    assert (outcome.blame, outcome.suspect) == ("program", "b")


def test_the_one_log_of_all_hosts_may_be_named_after_the_first(tmp_path):
    (tmp_path / "train-7-n0.out").write_text(on(2, ECC))
    assert triage_job([tmp_path / "train-7-n0.out"], HOSTS).suspect == "n2"


@pytest.mark.parametrize(
    "line",
    [
        SEGFAULT,
        "Fatal Python error: Bus error",
        "Fatal Python error: Illegal instruction",
        "Fatal Python error: Floating point exception",
        "Fatal Python error: Floating-point exception",
        "Fatal Python error: Aborted",
        "job.sh: line 9:  4711 Segmentation fault      (core dumped) python train.py",
        "Segmentation fault (core dumped)",
        "[n2:4711 :0:4711] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x8)",
    ],
)
def test_a_crash_that_no_launcher_reports_is_a_lead(tmp_path, line):
    for host in HOSTS:
        (tmp_path / f"{host}.log").write_text(steps() + (f"{line}\n" if host == "n2" else ""))
    outcome = triage_job(sorted(tmp_path.iterdir()), HOSTS)
    assert (outcome.blame, [lead.host for lead in outcome.leads]) == ("unknown", ["n2"])
