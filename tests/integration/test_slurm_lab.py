"""The lab's Slurm behaves as a site's does, and `python -m lab` keeps one for use by hand."""

import subprocess
import sys

import pytest

from lab.cluster import ROOT
from lab.slurm import SlurmLab

pytestmark = pytest.mark.matrix


@pytest.fixture(scope="module")
def lab():
    with SlurmLab(2, show_gpus=True, node_prefix="node") as lab:
        yield lab


@pytest.mark.parametrize(
    ("flags", "gpus"), [("", 0), ("--exclusive", 0), ("--gpus-per-node=3", 3), ("--gres=gpu:8", 8)]
)
def test_a_step_sees_only_the_gpus_that_it_asked_for(lab, flags, gpus):
    done = lab.shell(f"srun -N1 {flags} nvidia-smi -L")
    assert (done.stdout.count("UUID"), "No devices were found" in done.stdout) == (gpus, gpus == 0)


def test_a_nodes_name_is_not_its_host_name(lab):
    assert (
        lab.shell("srun -w node2 sh -c 'echo $SLURMD_NODENAME; hostname; getent hosts node2'").stdout == "node2\nh2\n"
    )


def test_a_hook_can_be_set_later(lab):
    hook = lab.shared / "prolog"
    hook.write_text(f"#!/bin/sh\necho $SLURMD_NODENAME > {lab.shared}/ran\n")
    hook.chmod(0o755)
    lab.configure(Prolog=hook)
    assert lab.shell("srun -w node1 cat ran").stdout == "node1\n"


def test_a_reboot_restarts_slurmd_and_runs_the_boot_script(lab):
    lab.at_boot("h2", f"hostname > {lab.shared}/booted")
    lab.wait_until_idle()
    lab.shell("scontrol reboot nextstate=resume node2")
    lab.wait_until_idle()
    assert (lab.reboots("h1"), lab.reboots("h2"), lab.shell("srun -w node2 cat booted").stdout) == (0, 1, "h2\n")


def test_a_kept_lab_has_slurm_and_takes_a_fault_later(tmp_path):
    def lab_command(*words):
        command = [sys.executable, "-m", "lab", *words, f"--inventory={tmp_path}/lab.yml"]
        return subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, check=False)

    def faults_of_h2():
        asked = "srun -w h2 --gres=gpu:8 sh -c 'nvidia-smi -q -x; /usr/sbin/tc qdisc show dev rail1'"
        said = lab_command("shell", asked).stdout
        return "Reset" in said, "rate 140Mbit" in said

    try:
        assert lab_command("up", "--hosts=2", "--slurm", "--gpus").returncode == 0
        assert [lab_command("fault", kind, "h2").returncode for kind in ("slow", "gpu")] == [0, 0]
        assert faults_of_h2() == (True, True)
        assert "no host h7" in lab_command("fault", "dead", "h7").stderr
        assert lab_command("fault", "none", "h2").returncode == 0
        assert faults_of_h2() == (False, False)
    finally:
        lab_command("down")
    assert "No lab is running" in lab_command("fault", "slow", "h2").stderr
