"""docs/quick-start.md, run as it is printed."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lab.cluster import ROOT
from lab.fabric import address
from lab.pages import block
from lab.playbook import DEADLINE_S, user_environment

pytestmark = pytest.mark.matrix


class NewUser:
    """With an empty home, a clone in it, and SSH access to the hosts gpu1 to gpu4."""

    def __init__(self, lab):
        self.home = lab.folder / "home"
        listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard", "-z"], cwd=ROOT, text=True)
        for name in listed.split("\0"):
            if name and (ROOT / name).exists():
                (self.home / "preflight" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.home / "preflight" / name, follow_symlinks=False)
        aliases = [f"Host {name.replace('h', 'gpu')}\n  HostName {address(name)}\n" for name in lab.names]
        (self.home / "ssh_config").write_text("".join(aliases))
        (self.home / "slurm.conf").touch()  # where Slurm's commands are installed, they refuse it and ask no server
        self._env = user_environment(
            HOME=str(self.home),
            PATH=f"{os.path.dirname(sys._base_executable)}:{os.defpath}",
            PIP_NO_INDEX="1",
            PIP_FIND_LINKS=str(ROOT / ".cache/ansible-wheels"),
            SLURM_CONF=str(self.home / "slurm.conf"),
            PYTHONWARNINGS="ignore",
            ANSIBLE_SSH_EXECUTABLE=str(lab.folder / "ssh"),
            ANSIBLE_SSH_COMMON_ARGS=f"-F {self.home}/ssh_config",
            ANSIBLE_SSH_TRANSFER_METHOD="piped",
        )

    def types(self, *commands):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        script = ["bash", "-ec", "\n".join(commands)]
        done = subprocess.run(script, cwd=self.home, env=self._env, timeout=DEADLINE_S, check=False, **options)
        print(done.stdout)
        return done.returncode, done.stdout.replace(str(self.home), "/home/ops")

    def runs(self, commands):
        """In the shell that the installation has left."""
        return self.types(". ~/ansible/bin/activate", "cd cluster", commands)


def installed_and_described(lab):
    user = NewUser(lab)
    assert user.types(block("quick-start.md", "ansible-galaxy"))[0] == 0
    description = block("quick-start.md", "mkdir").replace("/opt/train/bin/python", sys.executable)
    assert user.types(description)[0] == 0
    return user


def test_the_settings_are_found_after_the_installation(tmp_path):
    user = installed_and_described(SimpleNamespace(folder=tmp_path, names=[]))
    code, output = user.runs(block("quick-start.md", "--check"))
    assert (code, "preflight_expect, preflight_python and preflight_rails" in output) == (0, True)


def shape(output):
    """Speeds and times differ from run to run, and so does the number of rounds."""
    lines = [line for line in output.splitlines() if not line.startswith("preflight: round")]
    return re.sub(r"\b\d+(\.\d+)?", "N", " ".join(" ".join(lines).split()))


def test_the_quick_start_leads_from_nothing_to_a_verdict(new_lab):
    lab = new_lab(4)
    user, run = installed_and_described(lab), block("quick-start.md", "-i inventory.ini\n")
    code, passed = user.runs(run)
    assert (code, shape(passed)) == (0, shape(block("quick-start.md", "Preflight PASSED")))
    lab.fabric.slow("h3", "rail1", 0.5)
    code, failed = user.runs(run)
    assert code == 2
    assert shape(failed).endswith(shape(block("quick-start.md", "Preflight FAILED")))
    lab.fabric.slow("h3", "rail1", 1)
    code, output = user.runs(failed.splitlines()[-1].replace("/home/ops", str(user.home)))
    assert (code, "Preflight PASSED: 3 of 3 hosts good." in output) == (0, True)
