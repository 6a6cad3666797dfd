"""One rail of a two-tier Clos fabric, as flows. It knows nothing of the code that it tests.

Speeds are shares of one healthy NIC. A transfer is cut into equal parts, one for each queue pair, and is done when
its slowest part is. Parts share every link by max-min fairness, which is what congestion control aims at.
"""

from __future__ import annotations

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

Flow = tuple[str, str]  # sender, receiver


@dataclass
class Clos:
    leaves: Mapping[str, int]  # by host
    uplinks: int  # of each leaf, one to each spine, and each as fast as a NIC
    queue_pairs: int | None = None  # each is hashed onto one spine; None: packets are sprayed
    sends: dict[str, float] = field(default_factory=dict)  # by host, where it is not 1
    receives: dict[str, float] = field(default_factory=dict)
    links: dict[tuple[int, int], float] = field(default_factory=dict)  # by leaf and spine, where it is not 1
    tenants: float = 0.0  # other people's traffic takes up to this share of a leaf's uplinks, anew at each call
    chance: random.Random = field(default_factory=random.Random)
    _spines: dict[Flow, list[int] | list[None]] = field(default_factory=dict)

    def connect(self, flows: Sequence[Flow]) -> None:
        """New connections. Each queue pair keeps its spine for as long as it lives."""
        for flow in flows:
            self._spines[flow] = [self.chance.randrange(self.uplinks) for _ in range(self.queue_pairs or 0)] or [None]

    def speeds(self, flows: Sequence[Flow]) -> list[float]:
        """For connected flows that run at once."""
        left_to_us = {leaf: 1 - self.chance.uniform(0, self.tenants) for leaf in sorted(set(self.leaves.values()))}
        capacity: dict[Hashable, float] = {}
        parts: list[list[Hashable]] = []
        owners = []
        for number, (sender, receiver) in enumerate(flows):
            capacity["tx", sender] = self.sends.get(sender, 1)
            capacity["rx", receiver] = self.receives.get(receiver, 1)
            source, target = self.leaves[sender], self.leaves[receiver]
            for spine in self._spines[sender, receiver]:
                path: list[Hashable] = [("tx", sender), ("rx", receiver)]
                if source != target:
                    for way, leaf in (("up", source), ("down", target)):
                        capacity[way, leaf, spine] = self._uplink(leaf, spine) * left_to_us[leaf]
                        path.append((way, leaf, spine))
                parts.append(path)
                owners.append(number)
        slowest = [float("inf")] * len(flows)
        for owner, rate in zip(owners, max_min(parts, capacity)):
            slowest[owner] = min(slowest[owner], rate)
        return [rate * (self.queue_pairs or 1) for rate in slowest]

    def _uplink(self, leaf: int, spine: int | None) -> float:
        spines = range(self.uplinks) if spine is None else [spine]
        return sum(self.links.get((leaf, each), 1) for each in spines)


def max_min(parts: Sequence[Sequence[Hashable]], capacity: Mapping[Hashable, float]) -> list[float]:
    users: dict[Hashable, set[int]] = defaultdict(set)
    for number, path in enumerate(parts):
        for link in path:
            users[link].add(number)
    left, rates = dict(capacity), [0.0] * len(parts)
    order = {link: index for index, link in enumerate(users)}
    heap = [(left[link] / len(own), order[link], link) for link, own in users.items()]
    heapq.heapify(heap)
    while heap:
        share, index, link = heapq.heappop(heap)
        if not users[link]:
            continue
        now = max(0.0, left[link]) / len(users[link])
        if now > share + 1e-12:
            heapq.heappush(heap, (now, index, link))
            continue
        for number in list(users[link]):
            rates[number] = now
            for other in parts[number]:
                users[other].discard(number)
                left[other] -= now
    return rates
