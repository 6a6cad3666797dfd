"""The product on real NCCL host code, over the stand-in device. See docs/nccl-lab.md."""

import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import suite

from lab import standin
from lab.cluster import ROOT
from lab.hardware import Hardware
from lab.launchers import torchrun
from lab.playbook import DEADLINE_S, Result, start, tool
from lab.standin.hosts import ON_STANDIN, gpu_lab
from unit.hosts import show_nvidia

pytestmark = pytest.mark.nccl
WITH_PLUGIN = {"NCCL_NET_PLUGIN": str(standin.PLUGIN)}
# NCCL reads it only to choose a GID by itself.
NOT_READ = {"NCCL_IB_ROCE_VERSION_NUM"}
SECOND_GPU = "0000:24:00.0"


@pytest.fixture
def new_lab():
    with ExitStack() as labs:
        yield lambda *arguments, **options: labs.enter_context(gpu_lab(*arguments, **options))


def begin(lab, **variables):
    return start(lab, **{**ON_STANDIN, "preflight_rails": None, **variables})


def preflight(lab, **variables):
    return begin(lab, **variables).finish()


def log_files(lab, host):
    """NCCL's own, one for each worker that made a communicator, oldest first."""
    found = (lab.folder / host / "tmp").glob("*/runs-*/*/worker-*.nccl.log")
    return sorted(found, key=lambda path: int(re.search(r"[0-9]+", path.name)[0]))


def logs(lab, host):
    return [text for path in log_files(lab, host) if "Init START" in (text := path.read_text())]


def failure(result, host):
    (only,) = (item for item in result.report["hosts"][host]["findings"] if item["severity"] == "fail")
    return only


def test_quick_makes_one_communicator_a_round_and_starts_its_workers_a_trial_ahead(new_lab):
    lab = new_lab(2)
    # NCCL's threads spin on few cores, so a rail can read a fifth too slow here, which is rightly measured again.
    result = preflight(lab, preflight_slow_ratio=0.6, preflight_rail_warn_ratio=0.6)
    assert (result.code, result.not_good()) == (0, {})
    rounds, gpus, probes = 4, 2, 2
    assert max(item["round"] for item in result.report["measurements"]) == rounds
    assert len(logs(lab, "h1")) == rounds * gpus
    workers = [path for path in log_files(lab, "h1")[0].parent.glob("worker-*.log") if ".nccl" not in path.name]
    assert len(workers) == probes + (rounds + 1) * gpus  # the last spares are never used


def test_full_passes_with_a_plugin_that_is_in_use_to_the_last_trial(new_lab, assert_nothing_left):
    lab = new_lab(2)
    result = preflight(lab, preflight_level="full", preflight_env=WITH_PLUGIN)
    assert (result.code, result.not_good()) == (0, {})
    assert {item["status"] for item in result.report["measurements"]} == {"ok"}
    for name, host in result.report["hosts"].items():
        assert host["tests"] == [test for test in suite.TESTS if test != "rdma"]  # perftest needs real verbs
        networks = [set(re.findall(r"Using network (\w+)", log)) for log in logs(lab, name)]
        assert len(networks) > len(suite.TESTS)
        assert networks == [{"Lab"}] * len(networks)
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("vendor", "profile", "prefix", "gid", "traffic_class"),
    [
        ("broadcom", "broadcom", "bnxt_re", 3, 0),
        ("ainic", "ainic", "ionic_", 1, 104),
        ("connectx", "mellanox_roce", "mlx5_", 3, 0),
    ],
)
def test_nccl_takes_the_profiles_variables_nics_and_gid(new_lab, vendor, profile, prefix, gid, traffic_class):
    lab = new_lab(2, vendor)
    verbs_log = lab.shared / "verbs.log"
    result = preflight(
        lab, preflight_tests="allreduce", preflight_sizes_mb=1, preflight_env={"STANDIN_VERBS_LOG": str(verbs_log)}
    )
    assert (result.code, result.not_good(), result.report["hosts"]["h1"]["profile"]) == (0, {}, profile)
    used = set(re.findall(r"device=(\w+) gid_index=([0-9]+)", verbs_log.read_text()))
    assert used == {(f"{prefix}{rail}", str(gid)) for rail in (0, 1)}
    assert f" traffic_class={traffic_class} " in verbs_log.read_text()
    log = "".join(logs(lab, "h1"))
    assert "NCCL WARN" not in log
    assert "Invalid value" not in log
    echoed = set(re.findall(r"(NCCL_\w+) set (?:by environment )?to (\S+?)\.?$", log, re.MULTILINE))
    ours = {item for item in result.report["hosts"]["h1"]["env"].items() if item[0].startswith("NCCL_")}
    assert {name for name, _ in ours - echoed} <= NOT_READ


