"""The user's command on one host, and all that it starts."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from ....module_utils._node.process import end_descendants
from .output import whole_lines
from .processes import descendants

_NOT_STARTED = 127  # as a shell has it
_GRACE_S = 10
_SAME_SIGNAL_S = 5
_LOOK_EVERY_S = 0.05


class Command:
    """The process that makes it must have adopted its orphans."""

    def __init__(self, on_output: Callable[[int, bytes], Awaitable[None]]) -> None:
        self._on_output = on_output
        self._process: subprocess.Popen[bytes] | None = None
        self._signalled_s: dict[int, float] = {}

    async def run(self, words: Sequence[str], env: Mapping[str, str]) -> int:
        """Returns its exit code, once nothing that it started is left."""
        try:
            self._process = process = subprocess.Popen(
                words,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # a script that signals its own group must not reach us
            )
        except OSError as error:
            await self._on_output(2, f"cannot start {words[0]}: {error.strerror}\n".encode(errors="replace"))
            return _NOT_STARTED
        reading = asyncio.gather(self._read(1, process.stdout), self._read(2, process.stderr))
        code = await _exit_code_of(process.pid)
        # After a signal, a wrapper script may be gone while the ranks still save their checkpoint.
        is_obeying = any(time.monotonic() - at_s < _SAME_SIGNAL_S for at_s in self._signalled_s.values())
        while is_obeying and _has_children():
            await asyncio.sleep(_LOOK_EVERY_S)
        end_descendants()
        await asyncio.wait([reading], timeout=_GRACE_S)
        return code

    def note_signal(self, number: int) -> None:
        """One that Slurm has sent to the command itself."""
        self._signalled_s[number] = time.monotonic()

    def pass_on(self, number: int) -> None:
        """Once, although it may come by several ways. A second SIGTERM would cut short the handling of the first."""
        if time.monotonic() - self._signalled_s.get(number, -_SAME_SIGNAL_S) < _SAME_SIGNAL_S:
            return
        self.note_signal(number)
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    async def end(self) -> None:
        for number, wait_s in ((signal.SIGTERM, _GRACE_S), (signal.SIGKILL, 0)):
            for pid in descendants(os.getpid()):
                with suppress(OSError):
                    os.kill(pid, number)
                    os.kill(pid, signal.SIGCONT)
            deadline = time.monotonic() + wait_s
            while descendants(os.getpid()) and time.monotonic() < deadline:
                await asyncio.sleep(_LOOK_EVERY_S)

    async def _read(self, descriptor: int, pipe: IO[bytes] | None) -> None:
        if pipe:
            async for chunk in whole_lines(pipe):
                await self._on_output(descriptor, chunk)


async def _exit_code_of(pid: int) -> int:
    """The orphans that end meanwhile are reaped too."""
    a_child_ended = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, a_child_ended.set)
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            await a_child_ended.wait()
            a_child_ended.clear()


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
