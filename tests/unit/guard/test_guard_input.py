"""The guard's command line, the command's environment, and what counts as traffic."""

import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Rail
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.options import read_options
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.host.environment import (
    Rank,
    command_environment,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.host.recorder import FlightRecorder
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.host.traffic import TrafficMeter
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.options import read_guard_options


def test_all_after_the_dashes_is_the_command():
    line = "--rails a b --restarts=5 --min-good 4 -- torchrun --restarts 9 -- x"
    options = read_guard_options(line.split())
    assert (options.command, options.restarts, options.stall_s) == (("torchrun", "--restarts", "9", "--", "x"), 5, 600)
    assert (list(options.values["rails"]), options.values["min_good"]) == (["a", "b"], 4)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--restarts 5 --", "name the job's command"),
        ("--restarts -1 -- x", "--restarts: expected a whole number"),
        ("--stall-s 10m -- x", "--stall-s: expected a plain number"),
        ("--restart 5 -- x", "Did you mean '--restarts'"),
        ("-- srun torchrun x", "leave srun out"),
    ],
)
def test_a_wrong_command_line_is_refused(line, said):
    with pytest.raises(PreflightError, match=said):
        read_guard_options(line.split())


def test_the_guards_flags_need_a_command():
    with pytest.raises(PreflightError, match="after --"):
        read_options(["--restarts", "5", "torchrun", "train.py"])


def test_what_the_user_has_chosen_stays(tmp_path):
    chosen = {"PET_NPROC_PER_NODE": "2", "TORCH_NCCL_TRACE_BUFFER_SIZE": "0", "TORCH_FR_DUMP_TEMP_FILE": "/own/rank"}
    profile = SimpleNamespace(env={"LD_LIBRARY_PATH": "/ours"}, prepend=("LD_LIBRARY_PATH",), unset=("NCCL_NET",))
    inherited = {**chosen, "LD_LIBRARY_PATH": "/own", "NCCL_NET": "Socket", "MASTER_ADDR": "the first host"}
    env = command_environment(inherited, profile, Rank(0, 2, 8, "h4", 20000))
    FlightRecorder(env, tmp_path, "2.6.0")
    assert chosen.items() <= env.items()
    assert (env["LD_LIBRARY_PATH"], env["MASTER_ADDR"]) == ("/ours:/own", "h4")
    assert "NCCL_NET" not in env


@pytest.mark.parametrize(("torch", "size"), [(None, "2000"), ("2.6.0+cu124", "2000"), ("2.13.0+cpu", None)])
def test_the_flight_recorder_is_switched_on_where_torch_needs_that(tmp_path, torch, size):
    env = {}
    FlightRecorder(env, tmp_path, torch)
    assert env.get("TORCH_NCCL_TRACE_BUFFER_SIZE") == size


@pytest.mark.parametrize(
    ("counter", "bytes_a_second", "is_traffic"),
    [
        ("net/eth1/statistics/tx_bytes", 100_000, False),
        ("net/eth1/statistics/tx_bytes", 100_000_000, True),
        ("infiniband/mlx5_0/ports/1/hw_counters/tx_bytes", 2_000, False),
        ("infiniband/mlx5_0/ports/1/hw_counters/tx_bytes", 10_000_000, True),
    ],
)
def test_chatter_on_a_link_is_not_traffic(tmp_path, counter, bytes_a_second, is_traffic):
    path = tmp_path / "sys/class" / counter
    path.parent.mkdir(parents=True)
    path.write_text("0")
    rails = [Rail("r0", "mlx5_0", netdev="eth1", device="mlx5_0")]
    meter = TrafficMeter({"interfaces": []}, rails, master_port=1, root=tmp_path)
    time.sleep(0.05)
    path.write_text(str(bytes_a_second // 20))
    assert meter.has_moved() == is_traffic


@pytest.mark.parametrize(
    ("is_the_jobs", "is_the_store", "is_traffic"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_a_little_traffic_counts_only_on_the_jobs_own_connections(tmp_path, is_the_jobs, is_the_store, is_traffic):
    facts = {"interfaces": [{"name": "rail", "addresses": ["127.0.0.2"]}]}
    with socket.create_server(("127.0.0.2", 0)) as server, socket.create_connection(server.getsockname()) as peer:
        port, own = server.getsockname()[1], server.accept()[0]
        waiting = [sys.executable, "-ISc", "input()"]
        with own, subprocess.Popen(waiting, stdin=subprocess.PIPE, pass_fds=[own.fileno()] * is_the_jobs) as job:
            rails = [Rail("r0", "rail", netdev="rail")]
            meter = TrafficMeter(facts, rails, master_port=port if is_the_store else 1, root=tmp_path)
            assert not meter.has_moved()
            peer.sendall(bytes(4000))
            own.recv(4000)
            assert meter.has_moved() == is_traffic
            assert not meter.has_moved()
            job.communicate(b"\n")
