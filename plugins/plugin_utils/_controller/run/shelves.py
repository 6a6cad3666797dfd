"""Typed values as small files in a folder, for processes that share nothing else.

A file for which the disk has no room goes to another disk, and a link takes its place. A short link needs no room.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import pickle
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Callable, Generic, TypeVar

from ....module_utils._core.records import to_text
from ....module_utils._node.files import make_work_dir, write_atomically
from ..._report.storage.folder import NO_ROOM

T = TypeVar("T")
OVERFLOW = "overflow"  # in the folder, a link to a folder on another disk, which is made when it is needed
_VALUES_IN_A_LIST = 256


@cache
def _digest(about: tuple[str | int, ...]) -> str:
    """Names of hosts and groups may hold any character."""
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:24]


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _read(name: str) -> bytes:
    with open(name, "rb", buffering=0) as stream:
        return stream.readall()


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


def _linked(existing: str, name: str) -> bool:
    """A second name costs far less than a new file. Since a file is only ever replaced, each name keeps its value."""
    try:
        os.link(existing, name)
    except OSError:
        return False
    return True


def _sharing(new: Any, earlier: Any) -> Any:
    """`new`, in which each part that equals the same part of `earlier` is that part, and so needs no memory."""
    if new == earlier:
        return earlier
    if isinstance(new, dict) and isinstance(earlier, dict):
        if new.keys() != earlier.keys():
            return {key: _sharing(part, earlier.get(key)) for key, part in new.items()}
        shared = earlier.copy()
        for key, part in new.items():
            if part != earlier[key]:
                shared[key] = _sharing(part, earlier[key])
        return shared
    if isinstance(new, list) and isinstance(earlier, list):
        new[: len(earlier)] = map(_sharing, new, earlier)
    return new


class _Files(Generic[T]):
    """Each is about something, such as a host, a group and an attempt, or just the run."""

    def __init__(self, folder: Path, kind: str, load: Callable[[Any], T] = lambda value: value) -> None:
        self._prefix, self._load = str(folder / kind), load

    def path(self, *about: str | int) -> Path:
        return Path(self._name(about))

    def _name(self, about: tuple[str | int, ...]) -> str:
        return f"{self._prefix}-{_digest(about)}"


class Shelf(_Files[T]):
    def _encode(self, value: T) -> bytes:
        return to_text(value).encode()

    def _decode(self, content: bytes) -> Any:
        return json.loads(content)

    def put(self, *about: str | int, value: T) -> None:
        name, content = self._name(about), self._encode(value)
        try:
            with open(_draft_of(name), "wb", opener=_private) as stream:
                stream.write(content)
            os.replace(_draft_of(name), name)
        except OSError as error:
            _overflow(Path(name), content, error)

    def put_each(self, values: Mapping[str, T]) -> None:
        """By host, while no other process writes to this shelf. Most hosts have the same value."""
        last_name, last_value = "", None
        for host, value in values.items():
            name = self._name((host,))
            if last_name and value == last_value and _linked(last_name, name):
                continue
            self.put(host, value=value)
            if not os.path.islink(name):  # what that leads to on the other disk belongs to one name
                last_name, last_value = name, value

    def discard(self, *about: str | int) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._name(about))

    def has(self, *about: str | int) -> bool:
        return os.path.exists(self._name(about))

    def take(self, *about: str | int) -> T:
        """One that an earlier step is sure to have put."""
        return self._load(self._decode(_read(self._name(about))))

    def get(self, *about: str | int) -> T | None:
        try:
            return self.take(*about)
        except FileNotFoundError:
            return None

    def get_each(self, hosts: Iterable[str]) -> dict[str, T]:
        """Of the hosts that have one. They share the parts that are equal, so nobody may change them."""
        found: dict[str, T] = {}
        last_content, data = None, None
        for host in hosts:
            name = self._name((host,))
            if not os.access(name, os.F_OK):
                continue
            content = _read(name)
            if content != last_content:
                last_content, data = content, _sharing(self._decode(content), data)
                value = self._load(data)
            found[host] = value
        return found


class SharingShelf(Shelf[T]):
    """For a record in which many parts are one object. JSON would write and read such a part again and again.

    Only this run's own processes write to its folder, so the pickle can be trusted.
    """

    def _encode(self, value: Any) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def _decode(self, content: bytes) -> Any:
        return pickle.loads(content)


class Log(_Files[T]):
    """Each `append` is a line, which counts once it is whole. Tabs divide it into lists that need little memory."""

    def append(self, *about: str | int, values: Sequence[T]) -> None:
        lists = [values[start : start + _VALUES_IN_A_LIST] for start in range(0, len(values), _VALUES_IN_A_LIST)]
        if not lists:
            return
        path, line = self.path(*about), "\t".join(map(to_text, lists)).encode() + b"\n"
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
        found: list[T] = []
        with suppress(FileNotFoundError), open(self.path(*about), "rb") as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                for some in line.split(b"\t"):
                    found += map(self._load, json.loads(some))
        return found
