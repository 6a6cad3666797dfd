"""The reboots of docs/repair.md on real Slurm, with its commands as printed. Each is a stand-in inside a lab host."""

import os
import re
import shutil
import subprocess

import pytest

from lab.cluster import ROOT
from lab.login_shell import COLLECTIONS, afresh, drained, fails, printed_command, run_everywhere, settle, succeeds
from lab.pages import block, command
from lab.playbook import ANSIBLE
from lab.reboots import Shutdown
from lab.slurm import SlurmLab

pytestmark = pytest.mark.matrix
NEEDS_A_RESET = "<gpu_recovery_action>Reset</gpu_recovery_action>"
UNITS = ROOT / "examples/systemd"
DRAIN = block("repair.md", "drain --check")
STATUS = block("repair.md", "preflight.status")
REPAIR = block("repair.md", "repair --check")
BY_THE_TIMER = re.search(r"^ExecStart=(.*)", (UNITS / "preflight-repair.service").read_text(), re.MULTILINE)[1]


@pytest.fixture(scope="module")
def cluster():
    with SlurmLab(4, sshd=True, show_gpus=True) as lab:
        lab.shutdowns = {name: Shutdown(lab, name) for name in lab.names}
        yield lab


@pytest.fixture
def lab(cluster):
    for gpus in cluster.gpus.values():
        gpus.set_health(0, "")
    return afresh(cluster)


def break_a_gpu(lab, name):
    """Returns the script that mends it."""
    lab.gpus[name].set_health(0, NEEDS_A_RESET)
    assert run_everywhere(lab, preflight_level="inspect").not_good() == {name: "bad"}
    assert f"{name} is drained" in succeeds(lab, DRAIN)
    return f"sed -i 's|{NEEDS_A_RESET}||' {lab.gpus[name].hardware.root}/usr/share/nvidia-smi/nvidia0.xml"


def test_slurm_reboots_a_host_once_although_two_repairs_overlap_and_the_fault_returns(lab):
    lab.at_boot("h3", break_a_gpu(lab, "h3"))
    assert printed_command(succeeds(lab, STATUS)).endswith("repair -e preflight_nodes=h3")
    assert "h3 would be rebooted through Slurm" in succeeds(lab, command(REPAIR, "--check"))
    assert lab.reboots("h3") == 0

    said = succeeds(lab, f"{BY_THE_TIMER} > timer.log & {REPAIR.splitlines()[1]}; wait $!; cat timer.log")
    assert (said.count("h3 is resumed"), said.count("Another repair is at work")) == (1, 1)
    assert (lab.reboots("h3"), drained(lab)) == (1, {})

    settle(lab)
    break_a_gpu(lab, "h3")
    assert "that fault has come back" in succeeds(lab, BY_THE_TIMER)
    lab.gpus["h3"].set_health(0, "")
    assert "h3 is resumed" in succeeds(lab, printed_command(succeeds(lab, STATUS)))
    assert (lab.reboots("h3"), drained(lab)) == (1, {})


def test_a_host_that_a_reboot_does_not_mend_waits_for_a_person(lab):
    break_a_gpu(lab, "h2")
    assert "h2 stays drained: gpu.reset" in fails(lab, BY_THE_TIMER)
    (lab.shared / "reports/reboots.jsonl").unlink()  # the mark alone must tell
    assert "h2 is not rebooted: it was rebooted on" in succeeds(lab, BY_THE_TIMER)
    assert (lab.reboots("h2"), list(drained(lab))) == (1, ["h2"])


def test_without_a_reboot_program_it_goes_over_ssh(lab):
    lab.shell("sed -i /^RebootProgram=/d $SLURM_CONF; scontrol reconfigure; sleep 2")
    shutdown = lab.shutdowns["h4"]
    mend = break_a_gpu(lab, "h4")
    shutil.copy(lab.inventory, lab.shared / "hosts.yml")
    over_ssh = block("repair.md", "-i hosts.yml")
    assert "Give an inventory that reaches it by SSH" in fails(lab, BY_THE_TIMER)

    def on_the_controller(*flags):
        """The lab's ssh enters the switch's process namespace by it"""
        enter, env = lab.fabric.enter("net", "uts"), {**os.environ, **lab.env, **COLLECTIONS}
        script = f"exec 2>&1; PATH={ANSIBLE}:$PATH; {over_ssh.strip()} {' '.join(flags)}"
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, "timeout": 200}
        said = subprocess.run([*enter, "bash", "-c", script], cwd=lab.shared, env=env, check=False, **options).stdout
        print(said)
        return said

    shutdown.refuse(True)
    assert "h4 could not be repaired: it was not rebooted: shutdown failed: Access denied" in on_the_controller()
    shutdown.refuse(False)
    shutdown.at_boot(f"until [ -e {lab.shared}/booted ]; do sleep 0.2; done; {mend}")
    assert "is not back within 1 s" in on_the_controller("-e preflight_reboot_timeout_s=1")
    (lab.shared / "booted").touch()
    assert "h4 is resumed" in on_the_controller()
    assert ([each.count for each in lab.shutdowns.values()], drained(lab)) == ([0, 0, 0, 1], {})


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="It needs systemd.")
def test_systemd_accepts_the_timer():
    done = subprocess.run(["systemd-analyze", "verify", *UNITS.iterdir()], capture_output=True, text=True, check=False)
    assert (done.returncode, "preflight-repair" in done.stderr) == (0, False)
