"""A process above one of the user's commands. It reads the output, holds the deadline, and ends all that was started.

Its order is a file, which the runner keeps locked for as long as it wants the command to run.
"""

from __future__ import annotations

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import IO

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.job import Environment
from ....module_utils._core.program_output import WrongResultsError, samples_in
from ....module_utils._core.records import Json, from_json
from ....module_utils._core.text import MIB, last_lines
from ....module_utils._node.process import adopt_orphans, end_descendants

_TAIL_CHARACTERS = 3000
_LOOK_EVERY_S = 0.1
_MOST_SAMPLES = 1000


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    folder: str
    env: Environment
    timeout_s: float
    log: str | None = None  # None for a rank of mpirun's, whose output goes back to it
    figure: str | None = None
    most_bytes: int = 16 * MIB


class _StoppedError(Exception):
    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def supervise(order_file: str) -> None:
    """Prints the result as JSON, or for a rank of mpirun's exits as that does."""
    adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *__: sys.exit(1))
    output, code = bytearray(), 1
    with open(order_file, "rb") as order:
        command = from_json(Command, json.load(order))
        try:
            code, stopped = _run(command, order, output), None
        except _StoppedError as error:
            stopped = error
        finally:
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)
            end_descendants()
    if command.log is None:
        sys.exit(128 - code if code < 0 else code)
    with open(command.log, "wb") as log:
        log.write(output[-MIB:])
    signal.alarm(60)  # the user's pattern may never end
    print(json.dumps(_result(command, output.decode(errors="replace"), code, stopped)))


def _run(command: Command, order: IO[bytes], output: bytearray) -> int:
    env = {name: value for name, value in {**os.environ, **command.env}.items() if value is not None}
    reads = command.log is not None
    try:
        process = subprocess.Popen(
            command.words,
            cwd=command.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if reads else None,
            stderr=subprocess.STDOUT if reads else None,
            start_new_session=True,  # a script that signals its own group must not reach us
            close_fds=reads,
        )
    except OSError as error:
        raise _StoppedError("error", f"cannot start {command.words[0]}: {error.strerror}") from None
    pipes = [process.stdout.fileno()] if process.stdout else []
    deadline = time.monotonic() + command.timeout_s
    while True:
        code = process.poll()
        if code is not None:
            end_descendants()  # they would hold the pipe open
        if select.select(pipes, [], [], _LOOK_EVERY_S if code is None and (pipes or not reads) else 0.005)[0]:
            block = os.read(pipes[0], MIB)
            output += block
            pipes = pipes if block else []
        elif code is not None:
            return code
        if len(output) > command.most_bytes:
            raise _StoppedError("error", f"it printed more than {command.most_bytes // MIB} MiB")
        if time.monotonic() > deadline or not _is_wanted(order):
            raise _StoppedError("timeout", f"it was still running after {command.timeout_s:g} s")


def _is_wanted(order: IO[bytes]) -> bool:
    try:
        fcntl.lockf(order, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    return False


def _result(command: Command, output: str, code: int, stopped: _StoppedError | None) -> Json:
    tail = output[-_TAIL_CHARACTERS:]
    if len(output) > _TAIL_CHARACTERS:  # a secret that is cut in two could not be masked
        tail = tail.split(maxsplit=1)[-1] if len(tail.split(maxsplit=1)) > 1 else ""
    result: Json = {"status": "error", "output": tail, "fell_back": "NCCL INFO Using network Socket" in output}
    if stopped:
        return {**result, "status": stopped.status, "error": str(stopped)}
    try:
        samples = samples_in(output, command.figure)[-_MOST_SAMPLES:] if command.figure else []
    except WrongResultsError as error:
        return {**result, "status": "wrong", "error": str(error)}
    except PreflightError as error:
        samples = []
        if not code:
            return {**result, "error": str(error)}
    if code:
        ending = f"exit code {code}" if code > 0 else f"signal {-code}"
        return {**result, "error": ": ".join(filter(None, (ending, _last_words(tail))))}
    return {**result, "status": "ok", "samples": samples}


def _last_words(tail: str) -> str:
    said = "\n".join(line for line in tail.splitlines() if line.strip(" -=") and len(line) < 380)
    return last_lines(said, 2)
