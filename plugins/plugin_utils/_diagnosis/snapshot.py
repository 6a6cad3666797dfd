"""As much of a run as a later one is compared with."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._core.rails import port_of
from ...module_utils._core.records import HostRecord, Json, Rail
from ...module_utils._core.secrecy import without_secrets
from ...module_utils._core.suite import COLLECTIVES
from .bests import Part, best_speeds, nominal_bytes
from .outcomes import least_timed_bytes
from .versions import all_versions
from .votes import most_common

Case = tuple[str, str, int, int, int]  # a collective's group, test, bytes, hosts and ranks
_SETTINGS = ("python", "launcher", "ranks_per_host")


@dataclass(frozen=True)
class Snapshot:
    run: Json
    group_of: Mapping[str, str]
    hardware: dict[str, str]  # by group; figures are compared only where this is the same
    traits: dict[str, dict[str, str]]  # by host: its versions, environment and settings
    parts: dict[Part, float]
    collectives: dict[Case, float]


def take_snapshot(
    run: Json,
    hosts: Mapping[str, HostRecord],
    group_of: Mapping[str, str],
    rails: Mapping[str, Sequence[Rail]],
    measurements: Sequence[Json],
) -> Snapshot:
    known = {name: host for name, host in hosts.items() if host.facts and host.profile}
    hardware, with_gpus = defaultdict(list), {group_of[name] for name, host in known.items() if host.facts["gpus"]}
    for name, host in known.items():
        hardware[group_of[name]].append(_hardware(host, rails.get(name, ())))
    parts = best_speeds(measurements)
    return Snapshot(
        run=run,
        group_of=group_of,
        hardware={group: most_common(kinds) for group, kinds in hardware.items()},
        traits={name: _traits(run, host, rails.get(name, ())) for name, host in known.items()},
        parts={part: speed for part, speed in parts.items() if speed and part.name != "cpu"},  # that is only its load
        collectives=_collectives(measurements, with_gpus),
    )


def _hardware(host: HostRecord, rails: Sequence[Rail]) -> str:
    gpus = {(gpu["vendor"], gpu["device_id"]) for gpu in host.facts["gpus"]}
    ports = filter(None, (port_of(host.facts, rail) for rail in rails))
    nics = {(port["vendor_id"], port["device_id"], port["link_layer"]) for port in ports}
    return repr((sorted(map(repr, gpus)), sorted(map(repr, nics)), (host.profile or {})["transport"]))


def _traits(run: Json, host: HostRecord, rails: Sequence[Rail]) -> dict[str, str]:
    chosen = {
        **{name: host.settings.get(name) for name in _SETTINGS},
        "communicator": run["settings"].get("communicator"),
    }
    shown = without_secrets({"env": (host.profile or {})["env"], **chosen})
    env = shown.pop("env")
    settings = {f"preflight_{name}": str(value) for name, value in shown.items() if value}
    return {**all_versions(host.facts, rails, host.torch), **env, **settings}


def _collectives(measurements: Sequence[Json], with_gpus: set[str]) -> dict[Case, float]:
    """Gloo's collectives other than all-reduce vary too much from run to run."""
    speeds = defaultdict(list)
    for item in measurements:
        gpus = item["group"] in with_gpus
        steady = item["test"] in COLLECTIVES if gpus else item["test"] == "allreduce" and len(item["hosts"]) > 1
        if steady and item["busbw_gb_per_s"] and nominal_bytes(item) > least_timed_bytes(gpus=gpus):
            case = (item["group"], item["test"], nominal_bytes(item), len(item["hosts"]), item["ranks"])
            speeds[case].append(item["busbw_gb_per_s"])
    return {case: statistics.median_high(seen) for case, seen in speeds.items()}
