"""Every block of docs/slurm.md, as it is printed, by a user who starts with an empty home."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from lab.cluster import ROOT
from lab.fabric import address
from lab.pages import block
from lab.playbook import BIN, DEADLINE_S, Result, user_environment
from lab.slurm import RELEASE, SlurmLab

pytestmark = pytest.mark.matrix

APPTAINER = ROOT / ".cache/apptainer/bin"


class Account:
    """Its shell keeps the folder and the PATH that the page's first block has left."""

    def __init__(self, lab):
        self.lab = lab
        jobs_python = lab.shared / "jobs-python"
        jobs_python.mkdir()
        for name, command in (("python", sys.executable), ("torchrun", BIN / "torchrun")):
            (jobs_python / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (jobs_python / name).chmod(0o755)
        path = f"{jobs_python}:{RELEASE.program('srun').parent}:{os.defpath}"
        # The lab has no package index, so pip takes the wheels that the Makefile has kept.
        lab.env.update(
            HOME=str(lab.shared), PATH=path, PIP_NO_INDEX="1", PIP_FIND_LINKS=f"{ROOT}/.cache/ansible-wheels"
        )
        installed = lab.shell(f"set -e; cd {ROOT}\n{block('slurm.md', 'pip install')}\npwd; echo $PATH")
        assert installed.returncode == 0
        folder, lab.env["PATH"] = installed.stdout.splitlines()[-2:]
        self.folder = Path(folder)

    def run(self, script, reports=None):
        done = self.lab.shell(f"set -e; cd {self.folder}\n{script}")
        return Result(done.returncode, done.stdout + done.stderr, (reports or self.folder / "reports") / "latest", 0)

    def start_on(self, name, script, **env):
        command = [*self.lab.hosts[name].enter(), "bash", "-ec", f"cd {self.folder}\n{script}"]
        return subprocess.Popen(command, env=user_environment(**self.lab.env, **env), stdin=subprocess.DEVNULL)

    def last_run(self, code):
        return Result(code, "", self.folder / "reports/latest", 0)


@pytest.fixture(scope="module")
def account():
    with SlurmLab(4, sshd=True, node_prefix="gpu0") as lab:
        yield Account(lab)


@pytest.fixture
def user(account):
    (account.folder / "reports/latest").unlink(missing_ok=True)
    return account


def assert_two_hosts_passed(result):
    hosts = result.report["hosts"]
    assert (result.code, result.not_good(), len(hosts)) == (0, {}, 2)
    assert all("allreduce" in host["tests"] for host in hosts.values())


def test_a_slow_node_is_found_drained_and_returned(user):
    def out_of_service():
        return user.lab.shell("sinfo -h -p gpu -t drain -o %N").stdout.split()

    user.lab.fabric.slow("h3", "rail1", 0.5)
    try:
        result = user.run(block("slurm.md", "srun -N4"))
    finally:
        user.lab.fabric.slow("h3", "rail1", 1)
    assert (result.code, result.not_good()) == (1, {"gpu03": "bad"})
    assert (user.run(block("slurm.md", "preflight.drain")).code, out_of_service()) == (0, ["gpu03"])
    assert (user.run(block("slurm.md", "preflight.recheck")).code, out_of_service()) == (0, [])


def test_torchrun(user):
    with (user.lab.folder / "hosts").open("a") as hosts:
        hosts.write(f"{address('h1')} gpu01\n")
    agents = [user.start_on(name, block("slurm.md", "torchrun --nnodes")) for name in ("h1", "h2")]
    assert_two_hosts_passed(user.last_run(max(agent.wait(DEADLINE_S) for agent in agents)))


def test_mpirun(user):
    (user.folder / "hosts").write_text("h1\nh2\n")
    (user.lab.folder / "h2/.bashrc").write_text(f"PATH={user.lab.env['PATH']}\n")
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    mpirun = user.start_on("h1", block("slurm.md", "mpirun --hostfile"), **as_root, **user.lab.mpi_over_ssh)
    assert_two_hosts_passed(user.last_run(mpirun.wait(DEADLINE_S)))


def test_without_a_shared_folder(user):
    result = user.run(block("slurm.md", "PREFLIGHT_SECRET"), user.lab.folder / "h1/tmp/reports")
    assert_two_hosts_passed(result)


def test_ansible_in_an_allocation(user):
    assert_two_hosts_passed(user.run(block("slurm.md", "salloc")))


def test_the_inventory_of_a_partition(user):
    (user.folder / "partition.yml").write_text(block("slurm.md", "partition: gpu"))
    listing = user.lab.shell(f"ansible-inventory -i {user.folder}/partition.yml --list")
    assert json.loads(listing.stdout)["partition_gpu"]["hosts"] == ["gpu01", "gpu02"]


@pytest.mark.skipif(not APPTAINER.exists(), reason="Apptainer comes from conda-forge, which needs micromamba.")
def test_the_jobs_container(user):
    """The image holds little: the machine's programs are bound into it. Its `python3` is the only one with torch."""
    tree = user.lab.shared / "image"
    for folder in ("usr", "opt/bin", "etc", "tmp"):
        (tree / folder).mkdir(parents=True)
    for folder in ("bin", "lib", "lib64"):
        (tree / folder).symlink_to(f"usr/{folder}")
    (tree / "opt/bin/python3").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (tree / "opt/bin/python3").chmod(0o755)
    bound = {"/usr", str(ROOT), sys.prefix, os.path.realpath(sys.prefix), sys.base_prefix}
    environment = f"export PATH=$PATH:{APPTAINER} APPTAINERENV_PREPEND_PATH=/opt/bin APPTAINER_NO_PRIVS=1\n"
    environment += f"export APPTAINER_BIND={shlex.quote(','.join(sorted(bound)))}\n"
    assert user.run(f"PATH=$PATH:{APPTAINER}; apptainer build job.sif {tree}").code == 0
    (user.folder / "container.yml").write_text(block("slurm.md", "preflight_launcher"))
    playbook = f"ansible-playbook gpufleet.preflight.preflight -i {ROOT}/inventories/slurm.yml -e @container.yml"
    assert_two_hosts_passed(user.run(f"{environment}salloc -N2 --exclusive {playbook}"))
