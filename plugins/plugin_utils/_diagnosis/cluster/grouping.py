"""Sort hosts into node groups."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....module_utils._core.facts import Facts
from ....module_utils._core.rails import port_of
from ....module_utils._core.records import Rail
from ..votes import most_common


class _Hardware(NamedTuple):
    gpu: str  # empty where there is none
    fabric: str


def group_by_hardware(facts: Mapping[str, Facts], rails: Mapping[str, Sequence[Rail]]) -> dict[str, str]:
    """Each host's group name."""
    kinds = defaultdict(list)
    for host in facts:
        kinds[_hardware(facts[host], rails[host])].append(host)
    rail_count = {kind: most_common(len(rails[host]) for host in hosts) for kind, hosts in kinds.items()}

    def lacks_parts_of(kind: _Hardware, other: _Hardware) -> bool:
        # With its compute NICs gone, a host's front-end port looks like a fabric of its own.
        fabric_fits = kind.fabric in ("", other.fabric) or (other.fabric and 2 * rail_count[kind] <= rail_count[other])
        return bool(kind.gpu in ("", other.gpu) and fabric_fits and len(kinds[kind]) <= len(kinds[other]))

    names: dict[_Hardware, str] = {}
    for kind in sorted(kinds, key=lambda k: (len(kinds[k]), sum(map(bool, k)), rail_count[k], k), reverse=True):
        joined = next((names[other] for other in names if lacks_parts_of(kind, other)), None)
        name = _name(kind, [facts[host] for host in kinds[kind]])
        names[kind] = joined or (f"{name}-{len(names) + 1}" if name in names.values() else name)
    return {host: names[kind] for kind, hosts in kinds.items() for host in hosts}


def _hardware(facts: Facts, rails: Sequence[Rail]) -> _Hardware:
    # By PCI id, because the model's name comes from a driver that may be what is broken.
    gpus = [f"{gpu['vendor']}-{gpu['device_id']}" for gpu in facts["gpus"]]
    ports = filter(None, (port_of(facts, rail) for rail in rails))
    fabrics = [f"{port['vendor'] or 'rdma'}-{port['link_layer']}" for port in ports]
    return _Hardware(most_common(gpus or [""]), most_common(fabrics or [""]))


def _name(kind: _Hardware, facts: Sequence[Facts]) -> str:
    models = [gpu["model"] for host in facts for gpu in host["gpus"] if gpu["model"]]
    gpu = most_common(models) if models else kind.gpu or "cpu"
    return "-".join(f"{gpu} {kind.fabric}".lower().split())
