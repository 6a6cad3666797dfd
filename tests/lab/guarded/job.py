"""Submit a guarded job, and follow it."""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path

from ..cluster import ROOT
from ..playbook import DEADLINE_S, tool


def prepare(lab):
    """A new folder from which jobs are submitted, with the bundle, the examples and train.py."""
    if not (lab.shared / "preflight.pyz").exists():
        assert tool("payload", lab.shared, preflight_payload="preflight.pyz").code == 0
    folder = Path(tempfile.mkdtemp(prefix="job-", dir=lab.shared))
    for path in (lab.shared / "preflight.pyz", Path(__file__).with_name("train.py"), *ROOT.glob("examples/*.sbatch")):
        shutil.copy(path, folder)
    (folder / "preflight-settings.yml").write_text("rails: [rail0, rail1]\n")
    return folder


class GuardedJob:
    def __init__(self, lab, folder, number):
        self.lab, self.folder, self.number = lab, folder, number

    @classmethod
    def submitted_by(cls, lab, folder, script):
        done = lab.shell(f"cd {folder}; {script}")
        done.check_returncode()
        return cls(lab, folder, done.stdout.split()[-1])

    @classmethod
    def submit(cls, lab, flags, command="torchrun train.py", *, folder=None, sbatch="", env=""):
        """On all nodes of the lab, unless `sbatch` has other flags."""
        guard = f"{env} python preflight.pyz --rails rail0,rail1 {flags} -- {command}"
        script = f"sbatch -N{len(lab.names)} --exclusive --no-kill {sbatch} --wrap {shlex.quote(f'exec env {guard}')}"
        return cls.submitted_by(lab, folder or prepare(lab), script)

    @property
    def output_file(self):
        return self.folder / f"slurm-{self.number}.out"

    @property
    def output(self):
        return self.output_file.read_text(errors="replace") if self.output_file.exists() else ""

    @property
    def own_folder(self):
        return self.folder / f"reports/job-{self.number}"

    @property
    def record(self):
        path = self.own_folder / "guard.json"
        return json.loads(path.read_text()) if path.exists() else {"attempts": [], "exit_code": None}

    @property
    def attempts(self):
        return self.record["attempts"]

    @property
    def starts(self):
        """What each rank noted when it had loaded the checkpoint, in the order of that."""
        path = self.folder / "starts.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    @property
    def saved_step(self):
        path = self.folder / "step"
        return int(path.read_text() or 0) if path.exists() else 0

    def wait_for(self, condition):
        deadline = time.monotonic() + DEADLINE_S
        while True:
            has_ended = self.record["exit_code"] is not None
            if condition():
                return
            assert not has_ended, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.2)

    def wait_until_it_trains(self, attempt=1):
        """Until that attempt has saved a checkpoint."""
        self.wait_for(lambda: len(self.attempts) >= attempt)
        step = self.saved_step
        self.wait_for(lambda: self.saved_step > step)

    def break_with(self, line):
        (self.folder / "fault.new").write_text(line)
        (self.folder / "fault.new").replace(self.folder / "fault")

    def let_finish(self):
        (self.folder / "finish").touch()

    def exit_code(self):
        """Waits for the guard's last line."""
        deadline = time.monotonic() + DEADLINE_S
        while "guard: Timeline: " not in self.output:
            assert time.monotonic() < deadline, self.output
            time.sleep(0.2)
        return self.record["exit_code"]

    def in_slurm(self):
        """Its state and exit code, once it has ended."""
        deadline = time.monotonic() + DEADLINE_S
        while True:
            said = self.lab.shell(f"scontrol --oneliner show job {self.number}").stdout
            fields = dict(word.split("=", 1) for word in said.split() if "=" in word)
            if fields["JobState"] not in ("PENDING", "RUNNING", "COMPLETING"):
                return fields["JobState"], fields["ExitCode"]
            assert time.monotonic() < deadline, self.output
            time.sleep(0.5)
