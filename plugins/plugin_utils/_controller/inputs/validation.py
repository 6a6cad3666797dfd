"""Check the settings before any host is touched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.inheritance import with_inherited
from ....module_utils._core.parallelism import axis_names
from ....module_utils._core.records import Json
from ....module_utils._core.settings import (
    PER_GROUP,
    PREFIX,
    RunSettings,
    Settings,
    run_settings,
    split_settings,
    whole_settings,
)
from ....module_utils._core.text import counted, listing
from ....module_utils._core.variables import read_settings, with_known_tests
from ..._profiles.catalogue import resolve_profile
from .policy import read_rules, read_waivers
from .user_payloads import read_payloads

_ACCEPTANCE_SOAK_S = 3600.0


def checked_values(
    variables: Mapping[str, Any], *, carried: Sequence[Json] = (), inherited: Json | None = None
) -> Json:
    """One host's `preflight_*` variables, checked, and with the controller's files resolved.

    `carried` has the payloads that came with a direct launch's file, and `inherited` checked values for those unset.
    """
    values = read_settings({**({f"{PREFIX}payloads": carried} if carried else {}), **variables})
    for name, resolve in (
        ("profile", resolve_profile),
        ("requirements", _requirements),
        ("payloads", list if carried and f"{PREFIX}payloads" not in variables else read_payloads),
        ("rules", read_rules),
        ("waivers", read_waivers),
    ):
        try:
            if name in values:
                values[name] = resolve(values[name])
        except PreflightError as error:
            raise PreflightError(f"{PREFIX}{name}: {error}") from None
    return completed_values(values, inherited or {})


def completed_values(given: Json, inherited: Json) -> Json:
    """With the inherited values and an acceptance's defaults, and checked against each other."""
    values = with_known_tests(with_inherited(given, inherited))
    if "payloads" not in given:
        _check_pushed_files(values.get("payloads", ()))
    if values.get("accept"):
        values = {"level": "full", **({} if "amend" in values else {"soak": _ACCEPTANCE_SOAK_S}), **values}
    for name in values.keys() & {"cabling", "pod_template"}:
        values[name] = str(Path(values[name]).expanduser().absolute())
    settings = whole_settings(*split_settings(values))
    _check_tuning(settings)
    _check_soak(settings)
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


def _check_pushed_files(inherited: Sequence[Json]) -> None:
    for payload in inherited:
        for path in payload.get("push", ()):
            if not Path(path).exists():
                raise PreflightError(
                    f"Give {PREFIX}payloads again: in the earlier run, {payload['name']} pushed {path}, which is gone."
                )


def _check_soak(settings: Settings) -> None:
    if settings.soak and settings.level == "inspect":
        raise PreflightError("preflight_soak needs traffic, which level inspect does not send.")
    if settings.soak and settings.tune:
        raise PreflightError("preflight_soak and tuning are two runs: set preflight_soak=0 for this one.")
    if settings.amend and not settings.accept:
        raise PreflightError("preflight_amend is for the playbook gpufleet.preflight.accept.")


def _check_tuning(settings: Settings) -> None:
    if not settings.tune:
        return
    spec = settings.spec(settings.tune_for)
    if not settings.needs_torch:
        raise PreflightError("tuning needs traffic: leave preflight_level and preflight_tests unset.")
    if spec.by_perftest or (spec.launch and not spec.judged):
        raise PreflightError(f"preflight_tune_for: {spec.name} has no measurement that a variant could change.")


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
    differing = set()
    for name, default in vars(run_settings({})).items():
        one = checked[first]["settings"].get(name, default)
        for host in others:
            other = checked[host]["settings"].get(name, default)
            if one != other and name not in PER_GROUP:
                raise PreflightError(
                    f"{PREFIX}{name} holds for the whole run, but is {one!r} for {first} and {other!r} for {host}."
                )
            if one != other:
                differing.add(name)
    if differing:
        _check_groups({host: whole_settings({}, result["settings"]) for host, result in checked.items()})
    return {
        name: value for name, value in split_settings(checked[first]["settings"])[0].items() if name not in differing
    }


def too_few_hosts(settings: RunSettings, hosts: int) -> str | None:
    if settings.min_good and settings.min_good > hosts:
        return (
            f"The run cannot pass: {PREFIX}min_good is {settings.min_good}, but it has only {counted(hosts, 'host')}."
        )
    return None


def _check_groups(hosts: Mapping[str, Settings]) -> None:
    first_of: dict[str, str] = {}
    for host, own in hosts.items():
        first = first_of.setdefault(own.group, host) if own.group else host
        if own.plan != hosts[first].plan:
            names = listing(PREFIX + name for name in PER_GROUP if getattr(own, name) != getattr(hosts[first], name))
            raise PreflightError(
                f"{names} must be the same in all of group {own.group}, and differs on {first} and {host}."
            )
