"""Read and check the user's payloads, and list the files that they push."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.payloads import Payload, read_payload
from ...module_utils._core.records import Json
from ...module_utils._node.file_store import digest_of_file
from .policy import entries_of


class Pushed(NamedTuple):
    name: str  # within the folder that the command runs in
    source: str
    digest: str


def read_payloads(given: str | Sequence[Json]) -> list[Json]:
    """A file's paths are looked for beside it first."""
    folders = [Path(given).expanduser().absolute().parent] if isinstance(given, str) else []
    payloads: dict[str, Json] = {}
    for number, entry in enumerate(entries_of(given, "payload"), 1):
        try:
            payload = read_payload(entry)
            if payload["name"].lower() in payloads:
                raise PreflightError(f"the name '{payload['name']}' is taken by an earlier one.")
            if "push" in payload:
                payload["push"] = _found(payload["push"], [*folders, Path.cwd()])
        except PreflightError as error:
            raise PreflightError(f"payload {number}: {error}") from None
        payloads[payload["name"].lower()] = payload
    return list(payloads.values())


def _found(names: Iterable[str], folders: Sequence[Path]) -> list[str]:
    paths: dict[str, str] = {}
    for name in names:
        candidates = [Path(os.path.normpath(folder / os.path.expanduser(name))) for folder in folders]
        path = next((each for each in candidates if os.path.isfile(each) or os.path.isdir(each)), None)
        if path is None:
            raise PreflightError(f"push: there is no file {candidates[0]} on the controller.")
        if paths.setdefault(path.name, str(path)) != str(path):
            raise PreflightError(f"push: two files are named {path.name}.")
        for __, source in _files_under(path):
            if not os.access(source, os.R_OK):
                raise PreflightError(f"push: cannot read {source} on the controller.")
    return list(paths.values())


def _files_under(path: Path) -> Iterator[tuple[str, Path]]:
    for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if each.is_file():
            yield each.relative_to(path.parent).as_posix(), each


def files_at(source: str) -> list[Pushed]:
    """Of one entry of `push`, which is a file or a folder."""
    try:
        return [
            Pushed(name, str(path), digest_of_file(path, is_program=os.access(path, os.X_OK)))
            for name, path in _files_under(Path(source))
        ]
    except OSError as error:
        raise PreflightError(f"preflight_payloads: cannot read {error.filename}: {error.strerror}.") from None


def files_of(payload: Payload) -> list[Pushed]:
    return [file for source in payload.push for file in files_at(source)]
