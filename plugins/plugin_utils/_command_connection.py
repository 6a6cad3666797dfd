"""A connection that is a local command, which runs a shell on the host."""

from __future__ import annotations

import shlex
import subprocess
from abc import abstractmethod
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

from ..module_utils._core.text import last_lines

# The exit code of srun or kubectl does not tell its own failure from the command's.
_STARTED = "gpufleet-step-started"


class CommandConnection(ConnectionBase):
    has_pipelining = True
    failure: str  # the start of the message where no shell was started

    @abstractmethod
    def shell_command(self, script: str) -> list[str]: ...

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        super().exec_command(cmd, in_data, sudoable)
        command = self.shell_command(f"printf {_STARTED}; {cmd}")
        done = subprocess.run(command, input=in_data or b"", capture_output=True, check=False)
        __, started, output = done.stdout.partition(_STARTED.encode())
        if not started:
            raise AnsibleConnectionFailure(f"{self.failure}: {last_lines(done.stderr.decode(errors='replace'))}")
        return done.returncode, output, done.stderr

    def put_file(self, in_path: str, out_path: str) -> None:
        self._copy(f"cat > {shlex.quote(out_path)}", Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        Path(out_path).write_bytes(self._copy(f"cat < {shlex.quote(in_path)}", None))

    def _copy(self, command: str, content: bytes | None) -> bytes:
        code, output, errors = self.exec_command(command, content, sudoable=False)
        if code:
            raise AnsibleError(f"cannot copy the file: {last_lines(errors.decode(errors='replace'))}")
        return output

    def _connect(self) -> CommandConnection:
        self._connected = True
        return self

    def close(self) -> None:
        self._connected = False
