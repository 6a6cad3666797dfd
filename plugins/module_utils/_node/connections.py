"""The bytes that each TCP connection of this host has received."""

from __future__ import annotations

import ipaddress
import socket
import struct
from typing import NamedTuple

from .netlink import ask_kernel

_SOCKET_DIAGNOSIS, _BY_FAMILY = 4, 20
_ESTABLISHED, _TCP_INFO = 1, 2
_REQUEST = struct.Struct("=BBBxI48x")  # inet_diag_req_v2
_PORTS = struct.Struct("!4xHH")
_SOCKET = struct.Struct("=8x16s16s28xI")  # the addresses and the inode in inet_diag_msg
_BYTES_RECEIVED = struct.Struct("=128xQ")  # in tcp_info


class Connection(NamedTuple):
    inode: int
    address: str
    peer: str
    ports: tuple[int, int]


def bytes_received() -> dict[Connection, int]:
    found = {}
    for family in (socket.AF_INET, socket.AF_INET6):
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_TCP_INFO - 1), 1 << _ESTABLISHED)
        for fixed, attributes in ask_kernel(_SOCKET_DIAGNOSIS, _BY_FAMILY, request, _SOCKET.size):
            own, peer, inode = _SOCKET.unpack(fixed)
            connection = Connection(inode, _address(family, own), _address(family, peer), _PORTS.unpack_from(fixed))
            info = attributes.get(_TCP_INFO, b"").ljust(_BYTES_RECEIVED.size, b"\0")
            (found[connection],) = _BYTES_RECEIVED.unpack_from(info)
    return found


def _address(family: int, packed: bytes) -> str:
    if family == socket.AF_INET:
        return socket.inet_ntoa(packed[:4])
    address = ipaddress.IPv6Address(packed)
    return str(address.ipv4_mapped or address)
