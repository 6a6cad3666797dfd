"""The runner's first stage: take the host's lock, and start again under the profile.

It runs inside the user's container, if any, because a launcher may pass on neither descriptors, folder nor environment.
"""

from __future__ import annotations

import json
import os
import sys

from ....module_utils._node import host_lock
from ....module_utils._node.runner_answer import RUNNER_LOG, answer, failed_step
from .launcher_variables import without_the_launchers


def start() -> None:
    text = sys.stdin.buffer.read()
    job = json.loads(text)  # not as a `Job`, whose imports would triple the time of this stage
    profile = job["profile"]
    # After a leader is lost, this run's earlier runner needs a moment to notice and end.
    lock = host_lock.acquire(job["launch"]["lock_wait_s"])
    if lock is None:
        why = "another preflight run is measuring it, or the inventory names this machine twice"
        answer(1, failed_step("host.busy", why))
        return
    lock.set_inheritable(True)
    archive = os.path.abspath(sys.argv[0])
    os.chdir(job["folder"])
    os.dup2(os.open(RUNNER_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
    env = {name: value for name, value in without_the_launchers(os.environ).items() if name not in profile["unset"]}
    env.update(profile["env"])
    env.update({name: f"{env[name]}:{os.environ[name]}" for name in profile["prepend"] if os.environ.get(name)})
    _put_on_standard_input(text)
    os.execve(sys.executable, [sys.executable, archive, "run", str(lock.fileno())], env)


def _put_on_standard_input(text: bytes) -> None:
    """A child writes it, because it may be more than a pipe holds."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.close(reading)
        try:
            with open(writing, "wb") as pipe:
                pipe.write(text)
        finally:
            os._exit(0)
    os.dup2(reading, 0)
