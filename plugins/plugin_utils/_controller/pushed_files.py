"""The files that the user's payloads push."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.payloads import Payload
from ...module_utils._node.file_store import digest_of_file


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
