"""Match one host's NICs with the same rails on the other hosts of its group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._core.facts import Facts
from ...module_utils._core.rails import every_nic, model_of
from ...module_utils._core.records import Rail
from ...module_utils._core.text import natural
from .votes import most_common


def line_up(facts: Mapping[str, Facts], rails: Mapping[str, Sequence[Rail]], named: set[str]) -> dict[str, list[Rail]]:
    """Give every host of a group the same rails under the same labels; what a host lacks is marked absent."""
    slots = max(_usual_slots(list(rails.values())), _shared_slots(list(rails.values())), key=len)
    count = len(slots)
    rdma = 2 * sum(any(nic.device for nic in own) for own in rails.values()) >= len(rails)
    result = {}
    for host, own in rails.items():
        usual = [(nic.name, nic.pci or "") for nic in own if nic.device or not rdma] == slots
        fits = len(own) == count and (usual or host in named)
        matched = own if fits else _match(facts[host], own, slots, rdma=rdma)
        result[host] = [
            nic if nic.label == label else replace(nic, label=label) for nic, (label, __) in zip(matched, slots)
        ]
    return result


def _usual_slots(hosts: Sequence[Sequence[Rail]]) -> list[tuple[str, str]]:
    """The name and PCI address of each rail, by position on the hosts that have the usual number."""
    count = most_common(map(len, hosts))
    complete = [own for own in hosts if len(own) == count]
    slots: list[tuple[str, str]] = []
    for index in range(count):
        label = most_common(own[index].name for own in complete)
        label = f"{label}#{index}" if label in dict(slots) else label
        slots.append((label, most_common(own[index].pci or "" for own in complete)))
    return slots


def _shared_slots(hosts: Sequence[Sequence[Rail]]) -> list[tuple[str, str]]:
    """Those that half of the hosts have. Where most hosts lack a different rail each, this finds them all."""
    names = defaultdict(list)
    for own in hosts:
        for nic in own:
            names[nic.pci or nic.name].append((len(own), nic.name, nic.pci or ""))
    shared = {place: seen for place, seen in names.items() if 2 * len(seen) >= len(hosts)}
    slots = [max(shared[place])[1:] for place in sorted(shared, key=natural)]
    # Two kinds of host, with their NICs in different places, are not one kind that lacks half of them.
    fits = all(2 * len(own) > len(slots) for own in sorted(hosts, key=len)[len(hosts) // 2 :])
    return slots if fits and len(dict(slots)) == len(slots) else []


def _match(facts: Facts, own: Sequence[Rail], slots: Sequence[tuple[str, str]], *, rdma: bool) -> list[Rail]:
    # A NIC whose RDMA driver is gone still has its interface, which is no stand-in for it.
    nics, own = ([nic for nic in listed if nic.device or not rdma] for listed in (every_nic(facts), own))
    # By address first, because the kernel numbers the remaining NICs anew when one is gone.
    same: list[Rail | None] = []
    for label, pci in slots:
        there = [nic for nic in nics if pci and nic.pci == pci and nic not in same]
        same.append(max(there, key=lambda nic: nic.name == label, default=None))
    for index, (label, __) in enumerate(slots):
        same[index] = same[index] or next((nic for nic in nics if nic.name == label and nic not in same), None)
    if all(same) and {nic.name for nic in own} & {nic.name for nic in same if nic}:
        return [nic for nic in same if nic]
    # A host with other names and addresses: go by position, counting ports that are down or slower too.
    models = {model_of(facts, nic) for nic in own if nic.device}
    for candidates in (own, [nic for nic in nics if model_of(facts, nic) in models]):
        # With most rails in their usual places, a spare port must not be taken for the one that is gone.
        if len(candidates) == len(slots) and (candidates is own or 2 * sum(map(bool, same)) <= len(slots)):
            return list(candidates)
    spare = iter(nic for nic in own if nic not in same)
    return [
        nic or next(spare, Rail(label, label, False, False, pci=pci or None)) for nic, (label, pci) in zip(same, slots)
    ]
