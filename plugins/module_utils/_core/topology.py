"""Where the hosts of a node group are in the fabric: their NVLink domains, their NICs' leaves, and their blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from .host_patterns import is_same_name
from .text import natural


class Level(IntEnum):
    """The smallest part of the fabric that holds a set of hosts."""

    HOST = 0
    NVLINK = 1  # one NVLink domain
    LEAF = 2  # on each rail, one leaf
    BLOCK = 3
    FABRIC = 4


class Place(NamedTuple):
    """What is known of where one host is."""

    heard: Mapping[str, str]  # by rail, the leaf that its NIC has heard from, as by LLDP
    switch: str | None = None  # the leaf that was declared for the whole host
    nvlink_domain: str | None = None
    block: str | None = None
    traced: Mapping[str, str] | None = None  # by rail, the leaf that hop counts have shown


class Topology:
    """Each mapping is by host, and holds only the hosts of which that level is known."""

    def __init__(self, places: Mapping[str, Place], labels: Sequence[str]) -> None:
        self._places = {host: places[host] for host in sorted(places, key=natural)}
        self._on_rail = {label: _leaves_on(label, self._places) for label in labels}
        self.domains: Mapping[str, str] = {
            host: place.nvlink_domain for host, place in self._places.items() if place.nvlink_domain
        }
        self.blocks: Mapping[str, str] = {host: place.block for host, place in self._places.items() if place.block}

    def leaves(self, label: str | None) -> Mapping[str, str]:
        """The leaves of one rail. For None, names that hosts share only if they share a leaf on every rail."""
        if label is None:
            return self._on_every_rail
        return self._on_rail[label]

    def level_crossed(self, hosts: Collection[str]) -> Level:
        """FABRIC, unless the hosts are known to be closer."""
        if len(set(hosts)) <= 1:
            return Level.HOST
        if _share_one(self.domains, hosts):
            return Level.NVLINK
        if _share_one(self.leaves(None), hosts):
            return Level.LEAF
        if _share_one(self.blocks, hosts):
            return Level.BLOCK
        return Level.FABRIC

    def in_order(self, hosts: Iterable[str]) -> list[str]:
        """The hosts of each block, NVLink domain and leaf side by side, so that a ring enters each of them once."""
        return sorted(hosts, key=self._positions.__getitem__)

    @cached_property
    def _on_every_rail(self) -> dict[str, str]:
        if not self._on_rail:
            return {host: place.switch for host, place in self._places.items() if place.switch}
        rails = self._on_rail.values()
        rows = {}
        for host in self._places:
            if all(host in leaves for leaves in rails):
                rows[host] = tuple(leaves[host] for leaves in rails)
        # The first rail's leaf is name enough, unless its hosts differ on another rail.
        rows_by_first_leaf = Counter(row[0] for row in set(rows.values()))
        return {host: row[0] if rows_by_first_leaf[row[0]] == 1 else "+".join(row) for host, row in rows.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Only the hosts' names and what they share decide the order, and never what a switch is called."""
        hosts = list(self._places)
        # From the least important level to the most: each pass keeps the order of the one before within a part.
        for parts in (*reversed(self._on_rail.values()), self.leaves(None), self.domains, self.blocks):
            hosts = _side_by_side(hosts, parts)
        return {host: position for position, host in enumerate(hosts)}


def _side_by_side(hosts: Sequence[str], parts: Mapping[str, str]) -> list[str]:
    """Move the hosts of each part up to its first. A host of no known part keeps its place."""
    first: dict[str, int] = {}
    places = {}
    for position, host in enumerate(hosts):
        places[host] = position
        if host in parts:
            places[host] = first.setdefault(parts[host], position)
    return sorted(hosts, key=places.__getitem__)


def _share_one(parts: Mapping[str, str], hosts: Collection[str]) -> bool:
    found = {parts.get(host) for host in hosts}
    return len(found) == 1 and None not in found


def _leaves_on(label: str, places: Mapping[str, Place]) -> dict[str, str]:
    """What a NIC has heard goes first, then what was traced, and then the switch that was declared for its host."""
    heard, traced, declared = {}, {}, {}
    for host, place in places.items():
        if label in place.heard:
            heard[host] = place.heard[label]
        if place.traced and label in place.traced:
            traced[host] = place.traced[label]
        if place.switch:
            declared[host] = place.switch
    leaves = _filled_in(_filled_in(heard, _by_declared_names(traced, declared)), declared)
    return {host: leaves[host] for host in places if host in leaves}


def _by_declared_names(traced: Mapping[str, str], declared: Mapping[str, str]) -> dict[str, str]:
    """A traced leaf has only an address. Where it is exactly one declared switch, it takes the name of that."""
    as_declared, as_traced = _other_names(traced, declared), _other_names(declared, traced)
    names = {}
    for leaf, switches in as_declared.items():
        switch, *others = switches
        if not others and as_traced[switch] == {leaf}:
            names[leaf] = switch
    return {host: names.get(leaf, leaf) for host, leaf in traced.items()}


def _filled_in(known: Mapping[str, str], weaker: Mapping[str, str]) -> dict[str, str]:
    """Add the hosts that only the weaker source has. A leaf that both sources know keeps one name."""
    known_as, known_names = _other_names(weaker, known), set(known.values())
    for name in set(weaker.values()) - known_as.keys():
        known_as[name] = {other for other in known_names if is_same_name(name, other)} or {name}
    leaves = dict(known)
    for host, name in weaker.items():
        # A name that covers several leaves does not say on which of them this NIC is.
        if host not in known and len(known_as[name]) == 1:
            (leaves[host],) = known_as[name]
    return leaves


def _other_names(source: Mapping[str, str], other: Mapping[str, str]) -> dict[str, set[str]]:
    """For each leaf of one source, the leaves on which the other source has its hosts."""
    names = defaultdict(set)
    for host in source.keys() & other.keys():
        names[source[host]].add(other[host])
    return dict(names)
