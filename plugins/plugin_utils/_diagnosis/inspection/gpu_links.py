"""The links of GPUs: PCIe, NVLink, xGMI, and the NVSwitch fabric."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Callable, NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Gpu
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted, listing
from ..votes import due, most_common
from .subject import Inspected, Peers, each_host

# A state and a status. The status is that of a call, so any but success is a failure.
_NOT_JOINED = re.compile(r"(Not Started|In Progress).*|.*/(?!(NVML_)?SUCCESS$).*", re.IGNORECASE)
_JOINED = re.compile(r"Completed?(/.*)?", re.IGNORECASE)


class _Reading(NamedTuple):
    host: Inspected
    gpu: Gpu
    value: int
    due: int  # what its peers show that it should be
    best: int  # in its place, on any host


def _against_peers(hosts: Peers, value: Callable[[Inspected, Gpu], int | None]) -> Iterator[_Reading]:
    """A GPU's place is its position on the bus, among hosts with as many."""
    by_place, by_model = defaultdict(list), defaultdict(list)
    for host in hosts:
        for position, gpu in enumerate(host.facts["gpus"]):
            if (known := value(host, gpu)) is not None:
                by_place[len(host.facts["gpus"]), position, gpu["device_id"]].append((host, gpu, known))
                by_model[gpu["device_id"]].append(known)
    usual = {model: most_common(values) for model, values in by_model.items()}
    for (*__, model), across in by_place.items():
        values = [known for *__, known in across]
        wanted, best = due(values, usual[model], alone=len(across) == 1), max(values)
        for host, gpu, known in across:
            yield _Reading(host, gpu, known, wanted, best)


def pcie(hosts: Peers) -> Iterator[Finding]:
    # Its own link counts by itself too. Below a narrow uplink, as on a p5, it still carries the NICs' traffic.
    own_links = _against_peers(hosts, lambda __, gpu: gpu.get("pcie_own_width"))
    narrowed = {(each.host.name, each.gpu["pci"]): each for each in own_links if each.value < each.due}
    for path in _against_peers(hosts, lambda __, gpu: gpu["pcie_width"]):
        host, gpu, width, wanted, best = narrowed.get((path.host.name, path.gpu["pci"]), path)
        seen, most = f"The PCIe link of GPU {gpu['pci']} is x{width}", gpu["pcie_max_width"] or best
        is_a_narrow_card = len(hosts) == 1 and width == most
        if width < wanted and not is_a_narrow_card:
            yield finding("gpu.pcie", host.name, f"{seen}; its peers' is x{wanted}.", gpu["pci"])
        elif width < best or (gpu.get("pcie_own_width") or width) < most:  # a narrower link above all is by design
            yield finding("gpu.pcie_limit", host.name, f"{seen}, of x{max(most, best)}.", gpu["pci"])


def _links_of(host: Inspected, gpu: Gpu) -> int | None:
    for each in host.gpu_health:
        if each["pci"] == gpu["pci"]:
            return each.get("links")
    return None


def _has_switches(host: Inspected) -> bool:
    return bool(host.facts["system"].get("nvswitches")) or any("fabric" in gpu for gpu in host.gpu_health)


def links(hosts: Peers) -> Iterator[Finding]:
    """Against the peers, because the full number depends on the model and the board."""
    readings = list(_against_peers(hosts, _links_of))
    most = max((each.value for each in readings), default=0)
    for host, gpu, up, wanted, best in readings:
        if 0 < up == most and up >= wanted:  # as on nearly every GPU
            continue
        if _has_a_reason_for_fewer_links(host, most):
            continue
        seen = f"GPU {gpu['pci']} has {counted(up, host.gpu_maker.link)} up"
        if up < wanted and not _may_be_unbridged(host, best):
            yield finding("gpu.links", host.name, f"{seen}; its peers have {wanted}.", gpu["pci"])
        elif up == 0 and _has_switches(host) and len(host.facts["gpus"]) > 1:
            yield finding("gpu.links", host.name, f"{seen}, on a board with NVSwitches.", gpu["pci"])
        elif up < best or 0 < up < most:
            yield finding("gpu.few_links", host.name, f"{seen}; others of its group have {most}.", gpu["pci"])


