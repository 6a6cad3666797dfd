"""Which NICs lie beside which GPUs, by the PCIe bridges that they share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from .facts import Facts
from .records import Rail

_ENOUGH_GPUS_TO_MISS_ONE = 4  # from this many, one GPU with no NIC beside it has lost that NIC


def _bridges_above_nics(facts: Facts) -> dict[str | None, set[str]]:
    above = {port["pci"]: set(port["pci_path"]) for port in facts["rdma"]}
    above.update({item["pci"]: set(item["pci_path"]) for item in facts["interfaces"]})
    return above


def beside_gpus(facts: Facts, nics: Sequence[Rail]) -> list[Rail] | None:
    """The NICs that are the nearest of some GPU. None unless the GPUs have such NICs, as in a host built for them."""
    above = _bridges_above_nics(facts)
    nearest: set[Rail] = set()
    gpus_without = 0
    for gpu in facts["gpus"]:
        bridges = {step for step in gpu["pci_path"] if not step.startswith("pci")}  # without the root complex
        shared = {nic: len(bridges & above.get(nic.pci, set())) for nic in nics}
        most = max(shared.values(), default=0)
        if most:
            nearest.update(nic for nic in nics if shared[nic] == most)
        else:
            gpus_without += 1
    may_miss = 1 if len(facts["gpus"]) >= _ENOUGH_GPUS_TO_MISS_ONE else 0
    return [nic for nic in nics if nic in nearest] if nearest and gpus_without <= may_miss else None


def with_nearest_gpus(facts: Facts, rails: Sequence[Rail]) -> list[Rail]:
    """Give each rail its nearest GPU. Where several are equally near, rails and GPUs are matched in PCI order."""
    if not facts["gpus"]:
        return list(rails)
    above = _bridges_above_nics(facts)
    rivals = defaultdict(list)  # by the GPUs that are nearest to them, the rails' positions
    for position, rail in enumerate(rails):
        bridges = above.get(rail.pci, set())
        shared = {gpu["pci"]: len(bridges.intersection(gpu["pci_path"])) for gpu in facts["gpus"]}
        most = max(shared.values())
        rivals[tuple(sorted(gpu for gpu in shared if shared[gpu] == most))].append(position)
    chosen: dict[int, str] = {}
    for gpus in sorted(rivals, key=len):  # the rails with the least choice come first
        taken = Counter(chosen.values())
        free = [gpu for gpu in gpus if not taken[gpu]]
        candidates = free if len(free) >= len(rivals[gpus]) else gpus
        for turn, position in enumerate(rivals[gpus]):
            chosen[position] = candidates[turn * len(candidates) // len(rivals[gpus])]
    return [replace(rail, gpu=chosen[position]) for position, rail in enumerate(rails)]
