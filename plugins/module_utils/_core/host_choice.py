"""Which hosts a job gets: those that span the fewest NVLink domains, leaves and blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .text import natural
from .topology import Topology

Parts = Mapping[str, str]  # by host, its part at one level of the fabric


class Spread(NamedTuple):
    """How many parts of each level some hosts span. Less is better, and the first level matters most."""

    domains: int
    leaves: int
    blocks: int


def spread_of(topology: Topology, hosts: Collection[str]) -> Spread:
    return Spread(*(_parts_spanned(parts, hosts) for parts in _levels(topology)))


def closest_together(topology: Topology, hosts: Iterable[str], count: int) -> list[str]:
    """`count` of the hosts, in natural order. There must be that many."""
    hosts = sorted(hosts, key=natural)
    known = [parts for parts in _levels(topology) if parts]
    largest_first = sorted(known, key=lambda parts: _parts_spanned(parts, parts))
    # Staying in one block may cost an NVLink domain more, so each level gets its turn to be the outermost.
    choices = [_packed(topology, hosts, count, largest_first[start:]) for start in range(len(known) + 1)]
    return sorted(min(choices, key=lambda chosen: spread_of(topology, chosen)), key=natural)


def nearest_first(topology: Topology, spares: Iterable[str], hosts: Collection[str]) -> list[str]:
    """The spares, by how little each would spread a job that runs on `hosts`."""
    by_name = sorted(spares, key=natural)
    return sorted(by_name, key=lambda spare: spread_of(topology, [*hosts, spare]))


def _levels(topology: Topology) -> tuple[Parts, Parts, Parts]:
    return topology.domains, topology.leaves(None), topology.blocks


def _parts_spanned(parts: Parts, hosts: Collection[str]) -> int:
    """A host whose part is not known counts as a part of its own."""
    known = {parts[host] for host in hosts if host in parts}
    return len(known) + sum(host not in parts for host in hosts)


def _packed(topology: Topology, hosts: Sequence[str], count: int, levels: Sequence[Parts]) -> list[str]:
    """The fullest parts whole, and the rest from the smallest part that serves, which leaves the spares together."""
    if not levels:
        return list(hosts[:count])
    parts, *inner_levels = levels
    by_part = defaultdict(list)
    for host in hosts:
        by_part[parts.get(host)].append(host)
    unplaced = by_part.pop(None, [])
    remaining = [*sorted(by_part.values(), key=len, reverse=True), unplaced]

    chosen: list[str] = []
    while len(remaining) > 1 and len(remaining[0]) < count - len(chosen):
        chosen += remaining.pop(0)
    needed = count - len(chosen)
    large_enough = sorted((part for part in remaining if len(part) >= needed), key=len)
    rests = [_packed(topology, part, needed, inner_levels) for part in large_enough]
    return chosen + min(rests, key=lambda rest: spread_of(topology, chosen + rest))
