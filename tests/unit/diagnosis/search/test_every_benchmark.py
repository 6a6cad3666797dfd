"""Every test through the real planner and judge, against a simulated fabric."""

import math
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import TESTS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

from simulation import Fabric, make_group, simulate

COLLECTIVES = ("allreduce", "alltoall", "allgather", "reducescatter", "broadcast")
FULL = {"level": "full", "tests": ()}


def judged(group, measurements, **settings):
    return judge_group(group, Settings(**settings), {member.name for member in group.members}, measurements)


@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize("hosts", range(2, 10))
def test_no_host_is_left_out_of_any_test_or_group_size(hosts, gpus):
    group = make_group(hosts, gpus=gpus)
    result = simulate(group, Fabric(noise=0.02), **FULL)
    assert result.findings == []
    for name in (member.name for member in group.members):
        own = [item for item in result.measurements if name in item.hosts]
        assert {item.test for item in own} == set(TESTS) - (set() if gpus else {"rdma"})
        for test in COLLECTIVES:
            sizes = {len(item.hosts) for item in own if item.test == test}
            assert sizes >= {2, hosts} | ({1} if gpus else set())
            assert hosts < 5 or sizes & {4, hosts % 4}


@pytest.mark.parametrize(("hosts", "sizes"), [(7, [4, 3]), (9, [4, 4, 4])])
def test_a_remainder_keeps_its_true_size_and_a_lone_host_gets_company(hosts, sizes):
    result = simulate(make_group(hosts), Fabric(), tests=("allgather",), group_sizes=(4,))
    assert [len(trial.hosts) for trials in result.rounds for trial in trials] == sizes


def test_all_leaves_out_the_subgroups():
    result = simulate(make_group(7), Fabric(), tests=COLLECTIVES, group_sizes=("all",), level="full")
    assert {len(item.hosts) for item in result.measurements} == {7}


def test_the_small_alltoall_of_quick_stays_within_16_hosts_and_covers_all():
    result = simulate(make_group(40, gpus=True), Fabric(), tests=())
    sizes = [len(item.hosts) for item in result.measurements if item.test == "alltoall" and len(item.hosts) > 1]
    assert (sizes, result.findings) == ([16, 16, 8], [])


@pytest.mark.parametrize(
    ("fault", "check"),
    [(0.7, "gpu.slow"), ("differs", "values.wrong"), ("wrong", "values.wrong"), ("timeout", "worker.failed")],
)
@pytest.mark.parametrize("hosts", [1, 4])
def test_one_bad_gpu_is_named(hosts, fault, check):
    group = make_group(hosts, 8, gpus=True, alone=hosts == 1)
    result = simulate(group, Fabric(gpus={("h1", "g5"): fault}, noise=0.02), tests=())
    assert (result.failures, result.not_good) == ([(check, "g5", "h1")], {"h1": "bad"})


def test_two_devices_that_disagree_convict_neither():
    result = simulate(make_group(2, 1, gpus=True), Fabric(gpus={("h1", "g0"): "differs"}), tests=("gemm",))
    assert result.not_good == {"h1": "suspect", "h2": "suspect"}


def test_a_cpus_speed_never_convicts():
    assert simulate(make_group(4), Fabric(gpus={("h2", "cpu"): 0.05}), tests=()).findings == []


@pytest.mark.parametrize(("model_tflops", "checks"), [(794, []), (1300, ["gpu.below_model"]), (2000, ["gpu.group"])])
def test_gpus_are_held_to_their_model(model_tflops, checks):
    result = simulate(make_group(2, gpus=True, gpu_limits={"gemm": model_tflops}), Fabric(), tests=("gemm",))
    assert [item.check for item in result.findings] == checks


def test_the_ring_names_a_slow_hop():
    slow = {(frozenset(("h3", "h4")), rail): 0.4 for rail in ("r0", "r1")}
    result = simulate(make_group(7), Fabric(paths=slow), tests=("ring",))
    assert result.failures == [("collective.group", "ring", "h3", "h4")]


@pytest.mark.parametrize("test", TESTS[4:])
@pytest.mark.parametrize("fault", ["timeout", "wrong"])
def test_every_test_narrows_a_failure_down_to_its_host(test, fault):
    assert simulate(make_group(7), Fabric(collectives={"h5": fault}), tests=(test,)).not_good == {"h5": "bad"}


def test_perftest_names_a_dead_nic_before_any_gpu_is_used():
    result = simulate(make_group(4, gpus=True), Fabric().set_nic("h2", "r1", 0), **FULL)
    assert result.failures == [("rail.dead", "r1", "h2")]
    assert "ib_write_bw" in result.findings[0].message


def test_a_nic_that_passes_perftest_points_to_the_way_to_its_gpu():
    class OnlyThroughGpus(Fabric):
        def measure(self, trial, *rest):
            return (Fabric() if trial.test == "rdma" else super()).measure(trial, *rest)

    result = simulate(make_group(4, gpus=True), OnlyThroughGpus().set_nic("h2", "r1", 0.5), **FULL)
    assert result.failures == [("rail.slow", "r1", "h2")]
    assert "the fault lies between it and GPU g1" in result.findings[0].message


def test_without_perftest_full_lists_it_and_asking_for_it_leaves_hosts_untested():
    group = make_group(3, gpus=True)
    group = replace(group, members=(*group.members[:2], replace(group.members[2], perftest=False)))
    full = judged(group, simulate(group, Fabric(), **FULL).measurements, **FULL)
    assert (full.findings, list(full.not_run)) == ([], ["h3"])
    assert "install the perftest package" in full.not_run["h3"]["rdma"]
    assert simulate(group, Fabric(), tests=("rdma",)).not_good == {"h3": "untested"}


def test_a_size_that_is_skipped_is_no_result():
    group = make_group(3)
    measured = simulate(group, Fabric(), tests=("broadcast",)).measurements
    skipped = [replace(item, status="skipped", busbw_gb_per_s=None) for item in measured]
    assert set(verdicts_from(judged(group, skipped, tests=("broadcast",)).findings).values()) == {"untested"}
    smaller = [replace(item, size_bytes=1024) for item in measured]
    assert judged(group, smaller + skipped, tests=("broadcast",)).findings == []


@pytest.mark.parametrize("hosts", [4, 6, 7, 10])
def test_every_host_is_in_a_set_of_each_size_for_which_a_figure_was_agreed(hosts):
    group = make_group(hosts, gpus=True, expected={"allreduce": {"4": 1}})
    result = simulate(group, Fabric(), tests=("allreduce",), group_sizes=(4,))
    sets = [trial.hosts for trials in result.rounds for trial in trials if len(trial.hosts) > 1]
    assert [len(members) for members in sets] == [4] * math.ceil(hosts / 4)
    assert {host for members in sets for host in members} == {member.name for member in group.members}
