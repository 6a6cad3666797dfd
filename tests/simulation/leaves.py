"""Leaves under spines. Each rail has its own. Flows share an uplink fairly, as congestion control aims to."""

import math
from collections import Counter

from .clos import max_min


def leaves_of(hosts, size, chance=None):
    """By host. With `chance`, the names say nothing of the cabling, as in a cloud."""
    seats = chance.sample(hosts, len(hosts)) if chance else hosts
    return {host: f"leaf{seat // size}" for seat, host in enumerate(seats)}


class Uplinks:
    """For one round. Speeds are in healthy NICs."""

    def __init__(self, leaves, oversubscription, narrow=None, queue_pairs=None, chance=None):
        self._leaves, self._queue_pairs, self._chance = leaves, queue_pairs, chance
        sizes = Counter(leaves.values())
        self._capacity = {leaf: size / oversubscription * (narrow or {}).get(leaf, 1) for leaf, size in sizes.items()}
        self._spines = max(1, round(max(sizes.values(), default=0) / oversubscription)) if queue_pairs else 1
        self._hashed = {}

    def share(self, flows):
        """Each flow is a sender, a receiver, a rail, and the speed that its NICs allow. Returns what each gets.

        A flow is cut into equal parts, one for each queue pair, and is done when its slowest part is.
        """
        crossing = {flow[:3]: flow[3] for flow in flows if self._leaves[flow[0]] != self._leaves[flow[1]]}
        parts = [(flow, spine) for flow in crossing for spine in self._spines_of(flow)]
        paths = [self._links(flow, spine) for flow, spine in parts]
        capacity = {link: self._capacity[link[1]] / self._spines for path in paths for link in path}
        for (flow, _), path in zip(parts, paths):
            path.append(flow)
            capacity[flow] = crossing[flow]
        allowed = {}
        for (flow, _), rate in zip(parts, max_min(paths, capacity)):
            allowed[flow] = min(rate * (self._queue_pairs or 1), allowed.get(flow, math.inf))
        return allowed

    def _spines_of(self, flow):
        """A queue pair keeps its spine for as long as it lives."""
        if self._queue_pairs and flow not in self._hashed:
            self._hashed[flow] = [self._chance.randrange(self._spines) for _ in range(self._queue_pairs)]
        return self._hashed.get(flow, [0])

    def _links(self, flow, spine):
        sender, receiver, rail = flow
        return [("up", self._leaves[sender], rail, spine), ("down", self._leaves[receiver], rail, spine)]
