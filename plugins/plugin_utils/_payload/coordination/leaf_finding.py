"""Which NICs of a routed rail share a leaf: those of one subnet, and those that are at most one router apart.

The first hop cannot tell: with an anycast gateway it is the same on every leaf, and with one subnet for each link it
differs for every NIC. The receiver of a probe counts the hops, so no router has to answer.
"""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Callable

from ....module_utils._core.records import Json
from ....module_utils._core.text import natural

Ask = Callable[[str, Mapping[str, Json]], Awaitable[dict[str, Json]]]  # a step, and its details by host

_ON_ONE_LEAF = 1  # routers at most
_OVER_A_SPINE = 3  # routers at least; an overlay hides the spines, and may stretch a subnet over several leaves
_SENDERS_AT_ONCE, _MOST_ROUNDS = 64, 16
_HOSTS_FOR_A_LEAF = 2  # that send and listen for it, so that one dead NIC does not hide it


@dataclass
class Leaf:
    hosts: list[str]
    reached: list[str] = field(default_factory=list)  # those of its hosts that have heard another leaf
    senders: list[str] = field(default_factory=list)  # those that have sent probes
    was_heard: bool = False

    @property
    def next_sender(self) -> str | None:
        if self.was_heard or len(self.senders) >= _HOSTS_FOR_A_LEAF:
            return None
        return next((host for host in self.hosts if host not in self.senders), None)


async def find_leaves(ask: Ask, subnets: Sequence[Sequence[str]], ends: Mapping[str, tuple[str, int]]) -> list[Leaf]:
    """`ends` has where each host listens. Returns nothing unless some probes have crossed a spine."""
    search = _Search(ask, subnets, ends)
    for __ in range(_MOST_ROUNDS):
        senders = search.next_senders()
        if not senders or not await search.exchange(senders):
            break
    if search.most_routers < _OVER_A_SPINE:
        return []
    return [leaf for leaf in search.leaves() if leaf.was_heard or len(leaf.hosts) > 1]


class _Search:
    """Each subnet starts as a leaf of its own, and two leaves become one when a host of one is near the other's."""

    def __init__(self, ask: Ask, subnets: Sequence[Sequence[str]], ends: Mapping[str, tuple[str, int]]) -> None:
        self._ask, self._ends = ask, ends
        self._hosts = sorted(ends, key=natural)
        self._numbers = {host: number for number, host in enumerate(self._hosts)}
        self._leaf_of: dict[str, Leaf] = {}
        for subnet in subnets:
            leaf = Leaf(sorted(ends.keys() & set(subnet), key=natural))
            self._leaf_of.update(dict.fromkeys(leaf.hosts, leaf))
        self.most_routers = 0

    def leaves(self) -> list[Leaf]:
        return [leaf for host in self._hosts if (leaf := self._leaf_of[host]).hosts[0] == host]

    def next_senders(self) -> list[str]:
        """Far apart by name, because neighbours by name often share a leaf."""
        due = [sender for leaf in self.leaves() if (sender := leaf.next_sender)]
        step = max(1, len(due) // _SENDERS_AT_ONCE)
        return due[::step][:_SENDERS_AT_ONCE]

    async def exchange(self, senders: Sequence[str]) -> bool:
        """Returns whether any probe has arrived so far."""
        listeners = [host for leaf in self.leaves() for host in leaf.hosts[:_HOSTS_FOR_A_LEAF]]
        orders = {}
        for sender in senders:
            own = self._leaf_of[sender]
            own.senders.append(sender)
            targets = [self._ends[host] for host in listeners if self._leaf_of[host] is not own]
            orders[sender] = {"own": self._numbers[sender], "targets": targets}
        await self._ask("send", orders)
        for listener, answer in (await self._ask("hops", {host: {} for host in listeners})).items():
            for number, routers in answer["hops"]:
                self._note(self._hosts[number], listener, routers)
        return any(leaf.was_heard for leaf in self._leaf_of.values())

    def _note(self, sender: str, listener: str, routers: int) -> None:
        self.most_routers = max(self.most_routers, routers)
        one, other = self._leaf_of[sender], self._leaf_of[listener]
        one.was_heard = True
        if routers > _ON_ONE_LEAF:
            if listener not in other.reached:
                other.reached.append(listener)
        elif one is not other:
            one.hosts = sorted(one.hosts + other.hosts, key=natural)
            one.reached += other.reached
            self._leaf_of.update(dict.fromkeys(other.hosts, one))
