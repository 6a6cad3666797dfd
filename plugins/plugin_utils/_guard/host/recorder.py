"""torch's flight recorder, which keeps each rank's last collectives, and NCCL's RAS report."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.gpu_vendors.torch_build import numbers

_BUFFER = "TORCH_NCCL_TRACE_BUFFER_SIZE"
# Older releases of torch record nothing, or open no pipe, without that variable. This one warns of it.
_RECORDS_BY_DEFAULT = (2, 13)
# Newer releases read the first name before the second. Older ones know only the second.
_DUMP_PREFIX = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_PIPE_PREFIX = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"
_ENTRIES = "2000"
_DUMP_S = 10
_LOOK_EVERY_S = 0.2
_RAS_S = 15


class FlightRecorder:
    def __init__(self, env: dict[str, str], scratch: Path, torch_version: str | None) -> None:
        """Switches it on in `env`. What the user has chosen stays."""
        if numbers(torch_version) < _RECORDS_BY_DEFAULT:
            env.setdefault(_BUFFER, env.get("TORCH_FR_BUFFER_SIZE", _ENTRIES))
        self._dump_prefix = _set_unless_chosen(env, _DUMP_PREFIX, f"{scratch}/dump_")
        # torch fails if it cannot make its pipe, and the command may run in a container that lacks our folders.
        self._own_pipe_prefix = f"/tmp/gpufleet-preflight-pipe-{os.urandom(8).hex()}-"
        self._pipe_prefix = env.setdefault(_PIPE_PREFIX, self._own_pipe_prefix)
        env.setdefault("TORCH_NCCL_DUMP_ON_TIMEOUT", "1")
        self._started_s = time.time()

    def collect(self, folder: Path) -> None:
        """Ask the ranks that still run for a dump, and copy those of this attempt."""
        asked = sum(map(_ask_for_dump, glob.glob(f"{glob.escape(self._pipe_prefix)}*.pipe")))
        deadline = time.monotonic() + _DUMP_S
        sizes: dict[Path, int] = {}
        while asked and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_S)
            before, sizes = sizes, self._dumps()
            if len(sizes) >= asked and sizes == before:
                break
        for path in self._dumps():
            folder.mkdir(exist_ok=True)
            shutil.copyfile(path, folder / path.name)

    def remove_pipes(self) -> None:
        for pipe in glob.glob(f"{self._own_pipe_prefix}*"):
            with suppress(OSError):
                os.unlink(pipe)

    def _dumps(self) -> dict[Path, int]:
        """Each with its size. The user's own folder may hold those of earlier jobs."""
        found = {}
        for name in glob.glob(f"{glob.escape(self._dump_prefix)}[0-9]*"):
            about = os.stat(name)
            if about.st_size and about.st_mtime >= self._started_s - 1:
                found[Path(name)] = about.st_size
        return found


def _set_unless_chosen(env: dict[str, str], names: tuple[str, ...], value: str) -> str:
    for name in names:
        if name in env:
            return env[name]
    env.update(dict.fromkeys(names, value))
    return value


def _ask_for_dump(pipe: str) -> bool:
    """A rank that has exited no longer reads its pipe."""
    with suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb") as stream:
        stream.write(b"1\n")
        return True
    return False


def ras_report() -> str:
    """Of the whole job, where NCCL's client is installed and the job answers it. Otherwise it is empty."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["ncclras", "--verbose"]
        return subprocess.run(command, capture_output=True, errors="replace", timeout=_RAS_S, check=False).stdout
    return ""
