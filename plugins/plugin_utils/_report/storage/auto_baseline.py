"""The baseline `auto`: the best level that each figure has held, so that a slow decay cannot drag it along."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.report import Run
from ....module_utils._node.files import write_atomically
from ..._diagnosis.verdict.baseline import AUTO
from ..._diagnosis.verdict.bests import Part
from ..._diagnosis.verdict.snapshot import Shape, Snapshot
from .runs import is_a_copy, run_folders
from .stored import load_baseline, load_report, reading, snapshot_of

_LEVELS_FILE = "baseline.json"  # it outlives the runs that preflight_keep deletes
_RECENT_RUNS, _MOST_READ = 5, 20
_RUNS_TO_HOLD_A_LEVEL = 3
K = TypeVar("K", Part, Shape)


def auto_baseline(reports: Path, run: Run, groups: set[str], left_out: list[str]) -> Snapshot | None:
    """None until one of these groups has passed a run."""
    recent = list(_recent(reports, run, groups, left_out))
    if not recent:
        return None
    merged: dict[str, Any] = {"hardware": {}, "group_of": {}, "traits": {}}
    for snapshot in reversed(recent):
        for name, known in merged.items():
            known.update(getattr(snapshot, name))
    hardware, stored = merged["hardware"], _stored_levels(reports)
    alike = {group for group, kind in stored["hardware"].items() if hardware.get(group, kind) == kind}
    parts, held_parts = _levels(_series(recent, hardware, "parts"), _of_groups(stored["parts"], alike))
    sets, held_sets = _levels(_series(recent, hardware, "collectives"), _of_groups(stored["collectives"], alike))
    if not run.rejudged_from:
        levels = {"parts": list(held_parts.items()), "collectives": list(held_sets.items())}
        with suppress(OSError):
            text = json.dumps({"hardware": {**stored["hardware"], **hardware}, **levels})
            write_atomically(reports / _LEVELS_FILE, text.encode(), 0o644)
    about = replace(recent[0].run, id=AUTO)
    return Snapshot(run=about, parts=parts, collectives=sets, **merged)


def _recent(reports: Path, run: Run, groups: set[str], left_out: list[str]) -> Iterator[Snapshot]:
    wanted = dict.fromkeys(groups, _RECENT_RUNS)
    for folder in run_folders(reports)[:_MOST_READ]:
        try:
            snapshot, covered = _of_good_hosts(folder, run, {group for group in groups if wanted[group]})
        except PreflightError as error:
            left_out.append(f"A stored run is left out of the baseline: {error}")
            continue
        if snapshot:
            yield snapshot
            for group in covered:
                wanted[group] -= 1
        if not any(wanted.values()):
            return


def _of_good_hosts(folder: Path, run: Run, groups: set[str]) -> tuple[Snapshot | None, set[str]]:
    """With those of the groups that it covers. One busy or bad host must not cost a whole night's figures."""
    report = load_report(folder)
    is_earlier = datetime.fromisoformat(report.run.started) <= datetime.fromisoformat(run.started)
    if report.run.id == run.id or report.run.stopped or not is_earlier or is_a_copy(report.run, folder):
        return None, set()
    good = {name: host for name, host in report.hosts.items() if host.verdict == "good" and host.tests}
    covered = groups & {host.group for host in good.values()}
    own = [item for item in report.measurements if item.group in covered and good.keys() >= set(item.hosts)]
    if not own:
        return None, set()
    with reading(folder / "report.json"):
        return snapshot_of(replace(report, hosts=good, measurements=own)), covered


def _series(recent: Sequence[Snapshot], hardware: Mapping[str, str], kind: str) -> dict[Any, list[float]]:
    series = defaultdict(list)
    for snapshot in recent:
        for key, speed in getattr(snapshot, kind).items():
            if snapshot.hardware.get(key.group) == hardware.get(key.group):
                series[key].append(speed)
    return series


def _levels(series: Mapping[K, list[float]], held: dict[K, float]) -> tuple[dict[K, float], dict[K, float]]:
    """What to compare with, and what of that has been held for long enough to be kept."""
    for key, speeds in series.items():
        if len(speeds) >= _RUNS_TO_HOLD_A_LEVEL:
            held[key] = max(statistics.median_low(speeds), held.get(key, 0))
    return {**{key: statistics.median_high(speeds) for key, speeds in series.items()}, **held}, held


def _stored_levels(reports: Path) -> Json:
    path = reports / _LEVELS_FILE
    try:
        stored = json.loads(path.read_bytes())
        return {
            "hardware": dict(stored["hardware"]),
            "parts": _keyed(Part, stored["parts"]),
            "collectives": _keyed(Shape, stored["collectives"]),
        }
    except FileNotFoundError:
        return {"hardware": {}, "parts": {}, "collectives": {}}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise PreflightError(f"preflight_baseline: cannot read {path}: {error}. Delete it to start anew.") from None


def _keyed(kind: Any, entries: list[Any]) -> dict[Any, float]:
    return {kind(*key[:-1], tuple(key[-1])): float(speed) for key, speed in entries}


def _of_groups(levels: Mapping[K, float], groups: set[str]) -> dict[K, float]:
    return {key: speed for key, speed in levels.items() if key.group in groups}


def baseline_for(run: Run, reports: Path, groups: set[str], left_out: list[str] | None = None) -> Snapshot | None:
    """A sentence for each stored run that `auto` could not read is added to `left_out`."""
    if run.shared.baseline != AUTO:
        return load_baseline(run.shared.baseline)
    return auto_baseline(reports, run, groups, [] if left_out is None else left_out)
