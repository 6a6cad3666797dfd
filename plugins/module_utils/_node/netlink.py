"""IPv4 addresses and source-based routes, which only the kernel's netlink socket shows."""

from __future__ import annotations

import ipaddress
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from .._core.facts import Route

_GET_ADDRESSES, _GET_ROUTES, _GET_RULES = 22, 26, 34
_DUMP_REQUEST, _ERROR, _DONE = 0x301, 2, 3
_HEADER = struct.Struct("=IHHII")
_ADDRESS_BYTES, _ROUTE_BYTES = 8, 12  # of the fixed part of a message; a rule's is as a route's
_DESTINATION, _SOURCE, _LOCAL_ADDRESS, _INTERFACE, _METRIC, _TABLE = 1, 2, 2, 4, 6, 15


def addresses() -> dict[str, list[str]]:
    """By interface, the primary one first."""
    return {name: [str(each.ip) for each in own] for name, own in addresses_with_subnets().items()}


def addresses_with_subnets() -> dict[str, list[ipaddress.IPv4Interface]]:
    names = dict(socket.if_nameindex())
    found: dict[str, list[ipaddress.IPv4Interface]] = {}
    for fixed, attributes in _dump(_GET_ADDRESSES, _ADDRESS_BYTES):
        name = names.get(_number(fixed[4:8]))
        if name and _LOCAL_ADDRESS in attributes:
            found.setdefault(name, []).append(ipaddress.IPv4Interface((attributes[_LOCAL_ADDRESS], fixed[1])))
    return found


def source_routes() -> list[Route]:
    """Those that a rule selects for packets from an address of the route's own interface."""
    rules = [
        (_network(attributes[_SOURCE], fixed[2]), attributes.get(_TABLE))
        for fixed, attributes in _dump(_GET_RULES, _ROUTE_BYTES)
        if _SOURCE in attributes
    ]
    names, own = dict(socket.if_nameindex()), addresses()
    routes = []
    for fixed, attributes in _dump(_GET_ROUTES, _ROUTE_BYTES) if rules else ():
        name = names.get(_number(attributes.get(_INTERFACE)), "")
        sources = [source for source, table in rules if table == attributes.get(_TABLE)]
        if any(ipaddress.IPv4Address(address) in source for source in sources for address in own.get(name, ())):
            network = _network(attributes.get(_DESTINATION, bytes(4)), fixed[1])
            routes.append(Route(interface=name, network=str(network), metric=_number(attributes.get(_METRIC))))
    return routes


def _network(address: bytes, length: int) -> ipaddress.IPv4Network:
    return ipaddress.IPv4Network((address, length), strict=False)


def _number(value: bytes | None) -> int:
    return int(struct.unpack("=I", value)[0]) if value else 0


def _dump(kind: int, fixed_bytes: int) -> Iterator[tuple[bytes, dict[int, bytes]]]:
    return ask_kernel(socket.NETLINK_ROUTE, kind, bytes([socket.AF_INET]).ljust(fixed_bytes, b"\0"), fixed_bytes)


def ask_kernel(protocol: int, kind: int, request: bytes, fixed_bytes: int) -> Iterator[tuple[bytes, dict[int, bytes]]]:
    """Each message's fixed part, and its attributes. A sandbox may allow none."""
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as link:
        link.send(_HEADER.pack(_HEADER.size + len(request), kind, _DUMP_REQUEST, 1, 0) + request)
        while reply := link.recv(2**16):
            while reply:
                length, answer, *__ = _HEADER.unpack_from(reply)
                if answer in (_ERROR, _DONE):
                    return
                body, reply = reply[_HEADER.size : length], reply[_padded(length) :]
                yield body[:fixed_bytes], _attributes(body[fixed_bytes:])


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        length, kind = struct.unpack_from("=HH", data)
        found[kind], data = data[4:length], data[_padded(length) :]
    return found


def _padded(length: int) -> int:
    return (length + 3) // 4 * 4