def _has_a_reason_for_fewer_links(host: Inspected, most: int) -> bool:
    if host.gpu_maker.links_are_a_mesh:
        # A GPU that is gone takes a link from each of the others, and is named by its own check.
        return len(host.gpu_health) <= most
    return _is_split(host)  # MIG takes a GPU's links down


def _may_be_unbridged(host: Inspected, best: int) -> bool:
    """A card may have no bridge by design, if the card in its place has no link up on any host."""
    return best == 0 and not host.gpu_maker.links_are_a_mesh and not _has_switches(host)


def _is_split(host: Inspected) -> bool:
    return any("partition" in gpu for gpu in host.gpu_health)


@each_host
def fabric(host: Inspected) -> Iterator[Finding]:
    """By the GPUs' own word: from B200 on, the host's kernel does not see the switches."""
    states = {gpu["fabric"] for gpu in host.gpu_health if "fabric" in gpu}
    system = host.facts["system"]
    if any(map(_NOT_JOINED.fullmatch, states)):
        yield finding("gpu.fabric", host.name, f"The NVSwitch fabric is {listing(states)}.", "fabric manager")
    elif system.get("nvswitches") and system.get("fabric_manager") is False:
        yield finding("gpu.fabric", host.name, "It has NVSwitches, but no fabric manager runs.", "fabric manager")
    elif not all(map(_JOINED.fullmatch, states)):
        message = f"The NVSwitch fabric is {listing(states)}, which is a state that we do not know."
        yield finding("gpu.fabric_warning", host.name, message, "fabric manager")
    for gpu in host.gpu_health:
        said = gpu.get("fabric_faults") or gpu.get("fabric_warnings")
        if said:
            check = "gpu.fabric" if gpu.get("fabric_faults") else "gpu.fabric_warning"
            yield finding(check, host.name, f"GPU {gpu['pci']} says of its fabric: {', '.join(said)}.", gpu["pci"])
    cliques = {gpu["fabric_clique"] for gpu in host.gpu_health if "fabric_clique" in gpu}
    if len(cliques) > 1:
        message = f"Its GPUs are in the NVLink cliques {listing(cliques)}, which do not reach each other."
        yield finding("gpu.fabric_warning", host.name, message, "fabric manager")


def _peers_reached(host: Inspected) -> dict[str, int]:
    """By GPU. Empty where links that are down, MIG or a hidden GPU would explain a low count."""
    if _is_split(host) or len(host.gpu_health) != len(host.facts["gpus"]):
        return {}
    linked = [gpu for gpu in host.gpu_health if gpu.get("links") != 0]
    return {gpu["pci"]: gpu["peers_reached"] for gpu in linked if "peers_reached" in gpu}


def _board(host: Inspected) -> tuple[str | None, tuple[int | None, ...]]:
    return host.facts["system"].get("product"), tuple(gpu.get("links") for gpu in host.gpu_health)


def peer_access(hosts: Peers) -> Iterator[Finding]:
    """Links that are up do not show that a GPU can use another's memory. Without that, NCCL goes through the CPU."""
    reached = [(host, counts) for host in hosts if (counts := _peers_reached(host))]
    best: dict[object, int] = defaultdict(int)
    for host, counts in reached:
        best[_board(host)] = max(best[_board(host)], min(counts.values()))
    for host, counts in reached:
        fewest, most = min(counts.values()), max(counts.values())
        worst = [pci for pci, count in counts.items() if count == fewest]
        which = "Each GPU" if len(worst) == len(host.gpu_health) else f"GPU {listing(worst)}"
        seen = f"{which} can reach {counted(fewest, 'other GPU')} over NVLink"
        component = worst[0] if len(worst) == 1 else "NVLink"
        links_up = {gpu.get("links") for gpu in host.gpu_health}
        if fewest < best[_board(host)]:
            message = f"{seen}; on a peer with the same links up, each reaches {best[_board(host)]}."
            yield finding("gpu.peer_access", host.name, message, component)
        elif fewest < most and len(links_up) == 1 and _has_switches(host):
            yield finding("gpu.peer_access", host.name, f"{seen}; others on its NVSwitches reach {most}.", component)
        elif fewest == 0 and all(links_up):
            yield finding("gpu.no_peer_access", host.name, f"{seen}, although the links are up.", component)


INSPECTIONS = (pcie, links, peer_access, fabric)
