"""Only the node that was meant is rebooted, and only once. Nothing here starts a real `scontrol` or `shutdown`."""

import socket
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.action import reboot as action
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.reboots import RebootLog
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.recheck import Records
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.repairing import (
    plan_repair,
    reboot_through_scheduler,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Standing, node_named
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.slurm.cluster import _RebootProgram

from unit.scheduling import MadeUpCluster, mark_of, run_with, stored


class Cluster(MadeUpCluster):
    """h1 needs a reboot, and has this host name."""

    def __init__(self, hostname="h1"):
        super().__init__()
        self._hostname = hostname
        self.drain("h1", mark_of("gpu.ecc"))

    def standings(self):
        nodes = super().standings()
        return {**nodes, "h1": replace(nodes["h1"], hostname=self._hostname)}


@pytest.fixture
def log(tmp_path):
    return RebootLog(tmp_path)


def planned(cluster, log, inventory=(), records=None):
    return plan_repair(cluster, log, records or Records([]), (), inventory)


def run_on(**hostnames):
    """Its hosts by inventory name, each with the host name that it gave."""
    report, hosts = run_with(), {}
    for (name, hostname), host in zip(hostnames.items(), report.hosts.values()):
        hosts[name] = replace(host, record=replace(host.record, facts={**host.record.facts, "hostname": hostname}))
    return replace(report, hosts=hosts, measurements=())


@pytest.mark.parametrize(
    ("hostname", "inventory", "chosen"),
    [
        ("h1.west", ["h1.east", "h1.west"], "h1.west"),
        ("h1.west", ["h1", "h1.west"], "h1.west"),
        ("h1.west", ["h1.east.example", "h1.west.example"], "h1.west.example"),
        ("h1.west", ["h1.east"], None),
        ("h1", ["h1.east", "h1.west"], None),
        ("", ["h1.east", "h1.west"], None),
        ("h2", ["h1", "h2"], "h2"),
    ],
)
@pytest.mark.parametrize("was_tested", [False, True])
def test_an_exact_name_comes_first_and_two_matches_are_refused(log, tmp_path, hostname, inventory, chosen, was_tested):
    cluster = Cluster(hostname)
    cluster.can_reboot = False
    records = stored(tmp_path, run_on(**{name: name for name in inventory})) if was_tested else None
    plan = planned(cluster, log, inventory, records)
    assert (plan.over_ssh.get("h1"), "h1" in plan.troubles) == (chosen, chosen is None)


@pytest.mark.parametrize(("name", "node"), [("g.east", "east"), ("g.north", None), ("k", None), ("g.west.site", "g")])
def test_a_name_stands_for_one_node_or_for_none(name, node):
    hostnames = {"g": "g.west", "east": "g.east", "k1": "k.east", "k2": "k.west"}
    assert node_named([name], {each: Standing(hostname=hostname) for each, hostname in hostnames.items()}) == node


def test_a_node_that_may_be_the_controller_is_not_rebooted(log, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "h1.management")
    assert planned(Cluster("h1.compute"), log).left == {"h1": "it is the machine that runs this playbook"}


@pytest.mark.parametrize(
    ("answers_as", "tested_as", "is_rebooted"),
    [
        ("h1.west", None, True),
        ("h1", None, True),
        ("h1.east", None, False),
        ("h2", None, False),
        ("ip-10-0-0-1", "ip-10-0-0-1", True),
        ("ip-10-0-0-2", "ip-10-0-0-1", False),
    ],
)
def test_the_host_that_answers_must_be_the_node(tmp_path, monkeypatch, answers_as, tested_as, is_rebooted):
    cluster, requests = Cluster("h1.west"), []

    class Host(action.ActionModule):
        host = "h1"

        def __init__(self):
            self._connection = SimpleNamespace(_shell=SimpleNamespace())

        def on_host(self, step, request, timeout_s):
            requests.append(request)
            return {"boot_id": "first", "jobs": [], "hostname": answers_as}

    monkeypatch.setattr(action, "scheduler_named", lambda name: cluster)
    begun = {"over_ssh": {"h1": "h1"}, "scheduler": "Slurm", "reports": tmp_path, "tested_as": {"h1": tested_as}}
    if is_rebooted:
        Host().perform({"begun": begun, "state": "asked"})
    else:
        with pytest.raises(PreflightError, match=f"calls itself {answers_as}"):
            Host().perform({"begun": begun, "state": "asked"})
    assert (any(requests), bool(cluster.mark("h1").reboot)) == (is_rebooted, is_rebooted)


@pytest.mark.parametrize(
    ("error", "sent"),
    [
        ("Socket timed out on send/recv operation", 1),
        ("Unable to contact slurm controller (receive failure)", 1),
        ("An error of a later release", 1),
        (None, 1),
        ("Access/permission denied", 3),
        ("Unable to contact slurm controller (connect failure)", 3),
    ],
)
def test_a_reboot_is_asked_for_again_only_after_a_certain_refusal(log, monkeypatch, error, sent):
    cluster, commands = Cluster(), []

    def run(command, **options):
        commands.append(command)
        if error is None:
            raise subprocess.TimeoutExpired(command, 60)
        return subprocess.CompletedProcess(command, 1, "", f"scontrol_reboot_nodes error: {error}")

    monkeypatch.setattr(subprocess, "run", run)
    cluster.reboot = _RebootProgram().reboot
    for __ in range(3):
        for node in planned(cluster, log).to_reboot:
            with pytest.raises(PreflightError):
                reboot_through_scheduler(cluster, log, node)
    assert (len(commands), bool(log.recent("h1"))) == (sent, sent == 1)


def test_a_reboot_that_cannot_be_logged_is_not_made(log, tmp_path):
    cluster = Cluster()
    (tmp_path / "reboots.jsonl").symlink_to("/dev/full")
    with pytest.raises(PreflightError, match="No space left"):
        reboot_through_scheduler(cluster, log, "h1")
    assert (cluster.rebooted, cluster.mark("h1").reboot) == ([], None)


def test_a_torn_last_line_does_not_swallow_the_next_entry(log, tmp_path):
    (tmp_path / "reboots.jsonl").write_text('{"node": "h9", "ti')
    reboot_through_scheduler(Cluster(), log, "h1")
    assert list(log.recent("h1")) == [("gpu.ecc", "0000:01:00.0")]
