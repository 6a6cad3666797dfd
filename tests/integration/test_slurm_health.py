"""docs/health.md as it is printed, on real Slurm: the role, all three hooks, and the way back into service."""

import json
import subprocess
import time

import pytest

from lab.cluster import ROOT
from lab.pages import block
from lab.playbook import user_environment
from lab.slurm import SlurmLab

pytestmark = pytest.mark.matrix

NEEDS_A_RESET = "<gpu_recovery_action>Reset</gpu_recovery_action>"
INSTALLED = "/opt/gpufleet-preflight"


@pytest.fixture(scope="module")
def lab():
    with SlurmLab(2, sshd=True, show_gpus=True, node_prefix="node") as lab:
        lab.env["ANSIBLE_COLLECTIONS_PATH"] = str(ROOT / "collections")
        for name in lab.names:
            lab.cover(name, "/opt", "size=16m")
        inventory = json.loads(lab.inventory.read_text())
        inventory["all"]["vars"].update(
            health_slurm_conf=lab.env["SLURM_CONF"],
            health_path=lab.env["PATH"],
            health_report_dir=str(lab.shared / "reports"),
            health_settings={"drain_share": 0.5},
        )
        (lab.shared / "inventory.yml").write_text(json.dumps(inventory))
        succeed(lab, "ansible-playbook gpufleet.preflight.payload")
        succeed(lab, "srun -N2 --exclusive --gres=gpu:8 python preflight.pyz --level inspect")
        install = block("health.md", "--become")  # the lab's ssh works only from outside its login node
        subprocess.run(install, shell=True, check=True, cwd=lab.shared, env=user_environment(**lab.env))
        lines = dict(line.split("=") for line in block("health.md", "Prolog=").splitlines())
        lab.configure(**lines)
        yield lab


@pytest.fixture(autouse=True)
def in_service(lab):
    yield
    for name in lab.names:
        lab.gpus[name].set_health(0, "")
    lab.shell(
        "scancel --user=root; scontrol update NodeName=node1 State=RESUME; scontrol update node=node2 state=RESUME"
    )
    lab.wait_until_idle()


def succeed(lab, script):
    done = lab.shell(script)
    assert done.returncode == 0
    return done.stdout


def on(lab, name, script):
    """Its output, and then its exit code."""
    return lab.hosts[name].run(f"cd {lab.shared}; code=0; {{ {script.strip()}; }} 2>&1 || code=$?; echo $code").strip()


def reason(lab, node):
    return succeed(lab, f"sinfo --noheader --nodes={node} --partition=gpu --format=%E").strip()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def test_the_command_by_hand_whatever_a_launcher_says(lab):
    command = block("health.md", "python3 preflight.pyz health")
    launcher = f"PATH={lab.env['PATH']} SLURM_NTASKS=8 SLURM_PROCID=3 RANK=3 WORLD_SIZE=8 CUDA_VISIBLE_DEVICES=1"
    assert on(lab, "h1", f"{launcher} {command}") == "h1 is good (compared with 2 of the baseline's hosts).\n0"
    lab.gpus["h1"].set_health(0, NEEDS_A_RESET)
    said = on(lab, "h1", f"{launcher} {command}")
    assert ("gpu.reset" in said, said[-1], reason(lab, "node1")) == (True, "1", "none")
    said = on(lab, "h1", f"{launcher} {command.strip()} --timeout-s 0.001")
    assert ("within the deadline" in said, said[-1]) == (True, "2")


def test_a_prolog_keeps_the_job_off_a_bad_node_and_a_recheck_brings_it_back(lab):
    lab.gpus["h2"].set_health(0, NEEDS_A_RESET)
    job = succeed(lab, "sbatch --parsable --nodelist=node2 --wrap='touch started'").strip()
    wait_for(lambda: "Restarts=1" in succeed(lab, f"scontrol show job {job}"))
    assert (reason(lab, "node2").startswith("gpu.reset"), (lab.shared / "started").exists()) == (True, False)
    assert list(lab.shared.glob("reports/health/node2/latest/evidence/node2.txt"))
    assert "node2 is drained" in succeed(lab, block("health.md", "gpufleet.preflight.status"))
    lab.gpus["h2"].set_health(0, "")
    assert "node2 is resumed" in succeed(lab, "ansible-playbook gpufleet.preflight.recheck")


def test_the_periodic_check_leaves_a_job_alone_and_an_epilog_drains_with_our_reason(lab):
    succeed(lab, "sbatch --nodelist=node1 --wrap='touch running; until [ -e stop ]; do sleep 0.2; done; touch ended'")
    wait_for((lab.shared / "running").exists)
    assert on(lab, "h1", f"env -i SLURMD_NODENAME=node1 {INSTALLED}/healthcheck") == "0"
    assert on(lab, "h1", "cat /run/gpufleet-preflight-healthcheck.log").startswith("node1 is good")
    lab.gpus["h1"].set_health(0, NEEDS_A_RESET)
    (lab.shared / "stop").touch()
    wait_for(lambda: "node1 is drained" in on(lab, "h1", "cat /run/gpufleet-preflight-epilog.log"))
    assert (reason(lab, "node1").startswith("gpu.reset"), (lab.shared / "ended").exists()) == (True, True)


def test_our_own_trouble_drains_nobody(lab):
    on(lab, "h1", f"cp {INSTALLED}/preflight.pyz /run; echo 'raise SystemExit(1)' > {INSTALLED}/preflight.pyz")
    on(lab, "h2", f"cp {INSTALLED}/baseline.json /run; echo > {INSTALLED}/baseline.json")
    try:
        assert sorted(succeed(lab, "srun -N2 hostname").split()) == ["h1", "h2"]
        lab.wait_until_idle()
        assert "has no verdict" in on(lab, "h2", "cat /run/gpufleet-preflight-prolog.log")
    finally:
        on(lab, "h1", f"cp /run/preflight.pyz {INSTALLED}")
        on(lab, "h2", f"cp /run/baseline.json {INSTALLED}")


def test_slurms_health_check_drains_an_idle_node(lab):
    lab.gpus["h1"].set_health(0, NEEDS_A_RESET)
    lab.configure(HealthCheckInterval=5)
    try:
        wait_for(lambda: reason(lab, "node1").startswith("gpu.reset"))
        assert reason(lab, "node2") == "none"
    finally:
        lab.gpus["h1"].set_health(0, "")
        lab.configure(HealthCheckInterval=300)
