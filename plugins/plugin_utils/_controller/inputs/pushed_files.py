"""The files that the user's payloads push."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.payloads import Payload
from ....module_utils._node.file_store import digest_of_file

_MOST_IN_A_JOB_BYTES = 256 * 1024


class Pushed(NamedTuple):
    name: str  # within the folder that the command runs in
    source: str
    digest: str


def files_under(path: Path) -> Iterator[tuple[str, Path]]:
    for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if each.is_file():
            yield each.relative_to(path.parent).as_posix(), each


def files_at(source: str) -> list[Pushed]:
    """Of one entry of `push`, which is a file or a folder."""
    try:
        return [
            Pushed(name, str(path), digest_of_file(path, is_program=os.access(path, os.X_OK)))
            for name, path in files_under(Path(source))
        ]
    except OSError as error:
        raise PreflightError(f"preflight_payloads: cannot read {error.filename}: {error.strerror}.") from None


def files_of(payload: Payload) -> list[Pushed]:
    return [file for source in payload.push for file in files_at(source)]


def small_files(sizes_bytes: Mapping[str, int], read: Callable[[str], bytes]) -> dict[str, str]:
    """By digest, in base64. Scripts and settings may hold a secret, so they travel in the job and are never stored."""
    contents, left_bytes = {}, _MOST_IN_A_JOB_BYTES
    for digest in sorted(sizes_bytes, key=lambda digest: (sizes_bytes[digest], digest)):
        left_bytes -= sizes_bytes[digest]
        if left_bytes < 0:
            break
        contents[digest] = base64.b64encode(read(digest)).decode()
    return contents


def small_files_at(sources: Mapping[str, str]) -> dict[str, str]:
    """`sources` has each digest's path on this machine."""

    def read(digest: str) -> bytes:
        path = Path(sources[digest])
        if digest_of_file(path, is_program=os.access(path, os.X_OK)) != digest:
            raise PreflightError(f"preflight_payloads: {path} has changed since the run began.")
        return path.read_bytes()

    try:
        return small_files({digest: os.path.getsize(source) for digest, source in sources.items()}, read)
    except OSError as error:
        raise PreflightError(f"preflight_payloads: cannot read {error.filename}: {error.strerror}.") from None
