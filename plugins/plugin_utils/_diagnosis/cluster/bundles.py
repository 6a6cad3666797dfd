"""Where a GPU uses all the NICs beside it together, and NCCL cannot be held to one, they are one rail."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....module_utils._core.facts import Facts
from ....module_utils._core.rails import ports_of
from ....module_utils._core.records import Rail
from ....module_utils._core.vendors.known import vendor_of
from ..votes import most_common

Positions = tuple[tuple[int, ...], ...]  # for each rail, the positions of its NICs


def bundle(facts: Mapping[str, Facts], nics: Mapping[str, Sequence[Rail]]) -> dict[str, list[Rail]]:
    """The rails of a group's hosts, from their lined-up NICs. All are bundled alike, so that their labels agree."""
    positions = most_common(_positions(facts[host], own) for host, own in nics.items())
    return {host: [_joined([own[index] for index in rail]) for rail in positions] for host, own in nics.items()}


def _positions(facts: Facts, nics: Sequence[Rail]) -> Positions:
    used_together = any(vendor_of(port["vendor_id"]).used_together for port in ports_of(facts, nics))
    if not facts["gpus"] or not used_together:
        return tuple((index,) for index in range(len(nics)))
    by_gpu = defaultdict(list)
    for index, nic in enumerate(nics):
        by_gpu[nic.gpu].append(index)
    return tuple(map(tuple, by_gpu.values()))


def _joined(nics: Sequence[Rail]) -> Rail:
    if len(nics) == 1:
        return nics[0]
    working = [nic for nic in nics if nic.up] or nics
    return replace(
        working[0],
        label=nics[0].label,
        name="+".join(nic.name for nic in nics),
        up=all(nic.up for nic in nics),
        rate_gbps=sum(nic.rate_gbps or 0 for nic in working) or None,
        bundled=tuple(nic.device for nic in working[1:] if nic.device),
    )
