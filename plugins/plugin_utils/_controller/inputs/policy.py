"""Read and check the user's rules and waivers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.checks import CHECKS
from ....module_utils._core.errors import PreflightError, nearest
from ....module_utils._core.records import Json
from ..._profiles.yaml_file import read_yaml
from .expressions import checked_expression


def read_rules(given: str | Sequence[Json]) -> list[Json]:
    readers = {
        **dict.fromkeys(("name", "message", "remedy"), values.text),
        "when": checked_expression,
        "severity": values.choice(("fail", "warn", "info")),
    }
    return [{"severity": "fail", **rule} for rule in _records(given, "rule", readers, ("name", "when", "message"))]


def read_waivers(given: str | Sequence[Json]) -> list[Json]:
    readers = {**dict.fromkeys(("host", "component", "reason"), values.text), "check": _waivable, "expires": _day}
    today = date.today().isoformat()
    waivers = _records(given, "waiver", readers, ("check", "reason"))
    return [{**waiver, "expired": waiver.get("expires", today) < today} for waiver in waivers]


def entries_of(given: Any, noun: str) -> Sequence[Any]:
    """From a list, or from the YAML file that holds one."""
    if isinstance(given, str):
        path, given = given, read_yaml(given)
        if given is None:  # as a failed export leaves it, and rules that vanish would pass bad hosts
            raise PreflightError(f"{path} is empty. Where that is meant, write [] in it.")
        if isinstance(given, dict) and list(given) in ([f"{noun}s"], [f"preflight_{noun}s"]):
            (given,) = given.values()
        if not isinstance(given, list):
            raise PreflightError(f"expected a YAML list of {noun}s in the file.")
    return list(given)


def _records(given: Any, noun: str, readers: Mapping[str, values.Reader], needed: Sequence[str]) -> list[Json]:
    records = []
    for number, entry in enumerate(entries_of(given, noun), 1):
        try:
            records.append(values.mapping_of(readers)(entry))
            for key in (key for key in needed if not records[-1].get(key)):
                raise PreflightError(f"it has no '{key}'.")
        except PreflightError as error:
            raise PreflightError(f"{noun} {number}: {error}") from None
    return records


def _waivable(value: Any) -> str:
    pattern = values.text(value)
    matching = [name for name in CHECKS if fnmatchcase(name, pattern)]
    if not matching:
        raise PreflightError(f"'{pattern}' is not a check. {nearest(pattern, CHECKS)}")
    if not any(CHECKS[name].skippable for name in matching):
        raise PreflightError(f"'{pattern}' cannot be waived: a host that fails it takes no part in the later tests.")
    return pattern


def _day(value: Any) -> str:
    try:
        return date.fromisoformat(values.text(value)[:10]).isoformat()
    except ValueError:
        raise PreflightError(f"expected a date such as 2027-01-31, not {value!r}.") from None
