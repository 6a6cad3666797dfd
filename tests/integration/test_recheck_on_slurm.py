"""drain, recheck and resume as docs/repair.md prints them, on real Slurm with no sshd."""

import re
import shutil

import pytest

from lab.launchers import torchrun
from lab.login_shell import COLLECTIONS, afresh, drained, fails, printed_command, run_everywhere, settle, succeeds
from lab.pages import block
from lab.playbook import Run, tool
from lab.slurm import SlurmLab

pytestmark = pytest.mark.matrix
STATUS = block("repair.md", "preflight.status")
BY_NAME = block("repair.md", "preflight_reason")
RECHECK = block("repair.md", "preflight.recheck")


@pytest.fixture(scope="module")
def cluster():
    with SlurmLab(4) as lab:
        assert run_everywhere(lab, preflight_tests="rail").not_good() == {}
        shutil.copytree(lab.shared / "reports", lab.shared / "healthy", symlinks=True)
        yield lab


@pytest.fixture
def lab(cluster):
    afresh(cluster)
    shutil.copytree(cluster.shared / "healthy", cluster.shared / "reports", symlinks=True)
    yield cluster
    cluster.fabric.slow("h2", "rail1", 1)


def test_a_host_that_is_drained_by_name_comes_back_after_its_job_and_a_run_that_reached_nobody(lab):
    lab.shell("salloc --no-shell --nodelist=h2 --job-name=hung")
    assert "h2 still runs a job" in succeeds(lab, BY_NAME)
    assert drained(lab)["h2"].startswith("hung in job 4711")
    assert "It is not tested: it runs a job" in fails(lab, RECHECK)
    lab.shell("scancel --name=hung")
    settle(lab)
    assert "h1" in fails(lab, "ansible-playbook gpufleet.preflight.preflight -i h1,h2,h3,h4,")  # they have no sshd
    assert "h2 is resumed" in succeeds(lab, printed_command(succeeds(lab, STATUS)))
    assert drained(lab) == {}


def test_a_recheck_drains_a_bad_host_within_the_share(lab):
    lab.fabric.slow("h2", "rail1", 0.5)
    said = fails(lab, f"{RECHECK.strip()} -e preflight_drain_share=0.1")
    assert ("h2 is not drained, so it may get jobs" in said, drained(lab)) == (True, {})
    assert "h2 is bad, and still in service" in succeeds(lab, STATUS)
    assert "h2 is drained" in succeeds(lab, printed_command(said))
    succeeds(lab, "scontrol update NodeName=h2 State=RESUME")
    lab.wait_until_idle()
    assert "h2 is drained: rail.slow rail1" in fails(lab, RECHECK)

    lab.fabric.slow("h2", "rail1", 1)
    assert tool("payload", lab.shared).code == 0
    assert torchrun(lab, ["h1", "h2"], flags=["--rails=rail0,rail1", "--tests=rail"]) == {0}
    assert "h2 is resumed" in succeeds(lab, block("repair.md", "preflight.resume"))


def test_a_janitor_that_cannot_drain_a_node_again_is_heard_of(lab):
    succeeds(lab, BY_NAME.replace("=h2", "=h3"))
    broken = lab.shared / "broken"
    broken.mkdir()
    real = shutil.which("scontrol", path=lab.env["PATH"])
    (broken / "scontrol").write_text(
        f'#!/bin/sh\ncase "$*" in *State=DRAIN*) echo "Unable to contact slurm controller"; exit 1;; esac\n'
        f'exec {real} "$@"\n'
    )
    (broken / "scontrol").chmod(0o755)
    env = {**lab.env, **COLLECTIONS, "PATH": f"{broken}:{lab.env['PATH']}"}
    run = Run(None, lab.shared, playbook="gpufleet.preflight.recheck", prefix=lab.login(), env=env).finish()
    assert ("h3 is not drained, so it may get jobs" in run.output, drained(lab)) == (True, {})
    said = fails(lab, STATUS)
    assert re.search(r"could not give .* with h3 still drained: .*Unable to contact", said)
    caught_up = succeeds(lab, printed_command(said))
    assert ("That is done now" in caught_up, "h3 is resumed" in caught_up) == (True, True)


def test_a_node_that_slurm_has_given_up_on_is_drained_and_comes_back_by_the_printed_commands(lab):
    succeeds(lab, "scontrol update NodeName=h4 State=DOWN Reason='Not responding'")
    assert "h4 is drained" in succeeds(lab, printed_command(succeeds(lab, STATUS)))
    assert "h4 is resumed" in succeeds(lab, printed_command(succeeds(lab, STATUS)))
    lab.wait_until_idle()


def test_a_node_is_returned_by_hand(lab):
    succeeds(lab, BY_NAME.replace("=h2", "=h3"))
    succeeds(lab, block("repair.md", "State=RESUME"))
    assert "We have drained 0 of 4 nodes" in succeeds(lab, STATUS)
