"""Start a host's runner, and wait until it says that it has joined its leader."""

from __future__ import annotations

import hashlib
import json
import os
import select
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._core.job import Job, Launch
from .._core.records import Json, to_text
from .._core.text import last_lines
from . import sysfs
from .files import make_work_dir, work_dir_path, write_atomically
from .runner_answer import MARKER, RUNNER_LOG, failed_step
from .torch_probe import python_command

_RUNS_KEPT = 5


def digest_of(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:20]


def stored_payloads(work_dir: str | None) -> list[str]:
    """Digests of the intact payloads on this host."""
    folder = work_dir_path(work_dir)
    paths = folder.glob("payload-*.pyz") if os.access(folder, os.R_OK | os.X_OK) else []
    return [digest for path in paths if path.name == f"payload-{(digest := digest_of(path.read_bytes()))}.pyz"]


def stage(launch: Launch, payload: bytes | None) -> Json:
    """Make all ready on the host. Returns the runner's `folder`, and the `command` that starts it."""
    work_dir = make_work_dir(launch.work_dir)
    archive = work_dir / f"payload-{launch.payload_digest}.pyz"
    if payload:
        write_atomically(archive, payload)
    runs = work_dir / f"runs-{socket.gethostname()}"
    runs.mkdir(exist_ok=True)
    for old in sorted(sysfs.children(runs), key=os.path.getmtime)[: 1 - _RUNS_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    return {
        "folder": tempfile.mkdtemp(prefix=f"{launch.name}-", dir=runs),
        "command": [*python_command(launch.launcher, launch.python, sys.executable), str(archive), "start"],
        "follow": [sys.executable, "-I", str(archive), "follow"],
        "pushed": bool(payload),
    }


def start_runner(job: Job, staged: Json, *, command: Sequence[str] = (), log: Path | None = None) -> Json:
    """Returns where the runner is, or the `check` and `msg` of what kept it from starting."""
    log = log or Path(staged["folder"], RUNNER_LOG)
    started = shlex.join(staged["command"][:-2])
    with log.open("ab") as stream:
        try:
            runner = subprocess.Popen(
                command or staged["command"],
                stdin=subprocess.PIPE,  # the job holds the run's secret, so on a host it is in no file or command line
                stdout=subprocess.PIPE,
                stderr=stream,
                start_new_session=True,
            )
        except OSError as error:
            return failed_step("setup.python", f"cannot run {started}: {error.strerror}")
    heard = _first_answer(runner, replace(job, folder=staged["folder"]))
    if heard:
        return {**staged, "changed": "failed" not in heard, **heard}
    runner.terminate()  # srun passes this on to its step
    said = last_lines(sysfs.text(log) or "it printed nothing")
    return failed_step("setup.python", f"{started} did not start the runner, which needs Python 3.9 or later: {said}")


def _first_answer(runner: subprocess.Popen[bytes], job: Job) -> Json | None:
    if not runner.stdin or not runner.stdout:
        return None
    try:
        with runner.stdin:
            unsent = memoryview(to_text(job).encode())
            while unsent:  # a leader's job is larger than a pipe, and a stuck launcher never reads it
                if not select.select([], [runner.stdin], [], job.launch.answer_timeout_s)[1]:
                    return None
                unsent = unsent[os.write(runner.stdin.fileno(), unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return None
    heard = b""
    while select.select([runner.stdout], [], [], job.launch.answer_timeout_s)[0]:
        chunk = os.read(runner.stdout.fileno(), 65536)
        heard += chunk
        # A wrapper script may print a banner first.
        __, marker, rest = heard.partition(MARKER)
        if marker and b"\n" in rest:
            return dict(json.loads(rest.splitlines()[0]))
        if not chunk:
            break
    return None
