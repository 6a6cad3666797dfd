"""One shell on a host that runs many commands, where each login would be a Slurm step.

A job may have only MaxStepCount steps, 40,000 by default. A step for each of the watcher's calls would use them up
within a day of a soak, and leave as many records in the accounts.
"""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Callable

from ....module_utils._core.errors import PreflightError

_END_OF_OUTPUT = "preflight-command-ended"
_IDLE_S = 10
# It reads one command from each line. It ends when none comes, because a killed srun leaves its step running.
_LOOP = f"""
while line=$(timeout {_IDLE_S} head -n 1) && [ -n "$line" ]; do
  (eval "$line") < /dev/null 2>&1
  printf '\\n%s\\n' {_END_OF_OUTPUT}
done
"""


class KeptShell:
    """It starts with the first command, and again after it has ended."""

    def __init__(self, in_foreground: Callable[[Sequence[str]], list[str]]) -> None:
        self._start = in_foreground(["/bin/sh", "-c", _LOOP])
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, command: str) -> str:
        """Returns all that it printed. The command must be one line."""
        if self._process is None or self._process.poll() is not None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._start, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
        commands, output = self._process.stdin, self._process.stdout
        assert commands and output
        with suppress(BrokenPipeError):  # its output says why it has ended
            commands.write(f"{command}\n".encode())
            commands.flush()
        lines: list[str] = []
        for line in output:
            text = line.decode(errors="replace")
            if text == f"{_END_OF_OUTPUT}\n":
                return "".join(lines)
            lines.append(text)
        self._process.wait()
        raise PreflightError("".join(lines))
