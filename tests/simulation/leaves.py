"""Leaves under spines. Each rail has its own. Flows share an uplink fairly, as congestion control aims to."""

import math
from collections import Counter, defaultdict


def leaves_of(hosts, size, chance=None):
    """By host. With `chance`, the names say nothing of the cabling, as in a cloud."""
    seats = chance.sample(hosts, len(hosts)) if chance else hosts
    return {host: f"leaf{seat // size}" for seat, host in enumerate(seats)}


class Uplinks:
    """Speeds are in healthy NICs."""

    def __init__(self, leaves, oversubscription, flows):
        """Each flow is a sender, a receiver, a rail, and the speed that its NICs allow."""
        self._leaves, sizes, demands = leaves, Counter(leaves.values()), defaultdict(list)
        for sender, receiver, rail, speed in flows:
            for link in self._links(sender, receiver, rail):
                demands[link].append(speed)
        self._fair = {link: _fair_share(sizes[link[0]] / oversubscription, own) for link, own in demands.items()}

    def _links(self, sender, receiver, rail):
        source, target = self._leaves[sender], self._leaves[receiver]
        return () if source == target else ((source, rail, "up"), (target, rail, "down"))

    def allow(self, sender, receiver, rail):
        return min((self._fair.get(link, math.inf) for link in self._links(sender, receiver, rail)), default=math.inf)


def _fair_share(capacity, demands):
    """What slower flows leave goes to the others."""
    for served, demand in enumerate(sorted(demands)):
        even = capacity / (len(demands) - served)
        if demand > even:
            return even
        capacity -= demand
    return math.inf
