"""Network interfaces, and the one on which hosts find each other."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
from pathlib import Path

from .._core.errors import PreflightError, nearest
from .._core.facts import Interface, Management, Route
from . import netlink, sysfs

_ETHERNET = 1  # an interface's type


def read_interfaces(root: Path) -> list[Interface]:
    ipv4, ipv6, interfaces = netlink.addresses(), _global_ipv6(root), []
    for entry in sysfs.children(root / "sys/class/net"):
        if not entry.is_dir():
            continue
        state, pci_path = sysfs.text(entry / "operstate"), sysfs.pci_path(entry / "device")
        # A virtual interface reports a made-up speed.
        speed_mbps = (sysfs.integer(entry / "speed") or 0) if pci_path or (entry / "bonding").exists() else 0
        interfaces.append(
            Interface(
                name=entry.name,
                index=sysfs.integer(entry / "ifindex"),
                up=state == "up" or (state == "unknown" and sysfs.integer(entry / "carrier") == 1),
                state=state,
                mtu=sysfs.integer(entry / "mtu"),
                rate_gbps=speed_mbps / 1000 if speed_mbps > 0 else None,
                addresses=ipv4.get(entry.name, []) + [str(each.ip) for each in ipv6.get(entry.name, ())],
                carrier_changes=carrier_changes(root, entry.name),
                pci=pci_path[-1] if pci_path else None,
                pci_path=pci_path,
            )
        )
    return interfaces


def _global_ipv6(root: Path) -> dict[str, list[ipaddress.IPv6Interface]]:
    """By interface."""
    table = sysfs.text(root / "proc/net/if_inet6") or ""
    found: dict[str, list[ipaddress.IPv6Interface]] = {}
    for digits, length, name in re.findall(r"^([0-9a-f]{32}) \w+ ([0-9a-f]{2}) 00 \w+ +(\S+)$", table, re.MULTILINE):
        found.setdefault(name, []).append(ipaddress.IPv6Interface((int(digits, 16), int(length, 16))))
    return found


def ethernet_address(root: Path, name: str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface | None:
    """IPv4 where it has one, as for its GID. None on another link layer, such as InfiniBand."""
    if sysfs.integer(root / "sys/class/net" / name / "type") != _ETHERNET:
        return None
    for address in netlink.addresses_with_subnets().get(name, ()):
        if not address.is_link_local:
            return address
    return next(iter(_global_ipv6(root).get(name, ())), None)


def read_routes(root: Path) -> list[Route]:
    """The main IPv4 table, in the kernel's order."""
    row = r"^(\S+)\s+([0-9A-F]{8})(?:\s+\S+){4}\s+([0-9]{1,10})\s+([0-9A-F]{8})\s"
    return [
        Route(
            interface=name,
            network=str(ipaddress.IPv4Network((socket.ntohl(int(to, 16)), bin(int(mask, 16)).count("1")), False)),
            metric=int(metric),
        )
        for name, to, metric, mask in re.findall(row, sysfs.text(root / "proc/net/route") or "", re.MULTILINE)
    ]


def find_management(
    root: Path, interfaces: list[Interface], chosen: str | None, reached_at: str | None
) -> Management | None:
    """The user's choice, else where the controller reached us, else the default route, else any that is up."""
    usable = {item["name"]: item["addresses"] for item in interfaces if item["up"] and item["addresses"]}
    if chosen:
        if chosen not in usable:
            raise PreflightError(
                f"the management interface '{chosen}' is not up with an address. {nearest(chosen, usable)}"
            )
        return Management(interface=chosen, address=usable[chosen][0])
    outward = {name: addresses for name, addresses in usable.items() if name != "lo"}
    for address in (*os.environ.get("SSH_CONNECTION", "").split()[2:3], reached_at):
        for name, addresses in outward.items():
            if address and address in addresses:
                return Management(interface=name, address=address)
    routes = sorted(read_routes(root), key=lambda route: route["metric"])
    defaults = [route["interface"] for route in routes if route["network"] == "0.0.0.0/0"]
    for name in (*defaults, *outward, "lo"):
        if name in usable:
            return Management(interface=name, address=usable[name][0])
    return None


def bytes_sent(root: Path, name: str) -> int | None:
    return sysfs.integer(root / "sys/class/net" / name / "statistics/tx_bytes")


def carrier_changes(root: Path, name: str) -> int | None:
    return sysfs.integer(root / "sys/class/net" / name / "carrier_changes")
