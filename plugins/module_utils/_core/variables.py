"""Read the `preflight_*` variables that a user gave into the values of settings, and say what is wrong with them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from . import values as read
from .errors import PreflightError, nearest
from .records import Json
from .settings import FIELDS, PREFIX
from .suite import TESTS

_NEARLY = 0.8  # of a name's letters, for it to count as misspelt
# The variables of the other playbooks, which may stand beside the settings in a group's variables.
TOOL_VARIABLES = {
    "report": "The stored run to work on: its `report.json` or its folder. Unset: `latest` in `preflight_report_dir`.",
    "bundle": "For `bundle`: the file to write. Unset: `preflight.pyz`.",
    "payload": "The older name of `preflight_bundle`. It is not `preflight_payloads`, which lists your own programs.",
    "logs": "For `triage`: a job's logs, flight-recorder dumps and RAS output, as files, folders or patterns.",
    "job": "For `triage`: the Slurm job, whose nodes are asked of Slurm.",
    "nodes": "A list such as `gpu[01-16]`, or a host file. For `triage`, the job's hosts in rank order. For "
    "`kubernetes`, `drain`, `recheck` and `repair`, the hosts to work on.",
    "reason": "For `drain`: why the hosts of `preflight_nodes` are taken out of service.",
    "scheduler": "For `drain`, `resume`, `recheck`, `repair` and `status`: `slurm` or `kubernetes`. "
    "Unset: the report's, or else Slurm.",
}
OUTPUTS = ("result", "summary")  # what an earlier run of the role has left


def read_settings(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Check `preflight_*` variables, and return those that are set under their field names."""
    result, errors = {}, []
    for variable, value in sorted(variables.items()):
        name = variable[len(PREFIX) :]
        if variable.startswith(PREFIX) and _is_for_a_tool(name, value):
            continue
        if not variable.startswith(PREFIX) or name not in FIELDS:
            errors.append(f"{variable} is not a setting. {_nearest_setting(name)}")
        elif value is not None and value != "":
            try:
                result[name] = FIELDS[name].metadata["reader"](value)
            except PreflightError as error:
                errors.append(f"{variable}: {error}")
    if errors:
        raise PreflightError(" ".join(errors))
    return result if "payloads" in result else with_known_tests(result)


def near_misses(variables: Iterable[str]) -> list[str]:
    """A warning for each variable that would be one of ours, if its prefix were spelt rightly."""
    warnings, ours = [], [PREFIX + name for name in (*FIELDS, *TOOL_VARIABLES)]
    for variable in map(str, variables):
        spelt = variable.lower()
        if spelt.startswith((PREFIX, "_")) or not _is_nearly(spelt[: len(PREFIX)], PREFIX):
            continue
        for meant in difflib.get_close_matches(spelt, ours, n=1):
            name = meant.removeprefix(PREFIX)
            if _is_nearly(spelt[-len(name) :], name):
                warnings.append(f"The variable {variable} is ignored. Did you mean {meant}?")
    return warnings


def _is_nearly(typed: str, meant: str) -> bool:
    return bool(difflib.get_close_matches(typed, [meant], cutoff=_NEARLY))


def with_known_tests(values: Json) -> Json:
    """Once the payloads have been read. Returns the values with each test spelt as it is defined."""
    spellings = {name.lower(): name for name in (*TESTS, *(entry["name"] for entry in values.get("payloads", ())))}
    known = dict(values)
    for name in values.keys() & {"tests", "tune_for"}:
        try:
            spelt = tuple(spellings[test] for test in read.list_of(read.choice(spellings))(values[name]))
            (known[name],) = (spelt,) if name == "tests" else spelt
        except PreflightError as error:
            raise PreflightError(f"{PREFIX}{name}: {error}") from None
        except ValueError:
            raise PreflightError(f"{PREFIX}{name}: name one test.") from None
    return known


def _is_for_a_tool(name: str, value: Any) -> bool:
    """preflight_payloads without its last letter must not pass for the name of a file to write."""
    if name == "payload":
        return isinstance(value, str) and not re.search(r"\.ya?ml$|^\s*[\[{]", value)
    return name in TOOL_VARIABLES or name in OUTPUTS


def _nearest_setting(name: str) -> str:
    # The shared prefix would make every name look close to every other.
    others = [other for other in (*FIELDS, *TOOL_VARIABLES) if other != name]
    return nearest(name, others, PREFIX)
