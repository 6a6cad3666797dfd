"""Which of one host's NICs are its rails, and which GID goes with each."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from .facts import Facts, Interface, Neighbour, RdmaPort
from .proximity import beside_gpus
from .records import Rail
from .text import natural
from .vendors.known import vendor_of

# Made by container runtimes, hypervisors and VPNs, or a BMC's USB link: they lead to no peer.
LEADS_NOWHERE = re.compile(r"lo$|docker|br-|virbr|veth|cni|cali|flannel|cilium|lxc|kube|tun|tap|wg|tailscale|usb|idrac")
_IPV4 = "0000:0000:0000:0000:0000:ffff:"  # how sysfs begins such a GID
_IPV4_LINK_LOCAL = f"{_IPV4}a9fe"
_IPV6_LINK_LOCAL = "fe80:"
_rail = lru_cache(maxsize=1024)(Rail)  # most hosts have the same


def is_active(port: RdmaPort) -> bool:
    """ACTIVE_DEFER is an active link that is recovering from an error, which its counters show."""
    return port["state"] in ("ACTIVE", "ACTIVE_DEFER")


def every_nic(facts: Facts) -> list[Rail]:
    """All that could be a rail: RDMA ports in PCI order, then interfaces."""
    return _rdma_nics(facts) + _plain_nics(facts)


def _plain_nics(facts: Facts) -> list[Rail]:
    return [_plain(item) for item in sorted(facts["interfaces"], key=lambda item: natural(item["name"]))]


def _rdma_nics(facts: Facts) -> list[Rail]:
    addressed = {item["name"] for item in facts["interfaces"] if item["addresses"]}
    ports = sorted(facts["rdma"], key=lambda port: (port["pci"] or "", natural(port["device"]), port["port"]))
    devices = [port["device"] for port in ports]
    nics = []
    for port in ports:
        name = port["device"] if devices.count(port["device"]) == 1 else f"{port['device']}:{port['port']}"
        nics.append(
            _rail(
                label=name,
                name=name,
                up=is_active(port),
                state="/".join(filter(None, (port["state"] or "unreadable", port["phys_state"]))),
                netdev=port["netdev"] if port["netdev"] in addressed else None,
                device=port["device"],
                port=port["port"],
                rate_gbps=port["rate_gbps"] if port["driver"] or port["pci"] else None,  # Soft-RoCE makes one up
                pci=port["pci"],
                root_port=_root_port(port),
            )
        )
    return nics


def _root_port(port: RdmaPort) -> str | None:
    """A path starts with the root complex and ends with the NIC. A virtual machine may have no bridge between them."""
    bridges = port["pci_path"][1:-1]
    return bridges[0] if bridges else None


def _plain(interface: Interface) -> Rail:
    addressed = bool(interface["addresses"])
    return _rail(
        label=interface["name"],
        name=interface["name"],
        up=interface["up"] and addressed,
        state="without an address" if interface["up"] and not addressed else interface["state"],
        netdev=interface["name"] if addressed else None,
        rate_gbps=interface["rate_gbps"],
        pci=interface["pci"],
    )


def port_of(facts: Facts, rail: Rail) -> RdmaPort | None:
    for port in facts["rdma"] if rail.device else ():
        if port["device"] == rail.device and port["port"] == rail.port:
            return port
    return None


def ports_of(facts: Facts, rails: Sequence[Rail]) -> list[RdmaPort]:
    """With every port of a rail that is a bundle."""
    ports = {(port["device"], port["port"]): port for port in facts["rdma"]}
    wanted = [(device, rail.port) for rail in rails for device in rail.devices]
    return [ports[key] for key in wanted if key in ports]


def wire_of(facts: Facts, rail: Rail) -> str | None:
    """The physical interface of a rail, whose address may be on a VLAN above it."""
    port = port_of(facts, rail)
    own = [item["name"] for item in facts["interfaces"] if item["pci"] and item["pci"] == rail.pci]
    named = port["netdev"] if port else rail.netdev or rail.name
    return named if named in own else next(iter(own), None)


def neighbour_of(facts: Facts, rail: Rail) -> Neighbour | None:
    known = facts.get("neighbours")
    if not known:
        return None
    port = port_of(facts, rail)
    names = (f"{rail.device}:{rail.port}", wire_of(facts, rail), port and port["netdev"], rail.netdev)
    return next((known[name] for name in names if name and name in known), None)


def has_rdma_write(port: RdmaPort) -> bool:
    return port["device_id"] not in vendor_of(port["vendor_id"]).without_rdma_write


def host_rails(facts: Facts, names: Sequence[str] = ()) -> list[Rail]:
    """The NICs that the user named, in that order, or else the host's compute NICs."""
    if names:
        nics = every_nic(facts)
        return [_named(facts, nics, name) for name in names]
    return _compute_ports(facts, _rdma_nics(facts)) or _compute_interfaces(facts, _plain_nics(facts))


def _named(facts: Facts, nics: list[Rail], name: str) -> Rail:
    # RDMA ports come first, so an interface that belongs to one stands for that port.
    for nic in nics:
        port = port_of(facts, nic)
        if name == nic.name or (port and name in (nic.device, f"{nic.device}:{nic.port}", port["netdev"])):
            return replace(nic, label=name, name=name)
    return Rail(label=name, name=name, present=False, up=False)


