"""NICs that are cabled to another leaf than their peers', by what LLDP or InfiniBand says."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Rail
from ..miscabling import swapped
from ..votes import majority
from .subject import Inspected, Peers

_LEAST_PEERS = 2


def wrong_leaves(hosts: Peers) -> Iterator[Finding]:
    labels_at: dict[str, Counter[str]] = defaultdict(Counter)
    hosts_at: dict[tuple[str, str], list[Inspected]] = defaultdict(list)
    for host in hosts:
        for rail in host.rails:
            if rail.switch:
                labels_at[rail.switch][rail.label] += 1
                hosts_at[rail.label, rail.switch].append(host)
    for host in hosts if labels_at else ():
        strays = _on_another_rails_leaf(host, labels_at)
        for index, rail in enumerate(host.rails):
            other = strays.get(rail.name)
            if other and strays.get(other) == rail.name:
                yield swapped(host.name, rail.name, strays, f"its leaf is that of the other hosts' {other}")
            elif other:
                message = f"{rail.name} is on the leaf that the other hosts use for {other}."
                yield finding("cabling.leaf", host.name, message, rail.name)
            elif usual := _leaf_of_its_mates(host, index, hosts_at):
                message = f"{rail.name} is not on {usual}, as it is in the hosts that share this host's other leaves."
                yield finding("cabling.leaf", host.name, message, rail.name)


def _on_another_rails_leaf(host: Inspected, labels_at: Mapping[str, Counter[str]]) -> dict[str, str]:
    """By NIC, the NIC whose place it has: its leaf serves one rail, and that is another."""
    names = {rail.label: rail.name for rail in host.rails}
    strays = {}
    for rail in host.rails:
        if rail.switch:
            (label, count), *others = labels_at[rail.switch].most_common()
            serves_one_rail = count >= _LEAST_PEERS * max(1, sum(count for __, count in others))
            if serves_one_rail and label != rail.label and label in names:
                strays[rail.name] = names[label]
    return strays


def _leaf_of_its_mates(host: Inspected, index: int, hosts_at: Mapping[tuple[str, str], list[Inspected]]) -> str | None:
    """Where that is not its own."""
    own: Rail = host.rails[index]
    others = [rail for rail in host.rails if rail.switch and rail is not own]
    if not own.switch or not others:
        return None
    # One other rail finds the mates, and the rest must agree with it.
    votes = []
    for rail in others[:3]:
        mates = [mate for mate in hosts_at[rail.label, rail.switch or ""] if mate is not host]
        leaves = [mate.rails[index].switch for mate in mates[:16]]
        is_shared = own.switch in leaves or len(leaves) < _LEAST_PEERS
        votes.append(own.switch if is_shared else majority(leaf or "" for leaf in leaves) or own.switch)
    usual = majority(votes)
    return usual if usual != own.switch else None


INSPECTIONS = (wrong_leaves,)
