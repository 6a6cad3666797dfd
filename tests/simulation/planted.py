"""A made-up cluster with planted faults, which counts what it costs to find them."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .clos import Clos

RailFlow = tuple[str, str, str]  # sender, receiver, rail

NOISE = 0.02  # the standard deviation of one transfer's speed
HICCUPS = 0.005  # the share of transfers that run at half speed, for no fault of any part


@dataclass(frozen=True)
class Case:
    name: str
    hosts: int = 64
    leaf: int = 16  # hosts on each
    uplinks: int = 16
    queue_pairs: int | None = None  # None: adaptive routing. A number: ECMP
    tenants: float = 0.0
    bad_nics: int = 0  # each at 10% to 75%, one way or both
    bad_uplinks: tuple[int, float] | None = None  # so many of one leaf's uplinks, on one rail, keep this share
    rounds: int = 7  # the most that the median run may take, all-reduce included


class Cluster:
    """Host names say nothing of the cabling. The code under test may use the public members only."""

    def __init__(self, case: Case, *, seed: int, leaves_known: bool) -> None:
        self.hosts = [f"h{number}" for number in range(1, case.hosts + 1)]
        self.rails = [f"r{number}" for number in range(8)]
        self._chance = chance = random.Random(f"{case.name} {seed}")
        self._leaves = {host: seat // case.leaf for seat, host in enumerate(chance.sample(self.hosts, case.hosts))}
        self._leaves_known = leaves_known
        self._networks = {
            rail: Clos(self._leaves, case.uplinks, case.queue_pairs, tenants=case.tenants, chance=chance)
            for rail in self.rails
        }
        self._rounds = self._turns = 0
        self._bad_nics = {host: self._slow_a_nic(host) for host in chance.sample(self.hosts, case.bad_nics)}
        self._bad_leaf = self._slow_uplinks(*case.bad_uplinks) if case.bad_uplinks else None

    def switch(self, host: str, rail: str) -> str | None:
        """The leaf that this NIC hears by LLDP."""
        return f"{rail}-leaf{self._leaves[host]}" if self._leaves_known else None

    def connect(self, flows: Sequence[RailFlow]) -> None:
        """One round: all its new connections, on all rails. It costs seconds on real hosts."""
        self._rounds += bool(flows)
        for rail, own in _by_rail(flows).items():
            self._networks[rail].connect(own)

    def speeds(self, transfers: Sequence[Sequence[RailFlow]]) -> list[float]:
        """One turn: transfers on open connections, all at once. It costs some tens of milliseconds.

        A send is one flow. A collective is its ring's hops on all its rails, and goes at the pace of the slowest.
        Each speed is a share of a healthy NIC's.
        """
        self._turns += bool(transfers)
        found = {}
        for rail, own in _by_rail([flow for transfer in transfers for flow in transfer]).items():
            found.update({(*flow, rail): speed for flow, speed in zip(own, self._networks[rail].speeds(own))})
        return [min(found[flow] for flow in transfer) * self._scatter() for transfer in transfers]

    def _scatter(self) -> float:
        return self._chance.gauss(1, NOISE) * (0.5 if self._chance.random() < HICCUPS else 1)

    def _slow_a_nic(self, host: str) -> str:
        rail = self._chance.choice(self.rails[:2])  # so that they crowd
        network = self._networks[rail]
        share = self._chance.choice([0.75, self._chance.uniform(0.1, 0.75)])
        for way in self._chance.choice([[network.sends], [network.receives], [network.sends, network.receives]]):
            way[host] = share
        return rail

    def _slow_uplinks(self, count: int, share: float) -> tuple[str, int]:
        rail, leaf = self._chance.choice(self.rails), self._chance.choice(sorted(set(self._leaves.values())))
        self._networks[rail].links.update({(leaf, spine): share for spine in range(count)})
        return rail, leaf


def _by_rail(flows: Sequence[RailFlow]) -> dict[str, list[tuple[str, str]]]:
    found = defaultdict(list)
    for sender, receiver, rail in dict.fromkeys(flows):
        found[rail].append((sender, receiver))
    return found
