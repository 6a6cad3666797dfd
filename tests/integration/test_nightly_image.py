"""The Containerfile of the nightly job. No registry is asked: this machine's Python stands in for its base image."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from lab.kubernetes.cluster import EXAMPLES
from lab.mounts import ROOT
from lab.playbook import user_environment


def in_the_image(script, binds):
    """With this machine's files, read-only, and with no network."""
    command = ["bwrap", "--unshare-net", "--unshare-pid", "--dev", "/dev", "--proc", "/proc"]
    for folder in Path("/").iterdir():
        if folder.is_dir() and folder.name not in ("dev", "proc"):
            command += ["--ro-bind", folder, folder]
    for inside, outside in binds.items():
        command += ["--bind", outside, inside]
    env = user_environment(HOME="/scratch", TMPDIR="/scratch", PIP_NO_INDEX="1")
    command += ["--tmpfs", "/scratch", "--chdir", "/", "sh", "-c", script]
    subprocess.run(command, env=env, stdin=subprocess.DEVNULL, check=True)


@pytest.mark.matrix
def test_its_steps_install_the_playbook_that_the_nightly_job_runs(tmp_path):
    (tmp_path / "share").mkdir()
    binds = {"/usr/share": tmp_path / "share"}
    for line in (EXAMPLES / "Containerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "COPY" and rest.startswith(". "):
            binds[rest[2:]] = shutil.copytree(
                ROOT, tmp_path / "clone", symlinks=True, ignore=shutil.ignore_patterns(".*")
            )
        elif instruction == "RUN":
            in_the_image(rest, binds)
    job = yaml.safe_load((EXAMPLES / "nightly.yml").read_text())["spec"]["jobTemplate"]
    program, playbook, *_ = job["spec"]["template"]["spec"]["containers"][0]["command"]
    in_the_image(f"{program} {playbook} --syntax-check", binds)
