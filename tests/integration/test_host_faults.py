"""Hosts, workers and controllers that fail in the middle of a run."""

import json
import os
import signal

import pytest

from lab.faults import faulty_torch, kill_host, leader_of
from lab.playbook import preflight, start

matrix = pytest.mark.matrix
LOSSES = {
    "dies": kill_host,
    "freezes": lambda lab, name: lab.hosts[name].freeze(),
    "loses its link": lambda lab, name: lab.fabric.unplug(name, "mgmt"),
}


@pytest.mark.parametrize(
    ("who", "loss"),
    [
        ("leader", "freezes"),
        pytest.param("follower", "dies", marks=matrix),
        pytest.param("leader", "dies", marks=matrix),
        pytest.param("leader", "loses its link", marks=matrix),
        pytest.param("follower", "freezes", marks=matrix),
        pytest.param("follower", "loses its link", marks=matrix),
        pytest.param("first", "dies", marks=matrix),
    ],
)
def test_a_lost_host_is_named_and_the_others_finish(new_lab, assert_nothing_left, who, loss):
    lab = new_lab(4)
    run = start(lab)
    run.wait_for("round 2")
    leader = leader_of(lab)
    victim = {"leader": leader, "first": "h1", "follower": next(name for name in lab.names if name != leader)}[who]
    LOSSES[loss](lab, victim)
    result = run.finish()
    assert result.code != 0
    assert result.not_good() == {victim: "unreachable"}
    assert result.failures(victim) == [("host.lost", None)]
    assert_nothing_left(lab, but=[victim] if loss == "freezes" else [])


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("wrong", "values.wrong", "values are wrong"),
        pytest.param("slow", "collective.host", "ran at", marks=matrix),
        pytest.param("hang", "collective.host", "timed out while measuring", marks=matrix),
        pytest.param("crash", "worker.failed", "lost a worker while measuring", marks=matrix),
    ],
)
def test_a_host_that_fails_only_in_collectives_is_narrowed_down(new_lab, assert_nothing_left, fault, check, words):
    lab = new_lab(5)
    lab.write_inventory(h4=faulty_torch(fault))
    result = preflight(lab)
    assert result.not_good() == {"h4": "bad"}
    assert result.failures("h4") == [(check, "allreduce")]
    assert words in result.said("h4")
    assert_nothing_left(lab)


def test_ctrl_c_leaves_a_report_and_no_process(new_lab, assert_nothing_left):
    lab = new_lab(3)
    lab.fabric.drop("h2", "rail0")
    run = start(lab)
    run.wait_for("round 3")
    os.killpg(run.process.pid, signal.SIGINT)
    result = run.finish()
    assert result.code != 0
    assert "good" not in {host["verdict"] for host in result.report["hosts"].values()}
    assert "bad" not in result.not_good().values()
    assert result.report["measurements"]
    assert "interrupted" in result.output
    assert_nothing_left(lab)


@pytest.mark.matrix
def test_a_killed_controller_leaves_no_process_and_no_pass(new_lab, assert_nothing_left):
    lab = new_lab(3)
    lab.fabric.drop_large("h2", "rail0")
    run = start(lab, preflight_transfer_timeout_s=600)
    run.wait_for("round 2")
    run.process.kill()
    assert_nothing_left(lab)
    result = run.finish()
    assert (result.folder / "good_hosts.txt").read_text() == ""
    assert not json.loads((result.folder / "report.json").read_text())["passed"]


@matrix
def test_a_second_run_finds_the_hosts_busy(new_lab, tmp_path):
    lab = new_lab(2)
    lab.fabric.drop_large("h1", "rail0")  # holds the first run in its first round
    first = start(lab, preflight_transfer_timeout_s=300)
    first.wait_for("round 2")
    second = preflight(lab, cwd=tmp_path)
    lab.fabric.mend()
    assert second.code != 0
    assert second.not_good() == dict.fromkeys(lab.names, "untested")
    assert "another preflight run" in second.said("h1")
    assert first.finish().code == 0


BREAKS_A_STEP = """
import asyncio
to_thread = asyncio.to_thread
asyncio.to_thread = lambda call, *rest, **more: 1 / 0 if call.__name__ == "{}" else to_thread(call, *rest, **more)
"""


@matrix
@pytest.mark.parametrize(("step", "verdict"), [("_plan", "untested"), ("after", "unreachable")])
def test_a_fault_of_ours_in_the_leader_or_a_runner_is_named(new_lab, assert_nothing_left, step, verdict):
    lab = new_lab(2)
    (lab.shared / "sitecustomize.py").write_text(BREAKS_A_STEP.format(step))
    result = preflight(lab, preflight_env={"PYTHONPATH": str(lab.shared)})
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(lab.names, verdict)
    assert "ZeroDivisionError" in result.output
    assert_nothing_left(lab)
