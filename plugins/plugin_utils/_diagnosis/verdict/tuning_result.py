"""A group's tuning, as the report holds it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Group, Json
from ....module_utils._core.settings import CURRENT
from ..search.significance import gain, gain_range, spread
from ..search.tuning import Tuning
from .wording import failure_text


def tuning_result(tuning: Tuning, group: Group) -> Json:
    figure = tuning.spec.figure
    return {
        "winner": tuning.winner if _has_finished(tuning) else None,
        "test": tuning.spec.name,
        "unit": figure.unit,
        "better": "lower" if figure.lower_is_better else "higher",
        "hosts": list(tuning.hosts),
        "variants": {name: _variant(tuning, name, group) for name in tuning.names},
    }


def _has_finished(tuning: Tuning) -> bool:
    return bool(tuning.speeds(CURRENT)) and not tuning.failure(CURRENT) and not tuning.next_round()


def _variant(tuning: Tuning, name: str, group: Group) -> Json:
    env = dict(tuning.environment(name))
    is_candidate = name in group.variants and group.variants[name]["env"] == env
    about: Json = {"env": env, "ignored": tuning.ignored(name), "figure": None, "runs": len(tuning.runs[name])}
    if is_candidate:
        about["why"] = group.variants[name]["reason"]
    if failure := tuning.failure(name):
        status = failure.status if failure.failed else "error"
        return {
            **about,
            "status": status,
            "reason": failure_text([failure]) if failure.failed else "gave no measurement",
        }
    if not tuning.speeds(name):
        return {**about, "status": "not run"}
    curves, usual = tuning.curves(name), tuning.curves(CURRENT)
    sizes = [
        {"size_bytes": size, **_summary(tuning, _at(size, curves), _at(size, usual))}
        for size in sorted({size for curve in curves for size in curve})
    ]
    return {
        **about,
        **_summary(tuning, tuning.speeds(name), tuning.speeds(CURRENT)),
        "status": "ignored" if tuning.changes_nothing(name) else "ok",
        "beyond_noise": tuning.beats_current(name),
        "gain_range": gain_range(tuning.speeds(name), tuning.speeds(CURRENT)),
        "sizes": sizes,
    }


def _at(size: int, curves: Sequence[dict[int, float]]) -> list[float]:
    return [curve[size] for curve in curves if size in curve]


def _summary(tuning: Tuning, speeds: Sequence[float], usual: Sequence[float]) -> Json:
    return {
        "figure": tuning.spec.figure.shown(statistics.geometric_mean(speeds)),
        "spread": spread(speeds),
        "gain": gain(speeds, usual) if usual else None,
    }


def tuning_findings(tuning: Tuning, group: str, because: str) -> Iterator[Finding]:
    if failure := tuning.failure(CURRENT):
        said = failure_text([failure]) if failure.failed else "gave no measurement"
        yield finding("tuning.failed", (), f"In group {group}, {tuning.spec.name} as it is set now {said}.", group)
    elif not _has_finished(tuning):
        reason = because if tuning.hosts else ": no host has passed the tests."
        yield finding("tuning.failed", (), f"Group {group} was not tuned to the end{reason}", group)