def _compute_ports(facts: Facts, nics: list[Rail]) -> list[Rail]:
    """The kind of port that has the most bandwidth in all. Other kinds serve storage and the front end."""
    kinds = defaultdict(list)
    for nic in nics:
        port = port_of(facts, nic)
        if port and _is_cabled(port) and not port["manages_switch"]:
            usable = routable_gid(port) is not None, port["counters"] is not None
            kinds[port["vendor_id"], port["device_id"], port["link_layer"], port["rate_gbps"], usable].append(nic)
    largest = max(kinds.values(), key=lambda kind: sum(nic.rate_gbps or 1 for nic in kind), default=[])
    return _without_front_end(facts, _without_storage(facts, largest, nics))


def _is_cabled(port: RdmaPort) -> bool:
    """An InfiniBand port that has its link, and waits for a subnet manager, is meant to be used."""
    return is_active(port) or (port["link_layer"] == "InfiniBand" and port["phys_state"] == "LinkUp")


def _without_storage(facts: Facts, kind: list[Rail], nics: list[Rail]) -> list[Rail]:
    """Where every GPU has a port of this model beside it, the ports that lie elsewhere are not for GPUs."""
    models = {model_of(facts, nic) for nic in kind[:1]}
    # A port that is down or slow still shows how the host is built.
    beside = beside_gpus(facts, [nic for nic in nics if model_of(facts, nic) in models]) or []
    names = {nic.name for nic in beside}
    return [nic for nic in kind if nic.name in names] or kind


def _without_front_end(facts: Facts, kind: list[Rail]) -> list[Rail]:
    """The card that carries the management link is no rail, if the others make one for each GPU."""
    management = facts["management"] and facts["management"]["interface"]
    cards = {_card(nic) for nic in kind if nic.netdev and nic.netdev == management}
    others = [nic for nic in kind if _card(nic) not in cards]
    gpus = len(facts["gpus"])
    return others if others and gpus and len(others) % gpus == 0 and len(kind) % gpus else kind


def _card(nic: Rail) -> str:
    return nic.pci.rpartition(".")[0] if nic.pci else nic.name


def model_of(facts: Facts, nic: Rail) -> tuple[str | None, ...] | None:
    port = port_of(facts, nic)
    return (port["vendor_id"], port["device_id"], port["link_layer"]) if port else None


def _compute_interfaces(facts: Facts, nics: list[Rail]) -> list[Rail]:
    """The fastest interfaces, without the management link where there is another."""
    usable = [nic for nic in nics if nic.up and not LEADS_NOWHERE.match(nic.name)]
    fastest = max((nic.rate_gbps or 0 for nic in usable), default=0)
    usable = [nic for nic in usable if (nic.rate_gbps or 0) == fastest]
    management = facts["management"] and facts["management"]["interface"]
    return [nic for nic in usable if nic.name != management] or usable


def routable_gid(port: RdmaPort) -> int | None:
    """The index of the RoCE v2 GID to use: IPv4 where there is one, and never link-local."""
    best = None
    for entry in port["gids"]:
        if entry["type"] == "RoCE v2" and (version := _routable_version(entry["gid"])):
            candidate = (version, entry["netdev"] != port["netdev"], entry["index"])
            if best is None or candidate < best:
                best = candidate
    return best[2] if best else None


def _routable_version(gid: str) -> int | None:
    if gid.startswith(_IPV4):
        return None if gid.startswith(_IPV4_LINK_LOCAL) else 4
    return None if gid.startswith(_IPV6_LINK_LOCAL) else _parsed_version(gid)


@lru_cache(maxsize=2**17)  # every check asks again, for each port of each host
def _parsed_version(gid: str) -> int | None:
    address = gid_address(gid)
    return None if address.is_link_local else address.version


@lru_cache(maxsize=256)
def gid_address(gid: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.IPv6Address(bytes.fromhex(gid.replace(":", "")))
    return address.ipv4_mapped or address


def subnet(facts: Facts, port: RdmaPort) -> str | None:
    """The network of a port's address. Where no route tells its size, it is taken for a /24."""
    index = routable_gid(port) if port["link_layer"] == "Ethernet" else 0
    gid = next((entry["gid"] for entry in port["gids"] if entry["index"] == index), None)
    if gid is None:
        return None
    if not gid.startswith(_IPV4):
        return f"{gid[:19]}::/64"
    octets = bytes.fromhex(gid[len(_IPV4) :].replace(":", ""))
    address, narrowest, its_length = int.from_bytes(octets, "big"), None, 0
    for route in facts["routes"]:
        if route["interface"] == port["netdev"]:
            first, last, length = _span(route["network"])
            if first <= address <= last and length > its_length:
                narrowest, its_length = route["network"], length
    return narrowest or f"{octets[0]}.{octets[1]}.{octets[2]}.0/24"


@lru_cache(maxsize=1024)
def _span(network: str) -> tuple[int, int, int]:
    """Its first and last address, and the length of its prefix."""
    parsed = ipaddress.ip_network(network)
    return int(parsed.network_address), int(parsed.broadcast_address), parsed.prefixlen
