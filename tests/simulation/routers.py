"""A routed rail that answers the leader's tracing in place of the hosts: leaves, spines, ECMP and limits on ICMP."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

LINUX_BURST = 6  # errors for one host, and then one a second (net/ipv4/inetpeer.c)


@dataclass
class Routers:
    leaves: int
    hosts_on_a_leaf: int
    spines: int
    subnet_per_link: bool = False
    routers_across: int = 3
    hashes_ports: bool = True
    cut: set = field(default_factory=set)  # uplinks, as leaf and spine
    dead: set = field(default_factory=set)  # hosts
    icmp_loss: dict = field(default_factory=dict)  # by leaf and spine, the share of errors that is dropped
    loss: float = 0.0  # of the probes between hosts
    seed: int = 0

    def __post_init__(self):
        self._random = random.Random(self.seed)
        names = [f"h{number}" for number in range(1, self.leaves * self.hosts_on_a_leaf + 1)]
        self._random.shuffle(names)
        self.leaf_of, self.routes = {}, {}
        for position, host in enumerate(names):
            leaf, seat = divmod(position, self.hosts_on_a_leaf)
            network = f"10.0.{leaf}.{2 * seat}/31" if self.subnet_per_link else f"10.0.{leaf}.0/24"
            self.leaf_of[host] = leaf
            self.routes[host] = {"address": f"10.0.{leaf}.{2 * seat + 1}", "network": network}
        self._host_at = {route["address"]: host for host, route in self.routes.items()}
        self._heard, self._errors, self._paths = defaultdict(dict), Counter(), {}
        self.waited_s, self.asked = 0, Counter()

    async def sleep(self, seconds):
        self.waited_s += seconds
        self._errors = Counter({key: max(0, count - seconds) for key, count in self._errors.items()})

    async def ask(self, step, details):
        self.asked[step] += len(details)
        return {host: getattr(self, f"_{step}")(host, **own) for host, own in details.items()}

    def _open(self, host, address):
        return {"port": 1}

    def _close(self, host):
        return {}

    def _send(self, host, own, targets):
        for address, __ in targets:
            other = self._host_at[address]
            if self.dead.isdisjoint((host, other)) and self._random.random() >= self.loss:
                self._heard[other][own] = 1 if self.leaf_of[host] == self.leaf_of[other] else self.routers_across
        return {}

    def _hops(self, host):
        return {"hops": list(self._heard.pop(host, {}).items())}

    def _trace(self, host, ttl, targets):
        if host in self.dead:
            return {"routers": [None] * len(targets)}
        if ttl == 1:
            return {"routers": [f"10.1.0.{self.leaf_of[host]}"]}
        return {"routers": [self._spine_that_answers(host, *target) for target in targets]}

    def _spine_that_answers(self, host, address, port):
        leaf, other = self.leaf_of[host], self.leaf_of[self._host_at[address]]
        usable = [spine for spine in range(self.spines) if self.cut.isdisjoint({(leaf, spine), (other, spine)})]
        spine = self._paths.setdefault((host, address, self.hashes_ports and port), self._random.choice(usable))
        if self._errors[spine, host] >= LINUX_BURST or self._random.random() < self.icmp_loss.get((leaf, spine), 0):
            return None
        self._errors[spine, host] += 1
        return f"10.2.0.{spine}"
