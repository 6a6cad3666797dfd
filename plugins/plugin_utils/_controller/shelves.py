"""Typed values as small files in a folder, for processes that share nothing else."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Callable, Generic, TypeVar

from ...module_utils._core.records import to_text
from ...module_utils._node.files import write_atomically

T = TypeVar("T")


class _Files(Generic[T]):
    """Each is about something, such as a host, a group and an attempt, or just the run."""

    def __init__(self, folder: Path, kind: str, load: Callable[[Any], T] = lambda value: value) -> None:
        self._folder, self._kind, self._load = folder, kind, load

    def path(self, *about: str | int) -> Path:
        """Names of hosts and groups are hashed, because they may hold any character."""
        return self._folder / f"{self._kind}-{hashlib.sha256(repr(about).encode()).hexdigest()[:24]}"


class Shelf(_Files[T]):
    def put(self, *about: str | int, value: T) -> None:
        write_atomically(self.path(*about), to_text(value).encode())

    def has(self, *about: str | int) -> bool:
        return self.path(*about).exists()

    def take(self, *about: str | int) -> T:
        """One that an earlier step is sure to have put."""
        return self._load(json.loads(self.path(*about).read_bytes()))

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
