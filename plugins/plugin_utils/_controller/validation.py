"""Check the settings before any host is touched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.parallelism import axis_names
from ...module_utils._core.records import Json
from ...module_utils._core.settings import PREFIX, read_settings, run_settings, split_settings, whole_settings
from ...module_utils._core.text import listing
from .._profiles.catalogue import resolve_profile
from .policy import read_rules, read_waivers


def checked_values(variables: Mapping[str, Any]) -> Json:
    """One host's `preflight_*` variables, checked, and with the controller's files resolved."""
    values = read_settings(variables)
    for name, resolve in (
        ("profile", resolve_profile),
        ("requirements", _requirements),
        ("rules", read_rules),
        ("waivers", read_waivers),
    ):
        try:
            if name in values:
                values[name] = resolve(values[name])
        except PreflightError as error:
            raise PreflightError(f"{PREFIX}{name}: {error}") from None
    settings = whole_settings(*split_settings(values))
    if settings.rail_fail_ratio > settings.rail_warn_ratio:
        raise PreflightError("preflight_rail_fail_ratio must not be above preflight_rail_warn_ratio.")
    if settings.index_url and settings.wheel_dir:
        raise PreflightError("set preflight_index_url or preflight_wheel_dir, not both.")
    if settings.communicator.get("min_ctas", 0) > settings.communicator.get("max_ctas", math.inf):
        raise PreflightError("preflight_communicator: min_ctas must not be above max_ctas.")
    try:
        axis_names(settings.mesh, settings.mesh_axes)
    except PreflightError as error:
        raise PreflightError(f"preflight_mesh_axes: {error}") from None
    return values


def _requirements(entries: Sequence[str]) -> list[str]:
    lines = []
    for entry in entries:
        try:
            lines += Path(entry).expanduser().read_text("utf-8-sig").splitlines() if entry.endswith(".txt") else [entry]
        except (OSError, UnicodeError) as error:
            raise PreflightError(f"cannot read {entry} on the controller as UTF-8 text: {error}.") from None
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def shared_values(checked: Mapping[str, Json]) -> Json:
    """From each host's `settings` or `error`, the settings that hold for the whole run."""
    errors = defaultdict(list)
    for host, result in checked.items():
        if "error" in result:
            errors[result["error"]].append(host)
    if errors:
        said = [
            error if len(hosts) == len(checked) else f"For {listing(hosts)}: {error}" for error, hosts in errors.items()
        ]
        raise PreflightError(" ".join(said[:5]))
    first, *others = checked
    defaults = vars(run_settings({}))
    for host in others:
        for name, default in defaults.items():
            one, other = (checked[each]["settings"].get(name, default) for each in (first, host))
            if one != other:
                raise PreflightError(
                    f"{PREFIX}{name} holds for the whole run, but is {one!r} for {first} and {other!r} for {host}."
                )
    return split_settings(checked[first]["settings"])[0]
