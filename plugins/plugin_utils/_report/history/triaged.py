"""The hosts at which the logs of failed jobs pointed. A host can crash jobs and still pass every test."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from ....module_utils._core.errors import PreflightError
from ..storage.stored import reading


class Naming(NamedTuple):
    host: str
    day: date


def read_namings(reports: Path, unread: list[str]) -> list[Naming]:
    """Adds to `unread` why a file was left out."""
    found: list[Naming] = []
    for pattern, read in (("triage-*.suspect", _of_a_triage), ("job-*/guard.json", _of_a_guard)):
        for path in sorted(reports.rglob(pattern)):
            try:
                with reading(path):
                    found += read(path)
            except PreflightError as error:
                unread.append(str(error))
            except OSError as error:
                unread.append(f"cannot read {path}: {error.strerror}.")
    return found


def _of_a_triage(path: Path) -> Iterator[Naming]:
    day = datetime.strptime(path.name.split("-")[1], "%Y%m%d").date()
    yield Naming(path.read_text(encoding="utf-8").splitlines()[0], day)


def _of_a_guard(path: Path) -> Iterator[Naming]:
    for attempt in json.loads(path.read_bytes())["attempts"]:
        if attempt.get("named"):
            yield Naming(str(attempt["named"]), datetime.fromisoformat(attempt["started"]).date())
