"""The files of the user's payloads on a host, each named by its content."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from .._core.errors import PreflightError
from . import sysfs
from .files import atomic_file, make_work_dir, work_dir_path

_KEPT_S = 30 * 24 * 3600
_BLOCK_BYTES = 1024 * 1024
_PROGRAM = "-x"


def digest_of_file(path: Path, *, is_program: bool) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()[:32] + (_PROGRAM if is_program else "")


def intact_files(work_dir: str | None, wanted: Iterable[str]) -> list[str]:
    """Each is read again, since a payload may have written to it."""
    found = []
    for digest in wanted:
        with suppress(OSError):
            if _holds(work_dir_path(work_dir) / "files" / digest, digest):
                found.append(digest)
    return found


def _holds(path: Path, digest: str) -> bool:
    return digest_of_file(path, is_program=digest.endswith(_PROGRAM)) == digest


def store_file(work_dir: str | None, digest: str, source: IO[bytes]) -> None:
    folder = make_work_dir(work_dir) / "files"
    folder.mkdir(exist_ok=True)
    with atomic_file(folder / digest, 0o700 if digest.endswith(_PROGRAM) else 0o600) as stream:
        shutil.copyfileobj(source, stream)
    if not _holds(folder / digest, digest):
        raise PreflightError("a payload's file has changed since the run began")


def lay_out_files(work_dir: str | None, files: Mapping[str, str], folder: Path) -> None:
    """By path, the digest of each. They are linked, so that a large one costs nothing."""
    store = work_dir_path(work_dir) / "files"
    folder.mkdir(exist_ok=True)
    for name, digest in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(store / digest)
        if (store / digest).stat().st_size < _BLOCK_BYTES:  # those are what a payload is likely to edit
            shutil.copy(store / digest, folder / name)
        else:
            os.link(store / digest, folder / name)
    for path in sysfs.children(store):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEPT_S:
                path.unlink()
