"""Run the playbook as a user does: no ansible.cfg, no ANSIBLE_* variable, default forks."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .cluster import ROOT
from .schema import validated

BIN = Path(sys.executable).parent
ANSIBLE = Path(os.environ.get("LAB_ANSIBLE", BIN))
PRINTED = "ansible-playbook" if ANSIBLE == BIN else f"{ANSIBLE}/ansible-playbook"  # BIN is on the PATH
USUAL = {"preflight_rails": "rail0,rail1", "preflight_python": sys.executable}
if other := os.environ.get("LAB_HOST_PYTHON"):
    USUAL["preflight_python"] = other
DEADLINE_S = 400  # a run that hangs fails its test, and no test depends on a run's speed


def user_environment(**extra):
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHONPATH"))}
    return {**ours, "PATH": f"{BIN}:{os.environ['PATH']}", **extra}


@dataclass
class Result:
    code: int
    output: str
    folder: Path
    wall_s: float

    @cached_property
    def report(self):
        return validated(json.loads((self.folder / "report.json").read_text()))

    def not_good(self):
        return {name: host["verdict"] for name, host in self.report["hosts"].items() if host["verdict"] != "good"}

    def failures(self, host=None):
        """Check and component of a host's `fail` findings, or of the top-level ones."""
        findings = (self.report["hosts"][host] if host else self.report)["findings"]
        return sorted((item["check"], item["component"]) for item in findings if item["severity"] == "fail")

    def said(self, host=None):
        return " ".join(item["message"] for item in (self.report["hosts"][host] if host else self.report)["findings"])


class Run:
    def __init__(self, inventory, cwd, *flags, playbook=ROOT / "preflight.yml", env=None, prefix=(), **variables):
        """A variable of `None` is left unset."""
        cwd.mkdir(parents=True, exist_ok=True)
        given = {name: value for name, value in variables.items() if value is not None}
        self._cwd, self._started, self._lines = cwd, time.monotonic(), []
        self.process = subprocess.Popen(
            [
                *prefix,
                ANSIBLE / "ansible-playbook",
                playbook,
                *(["-i", inventory] if inventory else []),
                "-e",
                json.dumps(given),
                *flags,
            ],
            cwd=cwd,
            env=user_environment(**env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def wait_for(self, text):
        for line in self.process.stdout:
            self._lines.append(line)
            if text in line:
                return
        raise AssertionError(f"The run never printed '{text}':\n{''.join(self._lines)}")

    def rounds(self):
        """The number of each, as it begins. Only a run with -v prints them all."""
        for line in self.process.stdout:
            self._lines.append(line)
            if begun := re.search(r" round ([0-9]+) of about ", line):
                yield int(begun[1])

    def finish(self):
        try:
            rest = self.process.communicate(timeout=DEADLINE_S)[0]
        finally:
            self.process.kill()
        output = "".join(self._lines) + rest
        print(output)  # pytest shows it when the test fails
        return Result(self.process.returncode, output, self._cwd / "reports/latest", time.monotonic() - self._started)


def start(lab, *flags, cwd=None, **variables):
    return Run(lab.inventory, cwd or lab.folder / "user", *flags, **{**USUAL, **variables})


def preflight(lab, *flags, **variables):
    return start(lab, *flags, **variables).finish()


def tool(name, cwd, *flags, env=None, **variables):
    """One of the playbooks that need no inventory."""
    env = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections"), **(env or {})}
    return Run(None, cwd, *flags, playbook=f"gpufleet.preflight.{name}", env=env, **variables).finish()
