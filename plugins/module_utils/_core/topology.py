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

    heard: Mapping[str, str]  # by rail, the leaf that its NIC has found out
    switch: str | None = None  # the leaf that was declared for the whole host
    nvlink_domain: str | None = None
    block: str | None = None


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
    """What a NIC has heard goes first. A declared switch stands in for it, under the name that other NICs heard."""
    heard = {host: place.heard[label] for host, place in places.items() if label in place.heard}
    heard_as = _heard_names(heard, places)
    leaves = {}
    for host, place in places.items():
        if host in heard:
            leaves[host] = heard[host]
        elif place.switch:
            names = heard_as.get(place.switch) or {place.switch}
            if len(names) == 1:  # or else the declared name covers several leaves, and does not say which this is
                (leaves[host],) = names
    return leaves


def _heard_names(heard: Mapping[str, str], places: Mapping[str, Place]) -> dict[str, set[str]]:
    """For each declared switch, what its own hosts have heard, or else the heard names that differ only in spelling."""
    names = defaultdict(set)
    for host, leaf in heard.items():
        if declared := places[host].switch:
            names[declared].add(leaf)
    unmatched = {place.switch for place in places.values() if place.switch} - names.keys()
    for leaf in set(heard.values()):
        for declared in unmatched:
            if is_same_name(declared, leaf):
                names[declared].add(leaf)
    return names
