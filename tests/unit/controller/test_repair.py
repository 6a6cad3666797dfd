"""Which hosts are rebooted, how often, and what status says of each."""

import json
import re
import shlex
import socket
import time
from dataclasses import replace

import pytest
from ansible.parsing.splitter import parse_kv
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import Retest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.reboots import RebootLog
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.recheck import Records
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.repairing import (
    plan_repair,
    reboot_through_scheduler,
    wait_until_back,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.status import Status
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.next_steps import Commands
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.cluster import Activity
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark, Reboot

from unit.scheduling import MadeUpCluster, mark_of, run_with, stored


@pytest.fixture
def cluster():
    return MadeUpCluster()


@pytest.fixture
def log(tmp_path):
    return RebootLog(tmp_path)


def planned(cluster, log, named=(), inventory=()):
    return plan_repair(cluster, log, Records([]), named, inventory)


def test_a_check_that_calls_for_a_reboot_says_so_in_its_remedy_and_is_a_hosts_own():
    for name, check in CHECKS.items():
        if check.reboot:
            assert re.search("reboot|reset", check.remedy, re.IGNORECASE), name
            assert (check.verdict in ("bad", "suspect"), check.shared) == (True, False), name


def test_only_an_idle_host_of_ours_is_rebooted_and_only_if_that_is_the_remedy_for_all_its_faults(cluster, log):
    for node in ("h1", "h2", "h3"):
        cluster.drain(node, mark_of("gpu.ecc", "kernel.gpu", "rail.failed"))
    cluster.doing = {"h2": Activity(is_busy=True), "h3": Activity("Slurm has it drained*")}
    cluster.drain("h4", mark_of("kernel.gpu", "memory.errors"))
    cluster.drain("h5", Mark("gpu.reset: please reboot it", Retest(("rail",))))
    cluster.drain("h6", mark_of("gpu.of_a_later_release"))
    cluster.held["h7"] = "drained: gpu.reset"
    plan = planned(cluster, log, cluster.names)
    assert plan.to_reboot == ["h1"]
    assert plan.left == {
        "h2": "it still runs a job",
        "h3": "Slurm has it drained*",
        "h4": "a reboot is not the remedy for memory.errors",
        "h5": "no check has found a fault that a reboot corrects",
        "h6": "a reboot is not the remedy for gpu.of_a_later_release",
        "h7": "we have not drained it",
        "h8": "we have not drained it",
    }


def test_the_controller_is_not_rebooted_and_a_misspelt_name_reboots_nobody(cluster, log, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "h1.example.org")
    cluster.drain("h1", mark_of("gpu.ecc"))
    assert planned(cluster, log).left == {"h1": "it is the machine that runs this playbook"}
    with pytest.raises(PreflightError, match=r"Nothing was rebooted: Slurm has no node 'hh1'\. Did you mean 'h1'"):
        planned(cluster, log, ["hh1"])


def test_a_reboot_is_not_repeated_by_a_run_that_overlaps_or_follows(cluster, log, tmp_path):
    cluster.drain("h1", mark_of("gpu.ecc"))
    elsewhere = RebootLog(tmp_path / "elsewhere")
    assert planned(cluster, log).to_reboot == planned(cluster, elsewhere).to_reboot == ["h1"]
    reboot_through_scheduler(cluster, log, "h1")
    with pytest.raises(PreflightError, match="in the meantime"):
        reboot_through_scheduler(cluster, elsewhere, "h1")
    later = planned(cluster, elsewhere)
    assert (later.to_reboot, later.rebooted, cluster.rebooted) == ([], ["h1"], ["h1"])


def test_a_fault_that_returns_is_not_rebooted_for_again_within_a_month(cluster, log, tmp_path, monkeypatch):
    (tmp_path / "reboots.jsonl").write_text('{"node": "h1", "ti\n')
    cluster.drain("h1", mark_of("gpu.ecc"))
    reboot_through_scheduler(cluster, log, "h1")
    cluster.drain("h1", mark_of("gpu.ecc", part="0000:02:00.0"))
    assert planned(cluster, log).to_reboot == ["h1"]
    cluster.drain("h1", mark_of("gpu.reset", "gpu.ecc"))
    assert "that fault has come back" in planned(cluster, log).left["h1"]
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert planned(cluster, log).to_reboot == ["h1"]


def test_a_reboot_that_was_refused_does_not_count(cluster, log):
    cluster.drain("h1", mark_of("gpu.ecc"))
    cluster.refuses.add("h1")
    with pytest.raises(PreflightError, match="Access denied"):
        reboot_through_scheduler(cluster, log, "h1")
    assert planned(cluster, log).to_reboot == ["h1"]


def test_a_host_is_back_when_it_has_a_new_boot_and_answers(cluster, log):
    for node in ("h1", "h2", "h3"):
        cluster.drain(node, mark_of("gpu.ecc"))
        reboot_through_scheduler(cluster, log, node)
    cluster.hangs.add("h2")
    cluster.doing["h3"] = Activity("Slurm has it reboot^")
    troubles = wait_until_back(cluster, ["h1", "h2", "h3"], timeout_s=0)
    assert {node: why.rpartition(": ")[2] for node, why in troubles.items()} == {
        "h2": "Slurm shows no new boot",
        "h3": "Slurm has it reboot^",
    }


def test_where_the_scheduler_cannot_reboot_the_inventory_must_have_the_host(cluster, log):
    cluster.can_reboot = False
    for node in ("h1", "h2"):
        cluster.drain(node, mark_of("gpu.ecc"))
    plan = planned(cluster, log, inventory=["h1.example.org", "h22"])
    assert (plan.to_reboot, plan.over_ssh, list(plan.troubles)) == (["h1"], {"h1": "h1.example.org"}, ["h2"])


@pytest.mark.parametrize("retest", [Retest(("rail",)), Retest(faults=(("gpu.ecc", "0000:01:00.0"),), terms=())])
def test_a_mark_keeps_its_first_time_and_its_reboot(retest):
    mark = Mark("why", retest, first_s=1700000000, reboot=Reboot(True, "0e5c-77", 1700000100, is_rechecked=True))
    assert Mark.load(json.loads(json.dumps(mark.to_json()))) == mark


def test_status_gives_each_node_its_next_command(cluster, log, tmp_path):
    cluster.drain("h2", mark_of("gpu.ecc"))
    cluster.drain("h3", mark_of("gpu.remap"))
    cluster.drain("h5", replace(mark_of("gpu.ecc"), reboot=Reboot(False, "1", 1700000000, is_rechecked=True)))
    cluster.held["h6"], cluster.doing["h7"] = "drained: fan", Activity("Slurm has it down*")
    records = stored(tmp_path, run_with("h4"))
    entries = Status(cluster, records, log, Commands(("-i", "hosts")), 0.25).entries()
    start = "ansible-playbook gpufleet.preflight."
    assert [(entry.node, entry.state, entry.command) for entry in entries] == [
        ("h2", "drained", f"{start}repair -i hosts -e preflight_nodes=h2"),
        ("h3", "drained", f"{start}recheck -i hosts -e preflight_nodes=h3"),
        ("h5", "drained", f"{start}recheck -i hosts -e preflight_nodes=h5"),
        ("h6", "held", None),
        (
            "h7",
            "unavailable",
            f"""{start}drain -i hosts -e '{{"preflight_reason": "Slurm has it down*"}}' """
            "-e preflight_drain_share=0.51 -e preflight_nodes=h7",
        ),
        (
            "h4",
            "bad",
            f"{start}drain -i hosts -e preflight_report={records.newest()[0].path} -e preflight_drain_share=0.51",
        ),
    ]
    assert (entries[0].since_s, entries[1].advice[:16]) == (cluster.mark("h2").first_s, "Replace the GPU.")
    assert "We do not reboot it: it was rebooted on 2023-11-1" in entries[2].advice


@pytest.mark.parametrize("folder", ["reports", "my reports", "it's", "a=b", "$(id)", "résumé"])
def test_ansible_reads_a_printed_value_as_it_was_meant(folder):
    given = shlex.split(Commands(variables={"report_dir": folder}).line("recheck"))[-1]
    assert (json.loads(given) if given.startswith("{") else parse_kv(given)) == {"preflight_report_dir": folder}
