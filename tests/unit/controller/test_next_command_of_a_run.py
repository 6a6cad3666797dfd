from dataclasses import replace
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.after_a_failure import next_steps
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.next_steps import Commands

from simulation import Fabric
from simulation.cluster import simulated_run

PLAYBOOK = "  ansible-playbook gpufleet.preflight."


def with_a_slow_nic(hosts=5, **variables):
    fabric = Fabric(noise=0.01)
    fabric.set_nic("h3", "bnxt_re1", 0.5)
    return simulated_run(hosts, fabric, tests="rail", **variables)


def commands_after(report, flags=("-i", "hosts")):
    return next_steps(report, Path("/r/1"), Commands(flags), "the same")[1::2]


def test_a_pass_needs_none():
    assert commands_after(simulated_run(3, tests="rail")) == []


def test_with_a_scheduler_a_bad_host_is_drained_and_later_rechecked():
    report = with_a_slow_nic()
    assert commands_after(replace(report, run=replace(report.run, scheduler="slurm")), flags=()) == [
        f"{PLAYBOOK}drain -e preflight_report=/r/1",
        f"{PLAYBOOK}recheck -e preflight_report=/r/1 -e preflight_nodes=h3",
    ]


def test_an_acceptance_is_amended_with_two_good_partners():
    report = with_a_slow_nic(accept=True, soak=0)
    assert commands_after(report) == [f"{PLAYBOOK}accept -i hosts --limit h3,h1,h2 -e preflight_amend=/r/1"]


def test_without_partners_for_a_recheck_the_run_is_repeated():
    assert commands_after(simulated_run(3, tests="rail", expect={"gpus": 9})) == ["  the same"]
