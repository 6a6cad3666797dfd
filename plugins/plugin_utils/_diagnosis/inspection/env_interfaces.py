"""Whether NCCL and gloo will start over an interface that leads to the other hosts."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator

from ....module_utils._core.facts import Facts, Route
from ....module_utils._core.rails import LEADS_NOWHERE
from ....module_utils._core.records import Finding
from ....module_utils._core.text import listing
from .nccl_view import View, selects

_NCCLS_OWN_ORDER = ("ib", "^docker,lo,virbr", "docker", "lo")


def socket_interface(view: View) -> Iterator[Finding]:
    facts, name = view.host.facts, "NCCL_SOCKET_IFNAME"
    management = facts["management"]["interface"] if facts["management"] else None
    advice = f"Use {name}=={management}." if management else ""
    chosen = _interfaces_for(view.env.get(name, ""), facts)
    if not chosen:
        yield view.wrong("env.socket_interface", name, f"matches no interface that is up with an address. {advice}")
        return
    if view.peer is None:
        return
    stray = [each for each in chosen if LEADS_NOWHERE.match(each) and each != management]
    if chosen[0] in stray:
        yield view.wrong("env.socket_interface", name, f"picks {chosen[0]}, which leads to no other host. {advice}")
    elif stray:
        yield view.wrong("env.stray_interface", name, f"also matches {listing(stray)}. {advice}")
    elif other := _takes_the_traffic_of(chosen, view.peer, facts):
        why = f"names {chosen[0]}, but the route to other hosts leaves by {other}."
        yield view.wrong("env.socket_interface", name, f"{why} Use {name}=={other}, or correct the routes.")


def _interfaces_for(spec: str, facts: Facts) -> list[str]:
    """Those that NCCL will take, in its order. It treats a value of one character as unset."""
    usable = [item for item in facts["interfaces"] if item["up"] and item["addresses"]]
    usable.sort(key=lambda item: item["index"] or 0)
    for attempt in [spec] if len(spec) > 1 else _NCCLS_OWN_ORDER:
        if chosen := [item["name"] for item in usable if selects(attempt, item["name"])]:
            return chosen
    return []


def _takes_the_traffic_of(chosen: list[str], peer: str, facts: Facts) -> str | None:
    """Another interface, whose route to the peer is the same as the chosen one's and comes first."""
    if not peer or ":" in peer:
        return None
    address = ipaddress.ip_address(peer)
    ways = [route for route in facts["routes"] if address in ipaddress.ip_network(route["network"])]
    taken = min(ways, key=_the_kernels_order, default=None)
    if taken and taken["interface"] not in chosen and {**taken, "interface": chosen[0]} in ways:
        return taken["interface"]
    return None


def _the_kernels_order(route: Route) -> tuple[int, int]:
    prefix_length = int(route["network"].partition("/")[2])
    return -prefix_length, route["metric"]


def gloo_interface(view: View) -> Iterator[Finding]:
    facts, name = view.host.facts, "GLOO_SOCKET_IFNAME"
    usable = {item["name"] for item in facts["interfaces"] if item["addresses"]}
    advice = f"Use {name}={facts['management']['interface']}." if facts["management"] else ""
    unknown = set(filter(None, view.env.get(name, "").split(","))) - usable
    at_loopback = (facts["system"].get("hostname_address") or "").startswith(("127.", "::1"))
    if unknown:
        yield view.wrong("env.socket_interface", name, f"takes exact names, and {listing(unknown)} is none. {advice}")
    elif not view.env.get(name) and at_loopback and view.peer is not None:
        why = f"makes gloo advertise the hostname, which resolves to loopback. {advice}"
        yield view.wrong("env.socket_interface", name, why)
