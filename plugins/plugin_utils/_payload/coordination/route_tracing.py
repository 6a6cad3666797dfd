"""Before any test: on each routed rail, find the NICs' leaves and count their spines."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....module_utils._core.records import Group, Json
from ....module_utils._core.routes import RailRoute, on_rail, subnets_of
from .leaf_finding import Ask, Leaf, find_leaves
from .roster import Roster
from .spine_counting import FIRST_PORT, count_spines


async def trace_routes(roster: Roster, group: Group) -> Group:
    """What is found is noted in the hosts' start-ups, for the judge. Returns the group with those leaves."""
    routes = {host: roster.startups[host].routes for host in roster.ready}
    tracing = (trace_rail(_asking(roster, label), label, on_rail(routes, label)) for label in group.labels)
    found: dict[str, dict[str, RailRoute]] = defaultdict(dict)
    for label, by_host in zip(group.labels, await asyncio.gather(*tracing)):
        for host, route in by_host.items():
            found[host][label] = route
    for host, traced in found.items():
        roster.note_startup(host, replace(roster.startups[host], routes={**(routes[host] or {}), **traced}))
    return group.with_routes(found)


def _asking(roster: Roster, label: str) -> Ask:
    async def ask(step: str, details: Mapping[str, Json]) -> dict[str, Json]:
        return await roster.ask("probe", {host: {"step": step, "rail": label, **own} for host, own in details.items()})

    return ask


async def trace_rail(ask: Ask, label: str, routes: Mapping[str, RailRoute]) -> dict[str, RailRoute]:
    """The routes of the hosts whose leaf was found. On one layer-2 network, nothing is asked or sent."""
    subnets = subnets_of(routes)
    if len(subnets) <= 1:
        return {}
    addresses = {host: route["address"] for host, route in routes.items()}
    opened = await ask("open", {host: {"address": address} for host, address in addresses.items()})
    ends = {host: (addresses[host], answer["port"]) for host, answer in opened.items() if answer["port"]}
    found: dict[str, RailRoute] = {}
    if leaves := await find_leaves(ask, subnets, ends):
        names, counts = await asyncio.gather(
            _names(ask, label, leaves, addresses), count_spines(ask, leaves, addresses)
        )
        for leaf, name, count in zip(leaves, names, counts):
            for host in leaf.hosts:
                found[host] = {**routes[host], **count, "switch": name}
    await ask("close", {host: {} for host in ends})
    return found


async def _names(ask: Ask, label: str, leaves: Sequence[Leaf], addresses: Mapping[str, str]) -> list[str]:
    """A leaf goes by the address of its first hop, unless it gives none, or the same as another leaf."""
    hosts = [(leaf.reached or leaf.hosts)[0] for leaf in leaves]
    orders = {}
    for host, on_another_leaf in zip(hosts, hosts[1:] + hosts[:1]):
        orders[host] = {"ttl": 1, "targets": [(addresses[on_another_leaf], FIRST_PORT)]}
    first_hops = {host: answer["routers"][0] for host, answer in (await ask("trace", orders)).items()}
    leaves_at = Counter(first_hops.values())
    names = []
    for host in hosts:
        address = first_hops.get(host)
        names.append(address if address and leaves_at[address] == 1 else f"leaf-of-{host}-{label}")
    return names
