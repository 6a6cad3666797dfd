"""Typed values as small files in a folder, for processes that share nothing else.

A file for which the disk has no room goes to another disk, and a link takes its place. A short link needs no room.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Callable, Generic, TypeVar

from ....module_utils._core.records import to_text
from ....module_utils._node.files import make_work_dir, write_atomically
from ..._report.storage.folder import NO_ROOM

T = TypeVar("T")
OVERFLOW = "overflow"  # in the folder, a link to a folder on another disk, which is made when it is needed


@cache
def _digest(about: tuple[str | int, ...]) -> str:
    """Names of hosts and groups may hold any character."""
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:24]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _draft_of(name: str) -> str:
    """Written first and then renamed, so that readers see all or nothing."""
    return f"{name}.{os.getpid()}.{threading.get_ident()}"


def _overflow(path: Path, content: bytes, error: OSError) -> None:
    link = path.with_name(OVERFLOW)
    if error.errno not in NO_ROOM or not link.is_symlink():
        raise error
    write_atomically(make_work_dir(os.readlink(link)) / path.name, content)
    draft = _draft_of(str(path))
    with suppress(FileNotFoundError):
        os.unlink(draft)
    os.symlink(f"{OVERFLOW}/{path.name}", draft)
    os.replace(draft, path)


class _Files(Generic[T]):
    """Each is about something, such as a host, a group and an attempt, or just the run."""

    def __init__(self, folder: Path, kind: str, load: Callable[[Any], T] = lambda value: value) -> None:
        self._prefix, self._load = str(folder / kind), load

    def path(self, *about: str | int) -> Path:
        return Path(self._name(about))

    def _name(self, about: tuple[str | int, ...]) -> str:
        return f"{self._prefix}-{_digest(about)}"


class Shelf(_Files[T]):
    def put(self, *about: str | int, value: T) -> None:
        name, content = self._name(about), to_text(value).encode()
        try:
            with open(_draft_of(name), "wb", opener=_private) as stream:
                stream.write(content)
            os.replace(_draft_of(name), name)
        except OSError as error:
            _overflow(Path(name), content, error)

    def has(self, *about: str | int) -> bool:
        return os.path.exists(self._name(about))

    def take(self, *about: str | int) -> T:
        """One that an earlier step is sure to have put."""
        with open(self._name(about), "rb", buffering=0) as stream:
            return self._load(json.loads(stream.read()))

    def get(self, *about: str | int) -> T | None:
        try:
            return self.take(*about)
        except FileNotFoundError:
            return None


class Log(_Files[T]):
    def append(self, *about: str | int, values: Iterable[T]) -> None:
        path, line = self.path(*about), to_text(list(values)).encode() + b"\n"
        with open(f"{path}.lock", "wb", opener=_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            size_before = path.stat().st_size if path.exists() else 0
            try:
                with open(path, "ab", opener=_private) as stream:
                    stream.write(line)
            except OSError as error:
                before = path.read_bytes()[:size_before] if size_before else b""
                _overflow(path, before + line, error)

    def entries(self, *about: str | int) -> list[T]:
        path = self.path(*about)
        whole_lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [self._load(value) for line in whole_lines for value in json.loads(line)]
