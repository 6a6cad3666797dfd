"""Open a stored `report.json`, and get back what its run recorded."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.report import SCHEMA, Report
from ..._diagnosis.verdict.snapshot import Snapshot, take_snapshot
from .damage import contradictions, wrong_value

_MOST_BYTES = 2 * 1024**3  # a quick run of 4,096 hosts takes under a tenth of it
_PARTS = {"run": dict, "hosts": dict, "findings": list, "measurements": list, "counts": dict, "references": dict}


def report_path(given: Path) -> Path:
    """Resolved, because `latest` moves on."""
    path = given.expanduser().resolve()
    return path / "report.json" if path.is_dir() else path


def load_report(given: Path) -> Report:
    path = report_path(given)
    return checked_report(path, load_json(path))


def checked_report(path: Path, stored: Json) -> Report:
    """Every playbook opens a stored run through this, so that all refuse the same files with the same words."""
    if wrong := wrong_value(stored):
        raise PreflightError(f"{path} is damaged: {wrong}.")
    with reading(path):
        report = Report.load(stored)
        for contradiction in contradictions(report):
            raise PreflightError(f"{path} is damaged: {contradiction}.")
    return report


def load_json(given: Path) -> Json:
    path = report_path(given)

    def finite(text: str) -> float:
        number = float(text)
        if not math.isfinite(number):
            raise PreflightError(f"{path} is damaged: it holds {text[:20]} where a number belongs.")
        return number

    try:
        if path.stat().st_size > _MOST_BYTES:
            raise PreflightError(f"{path} is larger than 2 GiB, which no report is.")
        report = json.loads(path.read_bytes(), parse_float=finite, parse_constant=finite)
    except OSError as error:
        raise PreflightError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise PreflightError(f"{path} is truncated, or is not a report.json: {error}.") from None
    schema = report.get("schema") if isinstance(report, dict) else None
    if isinstance(schema, int) and schema > SCHEMA:
        raise PreflightError(f"{path} has schema {schema}, and this release reads up to {SCHEMA}. Upgrade to open it.")
    if schema != SCHEMA or not all(isinstance(report.get(part), kind) for part, kind in _PARTS.items()):
        raise PreflightError(f"{path} is not a preflight report.")
    return dict(report)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Around the first use of a report, which somebody may have edited."""
    try:
        yield
    except KeyError as error:
        raise PreflightError(f"{path} is damaged: it lacks {error}.") from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise PreflightError(f"{path} is damaged: one of its values is of the wrong kind ({error}).") from None


def load_baseline(path: str | None) -> Snapshot | None:
    if not path:
        return None
    try:
        report = load_report(Path(path))
        with reading(Path(path)):
            return snapshot_of(report)
    except PreflightError as error:
        raise PreflightError(f"preflight_baseline: {error}") from None


def snapshot_of(report: Report) -> Snapshot:
    group_of = {name: host.group or "" for name, host in report.hosts.items()}
    rails = {name: host.rails for name, host in report.hosts.items()}
    return take_snapshot(report.run, report.records, group_of, rails, report.measurements)
