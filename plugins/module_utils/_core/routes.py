"""What hop counts show of a routed rail: each NIC's leaf, and the spines that the leaf reaches."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TypedDict

SPINES_CHECK = "switch.spines"
LEAVES_PROBE, SPINES_PROBE = "hop_counts", "spines"
_RUNS_FOR_ONE_MISS = 1000  # on a healthy rail, chance hides a spine from some leaf once in so many runs


class RailRoute(TypedDict, total=False):
    """Of one NIC. What follows its subnet is the same for the NICs of one leaf, and is absent where it is not known."""

    address: str
    network: str  # the subnet of that address
    switch: str  # the name that we give its leaf
    spines: int  # how many addresses answered as the second hop
    answered: int  # the probes that they answered, and that had each their own chance of any spine
    unanswered: int
    missing_addresses: list[str]  # of the spines that most other leaves reach, and this one does not


def on_rail(routes: Mapping[str, Mapping[str, RailRoute] | None], label: str) -> dict[str, RailRoute]:
    """From all routes by host and rail, those of one rail by host."""
    return {host: own[label] for host, own in routes.items() if own and label in own}


def subnets_of(routes: Mapping[str, RailRoute]) -> list[list[str]]:
    """The hosts of each subnet. With only one, no router lies between them."""
    hosts = defaultdict(list)
    for host, route in routes.items():
        hosts[route["network"]].append(host)
    return list(hosts.values())


def probes_to_find(spines: int, leaves: int) -> int:
    """After so many answers, a spine that a leaf has not seen is one that it does not use.

    One probe misses a given spine with a chance of 1 - 1/spines, so n probes do with less than exp(-n / spines).
    """
    return math.ceil(spines * math.log(spines * leaves * _RUNS_FOR_ONE_MISS))