def test_a_slow_nic_and_one_that_only_sends_slowly_are_named(new_lab):
    lab = new_lab(4)
    lab.fabric.slow("h2", "rail0", 0.5)
    lab.fabric.slow("h3", "rail1", 0.5, direction="send")
    result = preflight(lab, preflight_tests="rail")
    assert result.not_good() == {"h2": "bad", "h3": "bad"}
    assert result.failures("h2") == [("rail.slow", "bnxt_re0")]
    assert result.failures("h3") == [("rail.slow", "bnxt_re1")]
    assert "send" in failure(result, "h3")["message"]


def test_a_dead_nic_is_named_with_nccls_reason(new_lab, assert_nothing_left):
    lab = new_lab(3)
    lab.fabric.drop("h2", "rail1")
    result = preflight(lab, preflight_tests="rail")
    assert (result.not_good(), result.failures("h2")) == ({"h2": "bad"}, [("rail.dead", "bnxt_re1")])
    assert "Got completion from peer" in result.said("h2")
    assert "cable" in failure(result, "h2")["remedy"]
    assert {item["status"] for item in result.report["measurements"]} == {"ok", "error"}  # none ran to its deadline
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("env", "reason", "remedy"),
    [
        ({"NCCL_IB_GID_INDEX": "7"}, "ibv_modify_qp failed", "NCCL_IB_GID_INDEX"),
        ({"STANDIN_NO_HCA": "1"}, "No device found", "verbs provider"),
    ],
    ids=["wrong GID index", "no verbs device"],
)
def test_a_host_that_is_set_up_wrongly_is_not_told_to_check_its_cable(new_lab, env, reason, remedy):
    lab = new_lab(3)
    lab.write_inventory(h2={"preflight_env": env})
    unwarned = f"{ON_STANDIN['preflight_skip_checks']},env.gid_index"
    result = preflight(lab, preflight_tests="rail", preflight_skip_checks=unwarned)
    assert list(result.not_good()) == ["h2"]
    failures = [item for item in result.report["hosts"]["h2"]["findings"] if item["severity"] == "fail"]
    assert failures
    for item in failures:
        assert reason in item["message"]
        assert remedy in item["remedy"].partition("If that is so")[0]


def test_a_wrong_gid_index_is_caught_before_any_traffic(new_lab):
    result = preflight(new_lab(2), preflight_env={"NCCL_IB_GID_INDEX": "7"})
    assert (result.not_good(), result.report["measurements"]) == ({"h1": "untested", "h2": "untested"}, [])
    assert "Use 3" in result.output


def test_a_plugin_that_does_not_load_fails_its_host(new_lab):
    lab = new_lab(3)
    lab.write_inventory(
        **{name: {"preflight_env": WITH_PLUGIN} for name in ("h1", "h3")},
        h2={"preflight_env": {"NCCL_NET_PLUGIN": str(lab.shared / "libnccl-net-gone.so")}},
    )
    result = preflight(lab, preflight_tests="rail")
    assert list(result.not_good()) == ["h2"]
    assert ("nccl.plugin", "network plugin") in result.failures("h2")
    assert "cable" not in " ".join(item["remedy"] for item in result.report["hosts"]["h2"]["findings"])


def test_gpus_that_share_an_uplink_pass_and_a_slow_one_is_named(new_lab):
    lab = new_lab(2)
    shared = {"STANDIN_SHARED_UPLINK": "1"}
    lab.write_inventory(h1={"preflight_env": shared}, h2={"preflight_env": {"STANDIN_SLOW_GPU": f"{SECOND_GPU}:0.7"}})
    result = preflight(lab, preflight_tests="gemm,memory")
    assert (result.not_good(), result.failures("h2")) == ({"h2": "bad"}, [("gpu.slow", SECOND_GPU)])


def worker_in_a_trial(lab, host):
    """The process that has a log of NCCL open, in which it has connected to its peer."""
    deadline = time.monotonic() + DEADLINE_S
    while time.monotonic() < deadline:
        connected = {path.name for path in log_files(lab, host) if "via NET" in path.read_text()}
        for pid in lab.hosts[host].processes() if connected else ():
            opened = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True, check=False)
            if any(name in opened.stdout for name in connected):
                return pid
        time.sleep(0.05)
    raise AssertionError("No worker connected.")


@pytest.mark.parametrize(
    ("sent", "status", "error"),
    [(signal.SIGKILL, "crashed", "h2: it was killed"), (signal.SIGSTOP, "timeout", None)],
    ids=["killed", "hung"],
)
def test_one_lost_worker_costs_a_repeat_and_condemns_nobody(new_lab, assert_nothing_left, sent, status, error):
    lab = new_lab(2)
    deadlines = {"preflight_init_timeout_s": 20, "preflight_measure_timeout_s": 20}
    run = begin(lab, preflight_tests="rail", **deadlines)
    os.kill(worker_in_a_trial(lab, "h2"), sent)
    result = run.finish()
    assert (result.code, result.not_good()) == (0, {})
    failed = [(item["status"], item["error"]) for item in result.report["measurements"] if item["status"] != "ok"]
    assert failed == [(status, error)]
    assert_nothing_left(lab)


