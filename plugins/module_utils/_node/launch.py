"""Start a host's runner, detached, and wait until it says that it has joined its leader."""

from __future__ import annotations

import hashlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from .._core.records import Json
from .._core.text import last_lines
from . import host_lock, sysfs
from .files import make_work_dir, work_dir_path, write_atomically

_RUNS_KEPT = 5


def digest_of(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:20]


def stored_payloads(work_dir: str | None) -> list[str]:
    """Digests of the intact payloads on this host."""
    folder = work_dir_path(work_dir)
    paths = folder.glob("payload-*.pyz") if os.access(folder, os.R_OK | os.X_OK) else []
    return [digest for path in paths if path.name == f"payload-{(digest := digest_of(path.read_bytes()))}.pyz"]


def launch(job: Json, *, payload: bytes | None) -> Json:
    """Returns where the runner is, or the `check` and `msg` of what kept it from starting."""
    work_dir = make_work_dir(job["work_dir"])
    archive = work_dir / f"payload-{job['payload_digest']}.pyz"
    if payload:
        write_atomically(archive, payload)
    # After a leader is lost, this run's earlier runner needs a moment to notice and end.
    lock = host_lock.acquire(job["lock_wait_s"])
    if lock is None:
        return _refusal("host.busy", "another preflight run is measuring it, or the inventory names this machine twice")
    with lock:
        folder = _new_run_folder(work_dir / f"runs-{socket.gethostname()}", job["name"])
        answer = _start(job, archive, folder, lock)
    follow = [sys.executable, "-I", str(archive), "follow"]
    return {
        "changed": "failed" not in answer,
        "folder": str(folder),
        "follow": follow,
        "pushed": bool(payload),
        **answer,
    }


def _refusal(check: str, message: str) -> Json:
    return {"failed": True, "check": check, "msg": message}


def _new_run_folder(runs: Path, name: str) -> Path:
    for old in sorted(sysfs.children(runs), key=os.path.getmtime)[: 1 - _RUNS_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    (runs / name).mkdir(parents=True)
    return runs / name


def _start(job: Json, archive: Path, folder: Path, lock: socket.socket) -> Json:
    python = os.path.expanduser(os.path.expandvars(job["python"]))
    env = {name: value for name, value in {**os.environ, **job["env"]}.items() if value is not None}
    env.update({name: f"{env[name]}:{os.environ[name]}" for name in job["prepend"] if os.environ.get(name)})
    with (folder / "runner.log").open("wb") as log:
        try:
            runner = subprocess.Popen(
                [os.path.abspath(python) if os.sep in python else python, str(archive), "run", str(lock.fileno())],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,  # the job holds the run's secret, so it touches no file or command line
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            return _refusal("setup.python", f"cannot run {python}: {error.strerror}")
    answer = _first_answer(runner, job)
    if answer:
        return answer
    runner.kill()
    said = last_lines(sysfs.text(folder / "runner.log") or "it printed nothing")
    return _refusal("setup.python", f"{python} did not start the runner, which needs Python 3.9 or later: {said}")


def _first_answer(runner: subprocess.Popen[bytes], job: Json) -> Json | None:
    if not runner.stdin or not runner.stdout:
        return None
    try:
        with runner.stdin:
            runner.stdin.write(json.dumps(job).encode())
    except BrokenPipeError:
        return None
    heard = b""
    while select.select([runner.stdout], [], [], job["answer_timeout_s"])[0]:
        chunk = os.read(runner.stdout.fileno(), 65536)
        heard += chunk
        # A wrapper script may print a banner first.
        _, marker, answer = heard.partition(b"preflight-runner ")
        if marker and b"\n" in answer:
            return dict(json.loads(answer.splitlines()[0]))
        if not chunk:
            break
    return None
