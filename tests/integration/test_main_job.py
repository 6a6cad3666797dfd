"""Eight hosts, default forks, and no setting but the rails and the interpreter."""

import re
import subprocess

import pytest

from lab.faults import faulty_torch
from lab.playbook import preflight


def test_a_healthy_cluster_passes(new_lab, assert_nothing_left):
    lab = new_lab(8)
    result = preflight(lab)
    assert (result.code, result.not_good()) == (0, {})
    assert (result.folder / "good_hosts.txt").read_text().split() == lab.names
    assert (result.folder / "bad_hosts.txt").read_text() == ""
    assert result.folder.resolve().name.startswith("preflight-8N-")
    assert re.search(r"round 2 of about \d: rail0 and rail1 on 8 hosts; about \d+ s left", result.output)
    assert re.search(r"median NIC carries \d+ Mb/s; allreduce on 8 hosts gives 0\.0\d+ GB/s", result.output)
    assert len(result.output.splitlines()) <= 30
    assert result.output.rstrip().endswith(f"8 of 8 hosts good.\nReport: {result.folder.resolve() / 'report.html'}")

    measurements = result.report["measurements"]
    senders = {(item["hosts"][0], item["rail"]) for item in measurements if item["test"] == "rail"}
    assert senders == {(name, rail) for name in lab.names for rail in ("rail0", "rail1")}
    assert [(item["test"], item["hosts"]) for item in measurements[-2:]] == [
        ("allreduce", lab.names),
        ("alltoall", lab.names),
    ]
    # The management link is not shaped, so a figure above the rails' 0.025 GB/s has gone the wrong way.
    assert all(0 < item["busbw_gb_per_s"] < 0.03 for item in measurements if item["test"] in ("rail", "allreduce"))

    host = result.report["hosts"]["h5"]
    assert (host["profile"], host["torch"]["backend"]) == ("tcp", "gloo")
    assert lab.hosts["h5"].run(f". {host['env_file']}; echo $NCCL_SOCKET_IFNAME") == "=rail0,rail1\n"
    assert_nothing_left(lab)


def test_a_nic_at_70_percent_is_convicted_alone(new_lab):
    lab = new_lab(8)
    lab.fabric.slow("h3", "rail1", 0.7)
    result = preflight(lab)
    assert result.code != 0
    assert result.not_good() == {"h3": "bad"}
    assert (result.failures("h3"), result.failures()) == ([("rail.slow", "rail1")], [])
    assert (result.folder / "bad_hosts.txt").read_text() == "h3\n"
    assert "h3 is bad: rail1" in result.output
    assert "measured against" in (result.folder / "report.md").read_text()


@pytest.mark.matrix
def test_a_nic_whose_packets_are_dropped_is_convicted_alone(new_lab, assert_nothing_left):
    lab = new_lab(8)
    lab.fabric.drop("h6", "rail0")
    result = preflight(lab)
    assert result.code != 0
    assert result.not_good() == {"h6": "bad"}
    assert (result.failures("h6"), result.failures()) == ([("rail.dead", "rail0")], [])
    assert_nothing_left(lab)


def test_hosts_that_share_a_folder_build_one_venv(new_lab):
    lab = new_lab(8)
    venv = lab.shared / "our venv"
    result = preflight(lab, "-v", preflight_python=None, preflight_venv=str(venv))
    assert (result.code, result.not_good()) == (0, {})
    assert {host["torch"]["python"] for host in result.report["hosts"].values()} == {str(venv / "bin/python")}
    build = result.output.partition("Build or reuse the venv")[2].partition("TASK")[0]
    assert (build.count("changed: ["), build.count("ok: [")) == (1, 7)
    version = subprocess.check_output([venv / "bin/python", "-c", "import torch; print(torch.__version__)"], text=True)
    assert version.startswith("2.13.0")


def test_a_failure_that_names_no_host_still_fails_the_playbook(new_lab):
    lab = new_lab(2)
    versions = {
        name: {"preflight_env": {**faulty_torch("nccl")["preflight_env"], "LAB_NCCL": name[1]}} for name in lab.names
    }
    lab.write_inventory(**versions)
    result = preflight(lab, preflight_tests="gemm")
    assert (result.not_good(), [check for check, _ in result.failures()]) == ({}, ["drift.nccl_split"])
    assert result.code != 0
