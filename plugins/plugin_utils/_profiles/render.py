"""Render a profile for one host's own devices."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from ...module_utils._core import values
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.facts import Facts
from ...module_utils._core.gpu_vendors.known import gpu_vendor_of
from ...module_utils._core.lossless import traffic_classes
from ...module_utils._core.nccl_log import BUILT_IN_NETWORKS, RAIL_CHANNELS
from ...module_utils._core.rails import is_active, port_of, ports_of, routable_gid
from ...module_utils._core.records import Json, Rail, RenderedProfile
from ...module_utils._core.secrecy import secret_values, without_secrets
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import listing
from .catalogue import Profile, Setting, built_in, gpu_limits, load_profile

_JINJA = SandboxedEnvironment(undefined=jinja2.StrictUndefined, autoescape=False)
_template = cache(_JINJA.from_string)
_condition = cache(partial(_JINJA.compile_expression, undefined_to_none=False))
# By setting and the variables that it uses, as most hosts agree.
_values: dict[tuple[str, Setting, bytes], str | None] = {}
# NCCL reads its config file too late for other libraries' variables, and for the loader's.
_CONF_PREFIXES = ("NCCL_", "RCCL_")
# Holds NCCL to one NIC, with no way round it over NVLink, shared memory or a sibling GPU.
_RAIL_TRIAL = {
    "NCCL_P2P_DISABLE": "1",
    "NCCL_SHM_DISABLE": "1",
    "NCCL_PXN_DISABLE": "1",
    "NCCL_MNNVL_ENABLE": "0",
    "NCCL_IB_MERGE_NICS": "0",
    "NCCL_IB_TIMEOUT": "18",
    # One send fills a fast NIC only with many channels and large chunks. It gets no more than the communicator has.
    "NCCL_NCHANNELS_PER_NET_PEER": str(RAIL_CHANNELS),
    "NCCL_MIN_NCHANNELS": str(RAIL_CHANNELS),
    "NCCL_P2P_NET_CHUNKSIZE": "524288",
}
_RAIL_TRIAL_BY_LIBRARY = {"nccl": {**_RAIL_TRIAL, "NCCL_NVLS_ENABLE": "0"}, "rccl": _RAIL_TRIAL}


def render(
    choice: str,
    facts: Facts,
    rails: Sequence[Rail],
    overrides: Mapping[str, str | None],
    *,
    torch_rocm: str | None = None,
) -> RenderedProfile:
    """`choice` is `auto`, a built-in name or an absolute path. `torch_rocm` is that of a venv built since."""
    rails = [rail for rail in rails if rail.present]
    profile = _fitting(facts, rails) if choice == "auto" else load_profile(choice)
    _check_transport(profile, facts, rails)
    context = _context(profile, facts, rails, torch_rocm)
    env = _applicable(profile, context)
    reasons = {name: profile.settings[name].reason for name in env}
    reasons.update(dict.fromkeys(overrides, "Set by preflight_env."))
    final = {name: value for name, value in sorted({**env, **overrides}.items()) if value is not None}
    plugin = _plugin(profile, context, {**env, **overrides}) if facts["gpus"] else None
    forced = profile.transport if profile.force_transport and not plugin else None
    return RenderedProfile(
        name=profile.name,
        transport=profile.transport,
        env=final,
        rail_env={rail.label: _rail_overlay(profile, facts, rail, forced) for rail in rails},
        unset=tuple(sorted(name for name, value in overrides.items() if value is None)),
        prepend=tuple(name for name in env if profile.settings[name].prepend and name not in overrides),
        library=gpu_vendor_of(facts["gpus"]).library,
        plugin=plugin,
        alltoall=dict(profile.alltoall) if facts["gpus"] else {},
        gpu_limits=_gpu_limits(facts),
        reasons={name: reasons[name] for name in final},
        variants=_candidates(profile, context, final, overrides),
    )


def _check_transport(profile: Profile, facts: Facts, rails: Sequence[Rail]) -> None:
    if profile.transport not in (None, "Socket") and not any(rail.device for rail in rails):
        found = listing(port["device"] for port in facts["rdma"]) or "none"
        raise PreflightError(
            f"profile '{profile.name}' is for RDMA, but no rail is an RDMA device (devices here: {found})."
        )


def _applicable(profile: Profile, context: Mapping[str, Any]) -> dict[str, str]:
    rendered = {name: _value(profile, name, setting, context) for name, setting in profile.settings.items()}
    return {name: value for name, value in rendered.items() if value is not None}


def _candidates(
    profile: Profile, context: Mapping[str, Any], env: Mapping[str, str], overrides: Mapping[str, str | None]
) -> dict[str, Json]:
    """Those that fit this host and change something, but nothing that the user has chosen."""
    offered: dict[str, Json] = {}
    for name, candidate in profile.variants.items():
        fits = _value(profile, name, Setting("yes", when=candidate.when), context)
        changes_something = not candidate.env.items() <= env.items()
        if fits and changes_something and overrides.keys().isdisjoint(candidate.env):
            offered[name] = {"env": dict(candidate.env), "reason": candidate.reason}
    return offered


@cache
def _variables_of(setting: Setting) -> list[str]:
    trees = _JINJA.parse(setting.value), _JINJA.parse(f"{{{{ {setting.when} }}}}")
    return sorted({name for tree in trees for name in jinja2.meta.find_undeclared_variables(tree)})


def _value(profile: Profile, name: str, setting: Setting, context: Mapping[str, Any]) -> str | None:
    """None where it does not apply to this host."""
    try:
        used = list(map(context.get, _variables_of(setting)))
        key = (name, setting, hashlib.sha256(repr(used).encode()).digest() if used else b"")
        if key not in _values:
            applies = _condition(setting.when)(context)
            _values[key] = values.variable(name, _template(setting.value).render(context)) if applies else None
        return _values[key]
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise PreflightError(f"profile '{profile.name}', setting {name}: {error}.") from None


def _plugin(profile: Profile, context: Mapping[str, Any], env: Mapping[str, str | None]) -> str | None:
    """The network plugin that must be seen in NCCL's log. In `env`, None is a variable that the user removed."""
    named = env.get("NCCL_NET_PLUGIN", "")
    if named is None or named.lower() == "none" or env.get("NCCL_NET") in BUILT_IN_NETWORKS:
        return None
    wanted = _value(profile, "plugin", profile.plugin, context) if profile.plugin else None
    return wanted or named or None


