"""As much of a run as a later one is compared with."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....module_utils._core.facts import Facts
from ....module_utils._core.payloads import spec_for, spec_of
from ....module_utils._core.rails import port_of
from ....module_utils._core.records import HostRecord, Measurement, Rail, RenderedProfile
from ....module_utils._core.report import Run
from ....module_utils._core.secrecy import without_secrets
from ....module_utils._core.spec import Spec
from ..search.outcomes import least_timed_bytes
from ..versions import all_versions
from ..votes import most_common
from .bests import Part, best_speeds

_SETTINGS = ("python", "launcher", "ranks_per_host")


class Shape(NamedTuple):
    """What two trials of a collective must share to be compared."""

    group: str
    test: str
    size_bytes: int
    hosts: int
    ranks: int
    variant: str
    marks: tuple[str | None, ...] = ()  # of a payload

    @property
    def spec(self) -> Spec:
        return spec_for(self.test, *self.marks)


@dataclass(frozen=True)
class Snapshot:
    run: Run
    group_of: Mapping[str, str]
    hardware: dict[str, str]  # by group; figures are compared only where this is the same
    traits: dict[str, dict[str, str]]  # by host: its versions, environment and settings
    parts: dict[Part, float]
    collectives: dict[Shape, float]


def take_snapshot(
    run: Run,
    hosts: Mapping[str, HostRecord],
    group_of: Mapping[str, str],
    rails: Mapping[str, Sequence[Rail]],
    measurements: Sequence[Measurement],
) -> Snapshot:
    hardware, traits, with_gpus = defaultdict(list), {}, set()
    for name, host in hosts.items():
        if host.facts and host.profile:
            own = rails.get(name, ())
            hardware[group_of[name]].append(_hardware(host.facts, host.profile, own))
            traits[name] = {**all_versions(host.facts, own, host.torch), **_choices(run, host, host.profile)}
            if host.facts["gpus"]:
                with_gpus.add(group_of[name])
    return Snapshot(
        run=run,
        group_of=group_of,
        hardware={group: most_common(kinds) for group, kinds in hardware.items()},
        traits=traits,
        parts={part: speed for part, speed in best_speeds(measurements).items() if speed and _is_judged(part)},
        collectives=_collectives(measurements, with_gpus),
    )


def _is_judged(part: Part) -> bool:
    return not part.is_cpu and part.spec.judges(part.way or None)


def _hardware(facts: Facts, profile: RenderedProfile, rails: Sequence[Rail]) -> str:
    gpus = {(gpu["vendor"], gpu["device_id"]) for gpu in facts["gpus"]}
    ports = filter(None, (port_of(facts, rail) for rail in rails))
    nics = {(port["vendor_id"], port["device_id"], port["link_layer"]) for port in ports}
    return repr((sorted(map(repr, gpus)), sorted(map(repr, nics)), profile.transport))


def _choices(run: Run, host: HostRecord, profile: RenderedProfile) -> dict[str, str]:
    """The environment, and the settings that bear on speed."""
    chosen = {name: host.settings.get(name) for name in _SETTINGS}
    chosen["communicator"] = run.settings.get("communicator")
    shown = without_secrets({"env": profile.env, **chosen})
    env = shown.pop("env")
    return {**env, **{f"preflight_{name}": str(value) for name, value in shown.items() if value}}


def _collectives(measurements: Sequence[Measurement], with_gpus: set[str]) -> dict[Shape, float]:
    speeds = defaultdict(list)
    for item in measurements:
        spec = spec_of(item)
        if spec.is_collective and _is_steady(item, spec, gpus=item.group in with_gpus):
            shape = Shape(
                item.group, item.test, item.nominal_bytes, len(item.hosts), item.ranks, item.variant or "", item.marks
            )
            if speed := spec.figure.speed(item):
                speeds[shape].append(speed)
    return {shape: statistics.median_high(seen) for shape, seen in speeds.items()}


def _is_steady(item: Measurement, spec: Spec, *, gpus: bool) -> bool:
    """From run to run."""
    if item.environment is not None or not spec.judges(item.variant):
        return False
    if spec.rails and item.nominal_bytes <= least_timed_bytes(gpus=gpus):
        return False
    return gpus or bool(spec.launch) or (spec.steady_on_cpus and len(item.hosts) > 1)
