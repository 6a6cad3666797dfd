"""What a stored `report.json` must be like before anything relies on it. Somebody may have edited it.

These are the parts by which playbooks choose and drain hosts, and the figures. The rest is only judged again or shown,
which is done under `stored.reading`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, Callable, NamedTuple

from ....module_utils._core.checks import CHECKS, verdict_of
from ....module_utils._core.records import Finding, Json
from ....module_utils._core.report import VERDICTS, Report
from ....module_utils._core.settings import FIELDS
from ....module_utils._core.suite import LEVELS, SPECS
from ....module_utils._core.text import printable


class _Value(NamedTuple):
    expected: str
    fits: Callable[[Any], bool]


class _Optional(NamedTuple):
    """It may be null or absent."""

    shape: Any


class _ByName(NamedTuple):
    """A mapping with any keys."""

    shape: Any


def _one_of(choices: Collection[str], expected: str = "") -> _Value:
    return _Value(expected or f"one of {', '.join(choices)}", lambda value: isinstance(value, str) and value in choices)


def _is_a_time(value: Any) -> bool:
    try:
        return datetime.fromisoformat(value).tzinfo is not None
    except (TypeError, ValueError):
        return False


# A shape is one of the three classes above, a dict with the shapes of its keys, or a list of the shape of its items.
_ANYTHING = _Value("anything", lambda value: True)
_TEXT = _Value("text", lambda value: isinstance(value, str))
_TRUTH = _Value("true or false", lambda value: isinstance(value, bool))
_NUMBER = _Value("a number", lambda value: isinstance(value, (int, float)))
_AMOUNT = _Value("a number of 0 or more", lambda value: isinstance(value, (int, float)) and value >= 0)
_TIME = _Value("a time with its zone, such as 2026-01-31T09:00:00+00:00", _is_a_time)
_GID = _Value("a GID", lambda value: bool(re.fullmatch(r"([0-9a-f]{4}:){7}[0-9a-f]{4}", str(value))))
_OF_A_TYPE = {"str": _TEXT, "bool": _TRUTH, "int": _NUMBER, "float": _NUMBER, "tuple": [_ANYTHING], "dict": {}}


def _shape_of_a_setting(annotation: object) -> Any:
    outermost = str(annotation).removesuffix(" | None").partition("[")[0]
    return _Optional(_OF_A_TYPE.get(outermost, _ANYTHING))


_SETTINGS = {
    **{name: _shape_of_a_setting(item.type) for name, item in FIELDS.items()},
    "level": _Optional(_one_of(LEVELS)),
    "env": _Optional(_ByName(_Optional(_TEXT))),
}
_FINDING = {
    "check": _one_of(CHECKS, "a check that this release knows"),
    "severity": _one_of(("fail", "warn", "info")),
    "component": _Optional(_TEXT),
    "message": _TEXT,
    "waived": _Optional(_TEXT),
}
_FACTS = {
    "hostname": _TEXT,
    "gpus": [{}],
    "interfaces": [{"name": _TEXT, "addresses": [_TEXT]}],
    "rdma": [{"gids": [{"gid": _GID}]}],
}
_HOST = {
    "verdict": _one_of(VERDICTS),
    "group": _Optional(_TEXT),
    "findings": [_FINDING],
    "tests": [_TEXT],
    "rails": [{"label": _TEXT, "name": _TEXT}],
    "settings": _SETTINGS,
    "torch": _Optional({"python": _Optional(_TEXT)}),
    "facts": _Optional(_FACTS),
}
_MEASUREMENT = {
    "test": _TEXT,
    "hosts": [_TEXT],
    "group": _TEXT,
    "size_bytes": _AMOUNT,
    "busbw_gb_per_s": _Optional(_AMOUNT),
    "time_s": _Optional(_AMOUNT),
    "tflops": _Optional(_AMOUNT),
    "figures": _Optional(_ByName(_NUMBER)),
}
_REPORT = {
    "passed": _TRUTH,
    "run": {
        "id": _TEXT,
        "started": _TIME,
        "duration_s": _NUMBER,
        "stopped": _Optional(_TEXT),
        "scheduler": _Optional(_TEXT),
        "settings": _SETTINGS,
    },
    "selected_hosts": _Optional([_TEXT]),
    "findings": [{**_FINDING, "hosts": [_TEXT]}],
    "hosts": _ByName(_HOST),
    "measurements": [_MEASUREMENT],
}


class _MisfitError(Exception):
    def __init__(self, value: Any, expected: str) -> None:
        super().__init__()
        self.value, self.expected = value, expected
        self.keys: list[str | int] = []  # that lead to the value


def wrong_value(stored: Json) -> str | None:
    """The first, in words."""
    try:
        _check(stored, _REPORT)
    except _MisfitError as misfit:
        found = "is missing" if misfit.value is None else f"is {json.dumps(misfit.value)[:60]}"
        return printable(f"{'.'.join(map(str, misfit.keys))} {found}, but must be {misfit.expected}")
    return None


def _check(value: Any, shape: Any) -> None:
    if isinstance(shape, _Optional):
        if value is not None:
            _check(value, shape.shape)
    elif isinstance(shape, _Value):
        if not shape.fits(value):
            raise _MisfitError(value, shape.expected)
    else:
        for key, part, shape_of_the_part in _parts(value, shape):
            try:
                _check(part, shape_of_the_part)
            except _MisfitError as misfit:
                misfit.keys.insert(0, key)
                raise


def _parts(value: Any, shape: Any) -> list[tuple[str | int, Any, Any]]:
    if isinstance(shape, list):
        if not isinstance(value, list):
            raise _MisfitError(value, "a list")
        return [(index, item, shape[0]) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        raise _MisfitError(value, "a mapping")
    if isinstance(shape, _ByName):
        return [(name, item, shape.shape) for name, item in value.items()]
    return [(key, value.get(key), of_the_key) for key, of_the_key in shape.items()]


def _may_be_a_reason(item: Finding) -> bool:
    """A check may have given another verdict in the release that wrote the report."""
    return bool(verdict_of(item)) or item.severity == "fail" or item.check == "host.implicated"


def contradictions(report: Report) -> Iterator[str]:
    """Between parts that each have the right shape."""
    named = {host for item in report.measurements for host in item.hosts} | set(report.selected_hosts or ())
    for name in sorted(named - report.hosts.keys()):
        yield f"it names the host {printable(name)}, which is not among its hosts"
    for test in sorted({item.test for item in report.measurements if not item.launch} - SPECS.keys()):
        yield f"it has measurements of {printable(test)}, which is not a test that this release knows"
    for name, host in report.hosts.items():
        has_a_fault = any(item.severity == "fail" and verdict_of(item) for item in host.findings)
        if host.verdict == "good" and has_a_fault:
            yield f"{printable(name)} is good, although it has a failed check"
        elif host.verdict != "good" and not any(map(_may_be_a_reason, host.findings)):
            yield f"{printable(name)} is {host.verdict}, but has no finding that says why"
