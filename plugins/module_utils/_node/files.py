"""The private work folder, and files that are never seen half written."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .._core.errors import PreflightError


def expand(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser().absolute()


def work_dir_path(chosen: str | None) -> Path:
    return expand(chosen or f"/tmp/gpufleet-preflight-{os.geteuid()}")


def make_work_dir(chosen: str | None) -> Path:
    """Code is run from this folder, so nobody else may own it or write to it."""
    path = work_dir_path(chosen)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.lstat().st_uid, path.stat().st_uid} != {os.geteuid()}:
        raise PreflightError(f"the work folder {path} belongs to another user. Set preflight_work_dir to one of yours.")
    if path.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PreflightError(f"others can write to the work folder {path}. Set preflight_work_dir to a private one.")
    return path


@contextmanager
def atomic_file(path: Path, mode: int) -> Iterator[BinaryIO]:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with open(descriptor, "wb") as stream:
            with suppress(PermissionError):  # a volume may force its own owner and mode
                os.fchmod(descriptor, mode)
            yield stream
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    with atomic_file(path, mode) as stream:
        stream.write(content)
