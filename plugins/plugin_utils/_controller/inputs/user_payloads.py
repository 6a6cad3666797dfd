"""Read and check the user's payloads."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.payloads import read_payload
from ....module_utils._core.records import Json
from .policy import entries_of
from .pushed_files import files_under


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
        for __, source in files_under(path):
            if not os.access(source, os.R_OK):
                raise PreflightError(f"push: cannot read {source} on the controller.")
    return list(paths.values())
