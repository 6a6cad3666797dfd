"""Typed values as small files in a folder, for processes that share nothing else."""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Callable, Generic, TypeVar

from ...module_utils._core.records import to_text

T = TypeVar("T")


@cache
def _digest(about: tuple[str | int, ...]) -> str:
    """Names of hosts and groups may hold any character."""
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:24]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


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
        name = self._name(about)
        draft = f"{name}.{os.getpid()}.{threading.get_ident()}"  # so that readers see all or nothing
        with open(draft, "wb", opener=_private) as stream:
            stream.write(to_text(value).encode())
        os.replace(draft, name)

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
        with self.path(*about).open("ab", buffering=0) as stream:
            stream.write(to_text(list(values)).encode() + b"\n")

    def entries(self, *about: str | int) -> list[T]:
        path = self.path(*about)
        whole_lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [self._load(value) for line in whole_lines for value in json.loads(line)]