def _gpu_limits(facts: Facts) -> dict[str, float]:
    """A part of a GPU does not reach what its model does."""
    is_split = any("partition" in gpu for gpu in facts["gpu_health"] or ())
    return gpu_limits(facts["gpus"][0]["model"] or "") if facts["gpus"] and not is_split else {}


def _fitting(facts: Facts, rails: Sequence[Rail]) -> Profile:
    port = next(filter(None, (port_of(facts, rail) for rail in rails)), None)
    if port is None:
        return load_profile("tcp")
    fitting = [profile for profile in map(load_profile, built_in()) if profile.matches(port)]
    return max(fitting, key=lambda profile: len(profile.match), default=load_profile("rdma"))


def _context(profile: Profile, facts: Facts, rails: Sequence[Rail], torch_rocm: str | None) -> dict[str, Any]:
    ports = ports_of(facts, rails)
    # The RCCL that runs is the one that came with torch. The host's own ROCm is only the next best guess.
    rocm = torch_rocm or facts["versions"].get("torch_rocm") or facts["versions"]["rocm"]
    gids = {routable_gid(port) for port in ports if port["link_layer"] == "Ethernet" and is_active(port)}
    return {
        "facts": facts,
        "gpu_vendor": facts["gpus"][0]["vendor"] if facts["gpus"] else None,
        "hcas": [f"{port['device']}:{port['port']}" for port in ports],
        "rail_interfaces": list(dict.fromkeys(rail.netdev for rail in rails if rail.netdev)),
        "management_interface": facts["management"]["interface"] if facts["management"] else "lo",
        "gid_index": gids.pop() if len(gids) == 1 else None,  # NCCL takes one index for all NICs
        "transport": profile.transport,
        "rocm": [int(part) for part in re.findall(r"[0-9]+", rocm or "")[:3]],
        "libraries": facts["libraries"],
        "traffic_classes": traffic_classes(facts, ports) or {},
    }


def _rail_overlay(profile: Profile, facts: Facts, rail: Rail, network: str | None) -> dict[str, str]:
    if not facts["gpus"]:
        return {"GLOO_SOCKET_IFNAME": rail.netdev} if rail.netdev else {}
    trial = _RAIL_TRIAL_BY_LIBRARY[gpu_vendor_of(facts["gpus"]).library]
    if rail.device and profile.transport != "Socket":
        forced = {"NCCL_NET": network} if network else {}
        return {**trial, **forced, "NCCL_IB_HCA": "=" + ",".join(f"{name}:{rail.port}" for name in rail.devices)}
    return {**trial, "NCCL_NET": "Socket", "NCCL_SOCKET_IFNAME": f"={rail.netdev}"} if rail.netdev else {}


def env_files(rendered: RenderedProfile, settings: Settings) -> Json:
    """The arguments for writing them on the host."""
    return {
        "contents": file_contents(rendered),
        "unasked": None if settings.env_dir else _without_secret_variables(rendered),
        "secrets": sorted(secret_values(rendered.env)),
        "dest": settings.env_dir,
        "work_dir": settings.work_dir,
    }


def _without_secret_variables(rendered: RenderedProfile) -> dict[str, str] | None:
    """The files for a folder that the user has not named. None where no variable holds a secret."""
    masked = without_secrets(dict(rendered.env), secret_values(rendered.env))
    env = {name: value for name, value in rendered.env.items() if masked[name] == value}
    left_out = sorted(rendered.env.keys() - env.keys())
    if not left_out:
        return None
    note = f"# Left out as secret: {', '.join(left_out)}. Set preflight_env_dir to have them written too.\n"
    return {ending: text + note for ending, text in file_contents(replace(rendered, env=env)).items()}


def file_contents(rendered: RenderedProfile) -> dict[str, str]:
    """By file ending: a script to `source`, and NCCL's config file, which knows no quoting."""
    header = f"# Rendered by gpufleet.preflight from profile {' '.join(rendered.name.split())}. Edits will be lost.\n"
    library = rendered.library
    use = f"# Name this file in NCCL_CONF_FILE (from 2.23), or copy it to ~/.{library}.conf or /etc/{library}.conf.\n"
    script, conf = [header], [header, use]
    too_late = [name for name in rendered.env if not name.startswith(_CONF_PREFIXES)]
    if too_late:
        conf.append(f"# This file cannot set {', '.join(too_late)}. Export them as the .env file beside it does.\n")
    for name, value in rendered.env.items():
        comment = "".join(f"# {line}\n" for line in rendered.reasons[name].splitlines())
        rest = f'"${{{name}:+:${name}}}"' if name in rendered.prepend else ""
        script.append(f"{comment}export {name}={shlex.quote(value)}{rest}\n")
        if name.startswith(_CONF_PREFIXES):
            conf.append(f"{comment}{name}={value}\n")
    script += [f"unset {name}\n" for name in rendered.unset]
    return {"env": "".join(script), "conf": "".join(conf)}
