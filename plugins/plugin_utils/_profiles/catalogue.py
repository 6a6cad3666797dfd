"""Find, read and check profiles: the YAML files beside this one, or the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ...module_utils._core import values
from ...module_utils._core.errors import PreflightError, nearest
from ...module_utils._core.facts import RdmaPort
from ...module_utils._core.settings import variant_name
from ...module_utils._core.vendors.known import VENDORS
from .yaml_file import parse_yaml, read_yaml

# A folder, or a part of the payload's archive, from which Python 3.9 imports this before it sets __package__.
_FOLDER = files(__name__.rpartition(".")[0])
_VENDORS = {name: vendor for vendor in VENDORS for name in vendor.profiles}
_KEYS = (
    "description",
    "extends",
    "match",
    "transport",
    "force_transport",
    "plugin",
    "alltoall",
    "settings",
    "variants",
)
_YAML_BOOLEANS = {"true": "1", "false": "0"}


class Setting(NamedTuple):
    value: str
    reason: str = ""
    when: str = "true"
    prepend: bool = False  # to a search path that the host already has


@dataclass(frozen=True)
class Candidate:
    """A variant for tuning."""

    env: Mapping[str, str | None] = field(default_factory=dict)
    reason: str = ""
    when: str = "true"


@dataclass(frozen=True)
class Profile:
    name: str
    transport: str | None = None
    force_transport: bool = True
    plugin: Setting | None = None  # the network plugin that must carry the traffic, by the name that people know
    alltoall: Mapping[str, Any] = field(default_factory=dict)  # the most `hosts` in one, and the `reason`
    match: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Setting] = field(default_factory=dict)
    variants: Mapping[str, Candidate] = field(default_factory=dict)

    def matches(self, port: RdmaPort) -> bool:
        return bool(self.match) and all(port.get(key) == value for key, value in self.match.items())


@cache
def built_in() -> list[str]:
    """Those here, which fit any NIC, and the vendors' own."""
    general = (path.name.removesuffix(".yml") for path in _FOLDER.iterdir() if path.name.endswith(".yml"))
    return sorted((*general, *_VENDORS))


def _read(choice: str) -> Any:
    if choice in _VENDORS:
        data = parse_yaml(_VENDORS[choice].profiles[choice].encode())
        return {**data, "match": {"vendor_id": _VENDORS[choice].pci_id, **data.get("match", {})}}
    if choice in built_in():
        return parse_yaml((_FOLDER / f"{choice}.yml").read_bytes())
    return read_yaml(choice)


def resolve_profile(choice: str) -> str:
    """Check the user's choice, and make a file's path absolute."""
    if choice.lower() in ("auto", *built_in()):
        return choice.lower()
    path = Path(choice).expanduser().absolute()
    if path.is_file():
        load_profile(str(path))
        return str(path)
    if path.suffix or "/" in choice:
        raise PreflightError(f"there is no file {path} on the controller.")
    raise PreflightError(f"'{choice}' is not a profile. {nearest(choice, ['auto', *built_in()])}")


@cache
def load_profile(choice: str) -> Profile:
    data = _read(choice)
    try:
        return _profile(choice, data)
    except PreflightError as error:
        raise PreflightError(f"profile {choice}: {error}") from None


@cache
def gpu_limits(model: str) -> dict[str, float]:
    table = parse_yaml((_FOLDER / "tables" / "gpus.yml").read_bytes())
    found: dict[str, str] = next((row for name, row in table.items() if name.lower() in model.lower()), {})
    return {test: float(value) for test, value in found.items()}


def _profile(name: str, data: Any) -> Profile:
    if not isinstance(data, dict) or not {"settings", "extends"} & data.keys():
        raise PreflightError("expected a YAML mapping with the variables under 'settings:'.")
    data = {values.choice(_KEYS)(key): value for key, value in data.items()}
    base = load_profile(values.choice(built_in())(data["extends"])) if "extends" in data else Profile(name)
    own = {key: _setting(key, entry) for key, entry in values.mapping(data.get("settings") or {}).items()}
    return Profile(
        name=name,
        transport=values.text(data["transport"]) if "transport" in data else base.transport,
        force_transport=values.flag(data.get("force_transport", base.force_transport)),
        plugin=_setting("plugin", data["plugin"]) if "plugin" in data else base.plugin,
        alltoall=_alltoall(data["alltoall"]) if "alltoall" in data else base.alltoall,
        match=values.mapping(data.get("match", {})),
        settings={**base.settings, **own},
        variants={**base.variants, **_variants(data.get("variants") or {})},
    )


def _variants(entries: Any) -> dict[str, Candidate]:
    read = values.mapping_of({"env": values.environment, "reason": values.text, "when": values.text})
    variants = {}
    for name, entry in values.mapping(entries).items():
        try:
            candidate = Candidate(**read(entry))
            jinja2.Environment().parse(f"{{{{ {candidate.when} }}}}")
            variants[variant_name(name)] = candidate
        except (PreflightError, jinja2.TemplateSyntaxError) as error:
            raise PreflightError(f"variant {name}: {error}") from None
    return variants


def _alltoall(entry: Any) -> Mapping[str, Any]:
    try:
        limit: Mapping[str, Any] = values.mapping_of({"hosts": values.whole(2), "reason": values.text})(entry)
    except PreflightError as error:
        raise PreflightError(f"alltoall: {error}") from None
    return limit


def _setting(name: str, entry: Any) -> Setting:
    try:
        read = values.mapping_of(
            {
                "value": lambda value: values.variable(name, value),
                "reason": values.text,
                "when": values.text,
                "prepend": values.flag,
            }
        )
        given = read(entry if isinstance(entry, dict) else {"value": entry})
        if "value" not in given:
            raise PreflightError("it has no 'value'.")
        setting = Setting(**{**given, "value": _YAML_BOOLEANS.get(given["value"].lower(), given["value"])})
        if "{" in setting.value or "when" in given:  # compiling is slow, and most are plain
            jinja2.Environment().from_string(f"{setting.value}{{{{ {setting.when} }}}}")
    except (PreflightError, jinja2.TemplateSyntaxError) as error:
        raise PreflightError(f"setting {name}: {error}") from None
    return setting
