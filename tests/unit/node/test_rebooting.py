"""A host's last look before it reboots. No program is started here."""

import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import rebooting


@pytest.fixture(autouse=True)
def started(tmp_path, monkeypatch):
    """The commands that would have run, on a host whose boot id is `first`."""
    commands = []

    def run(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, 0, "", "")

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(shutil, "which", lambda name, path=None: f"/nowhere/{name}")
    monkeypatch.setattr(rebooting, "_ROOT", tmp_path)
    (tmp_path / "proc/sys/kernel/random").mkdir(parents=True)
    (tmp_path / "proc/sys/kernel/random/boot_id").write_text("first\n")
    return commands


def test_only_the_boot_that_was_meant_is_ended(started):
    assert (rebooting.reboot("an earlier one"), started) == ({}, [])
    assert (rebooting.reboot("first"), started) == ({}, [["/nowhere/shutdown", "-r", "now"]])


def test_a_job_that_no_scheduler_knows_keeps_the_host_up(started, tmp_path):
    (tmp_path / "proc/77").mkdir()
    (tmp_path / "proc/77/cmdline").write_text("torchrun\0train.py\0")
    assert (rebooting.reboot("first"), started) == ({"refused": "torchrun (pid 77) is running"}, [])