COMMUNICATOR = {  # by setting: a value, and NCCL's words for it
    "cga_cluster_size": (1, "CGA cluster size set to 1"),
    "min_ctas": (2, "Min CTAs set to 2"),
    "max_ctas": (4, "Max CTAs set to 4"),
    "net_name": ("Socket", "Net name set to Socket"),
    "blocking": (False, "Blocking set to 0"),
}


@pytest.mark.parametrize("names", [*([name] for name in COMMUNICATOR), list(COMMUNICATOR)], ids="+".join)
def test_communicator_settings_reach_nccl(new_lab, names):
    lab = new_lab(1)
    chosen = {name: COMMUNICATOR[name][0] for name in names}
    result = preflight(lab, preflight_tests="allreduce", preflight_sizes_mb=1, preflight_communicator=chosen)
    assert [item["status"] for item in result.report["measurements"]] == ["ok"]
    for log in logs(lab, "h1"):
        assert [name for name in names if f"Comm config {COMMUNICATOR[name][1]}" not in log] == []
    assert len(logs(lab, "h1")) == 2


def test_a_direct_launch_of_quick_names_the_slow_nic(new_lab, assert_nothing_left):
    lab = new_lab(3)
    lab.fabric.slow("h3", "rail1", 0.5)
    assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
    flags = ["--expect=rail_gbps=0.1", f"--skip-checks={ON_STANDIN['preflight_skip_checks']}"]
    codes = torchrun(lab, lab.names, python=standin.PYTHON, flags=flags)
    result = Result(*codes, "", lab.shared / "reports/latest", 0)
    assert (result.code, result.not_good()) == (1, {"h3": "bad"})
    assert result.failures("h3") == [("rail.slow", "bnxt_re1")]
    assert result.report["hosts"]["h1"]["tests"] == ["gemm", "memory", "rail", "allreduce", "alltoall"]
    assert_nothing_left(lab)


def test_make_test_gpu_passes():
    done = subprocess.run(
        ["make", "-s", "test-gpu", f"PYTHON={standin.PYTHON}"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "over a plain loop" in done.stdout


def test_tuning_prefers_two_rails_and_strikes_out_what_fails(new_lab, assert_nothing_left):
    lab = new_lab(2)
    variants = {
        "two": {"NCCL_IB_HCA": "=bnxt_re0,bnxt_re1"},
        "sockets": {"NCCL_IB_DISABLE": 1},
        "typo": {"NCCL_IB_QPS_PER_CONECTION": 4},
    }
    result = preflight(
        lab,
        preflight_tune=True,
        preflight_tests="gemm",
        preflight_sizes_mb="4",
        preflight_env={"NCCL_IB_HCA": "=bnxt_re0"},
        preflight_variants=variants,
    )
    (tuning,) = result.report["tuning"].values()
    statuses = {name: variant["status"] for name, variant in tuning["variants"].items()}
    assert statuses == {"current": "ok", "two": "ok", "sockets": "error", "typo": "ignored"}
    assert (result.not_good(), tuning["winner"], tuning["variants"]["two"]["gain"] > 0.5) == ({}, "two", True)
    assert_nothing_left(lab)


def test_a_soak_loads_every_gpu_and_takes_the_load_off_one_that_overheats(new_lab):
    lab = new_lab(3)

    def show(name, *degrees):
        limit = "<gpu_temp_max_threshold>92 C</gpu_temp_max_threshold>"
        heat = {
            f"gpu{n}": f"<temperature><gpu_temp>{c} C</gpu_temp>{limit}</temperature>" for n, c in enumerate(degrees)
        }
        show_nvidia(Hardware(lab.folder / name / "hardware"), links=(12, 12), **heat)

    for name, host in lab.hosts.items():
        show(name, 60, 62)
        host.run(f"mount --bind {lab.folder / name}/hardware/usr/bin /usr/local/sbin")
    run = begin(lab, preflight_soak="45s", preflight_tests="rail")
    run.wait_for("soak: 0 s of ")
    show("h3", 60, 90)
    result = run.finish()
    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("soak.throttled", SECOND_GPU)])
    assert "the load was taken off" in result.said("h3")
    (soak,) = result.report["soak"].values()
    gpus = [gpu for _, gpu in sorted(soak["hosts"]["h1"]["gpus"].items())]
    assert [(gpu["temp_c"], gpu["memory_bytes"] > 2**29) for gpu in gpus] == [(60, True), (62, True)]
    assert "GPUs were busy for" in result.output
