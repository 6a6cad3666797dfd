"""Count and name the routers between rail addresses, as tracepath does: by UDP, and without root."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import random
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from ....module_utils._core.records import Json, Rail
from ....module_utils._core.routes import RailRoute
from ....module_utils._node.interfaces import ethernet_address

_Target = tuple[str, int]
_PROBE = struct.Struct("!8sI")  # the run's token, and the sender's number
_FULL_TTL = 64
_AGAIN_AFTER_S = 0.03  # a router may drop the first packet to a host while it resolves that host's address
_ANSWER_WITHIN_S, _LOOK_EVERY_S = 0.25, 0.005
_MOST_AT_ONCE = 4096
_EXTENDED_ERROR = struct.Struct("=IBB10x")  # errno, origin and ICMP type; the router's socket address follows


class _Version(NamedTuple):
    """Linux's numbers for one IP version. Python names only some of them."""

    family: socket.AddressFamily
    level: int
    ttl: int
    receive_ttl: int
    receive_errors: int
    time_exceeded: tuple[int, int]  # an error's origin and ICMP type
    router: slice  # its address within an error


_VERSIONS = {
    4: _Version(socket.AF_INET, socket.IPPROTO_IP, socket.IP_TTL, 12, 11, (2, 11), slice(20, 24)),
    6: _Version(socket.AF_INET6, socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 51, 25, (3, 3), slice(24, 40)),
}


def rail_addresses(rails: Sequence[Rail]) -> dict[str, RailRoute]:
    """By rail, for those that may be routed."""
    found = {}
    for rail in rails:
        if rail.netdev and (address := ethernet_address(Path("/"), rail.netdev)):
            found[rail.label] = RailRoute(address=str(address.ip), network=str(address.network))
    return found


class HopProbes:
    """Does what the leader asks, on one rail at a time."""

    def __init__(self, rails: Sequence[Rail], *, secret: str, ports: Sequence[int]) -> None:
        self._interfaces = {rail.label: rail.netdev for rail in rails if rail.netdev}
        self._token = hmac.digest(secret.encode(), b"hop probe", "sha256")[:8]
        self._ports = ports
        self._nics: dict[str, _Nic] = {}

    async def answer(self, question: Json) -> Json:
        step, label = question["step"], question["rail"]
        if step == "open":
            return self._open(label, question["address"])
        nic = self._nics[label]
        if step == "send":
            await nic.send(_targets(question), int(question["own"]))
        elif step == "hops":
            return {"hops": nic.take_hops()}
        elif step == "trace":
            return {"routers": await nic.trace(_targets(question), int(question["ttl"]))}
        elif step == "close":
            self._nics.pop(label).close()
        return {}

    def _open(self, label: str, address: str) -> Json:
        try:
            nic = self._nics[label] = _Nic(self._interfaces[label], address, self._token, self._ports)
        except OSError:  # such as that the address has gone; the rail's test will say so
            return {"port": None}
        return {"port": nic.port}


def _targets(question: Mapping[str, Sequence[_Target]]) -> list[_Target]:
    return [(str(ipaddress.ip_address(address)), int(port)) for address, port in question["targets"]]


class _Nic:
    """One socket exchanges probes with other hosts. The other sends those that expire, and gets the routers' errors."""

    def __init__(self, interface: str, address: str, token: bytes, ports: Sequence[int]) -> None:
        self._version, self._token = _VERSIONS[ipaddress.ip_address(address).version], token
        self._hops: dict[int, int] = {}  # by sender, the routers on its way here
        self._routers: dict[_Target, str] = {}
        with ExitStack() as closing:
            self._listener = closing.enter_context(self._socket(interface, self._version.receive_ttl))
            self._tracer = closing.enter_context(self._socket(interface, self._version.receive_errors))
            self._listener.setsockopt(self._version.level, self._version.ttl, _FULL_TTL)
            self._listener.bind((address, random.randint(*ports) if ports else 0))
            self._tracer.bind((address, 0))
            closing.pop_all()
        self.port: int = self._listener.getsockname()[1]
        asyncio.get_running_loop().add_reader(self._listener, self._receive)

    def _socket(self, interface: str, option: int) -> socket.socket:
        made = socket.socket(self._version.family, socket.SOCK_DGRAM)
        made.setblocking(False)
        made.setsockopt(self._version.level, option, 1)
        with suppress(PermissionError):  # before Linux 5.7; the source address then chooses the route, as for RoCE
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        return made

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        self._tracer.close()

    async def send(self, targets: Sequence[_Target], number: int) -> None:
        probe = _PROBE.pack(self._token, number)
        for __ in range(2):
            for target in targets:
                with suppress(OSError):
                    self._listener.sendto(probe, target)
            await asyncio.sleep(_AGAIN_AFTER_S)

    def _receive(self) -> None:
        with suppress(OSError):  # such as that nothing more has come
            for __ in range(_MOST_AT_ONCE):
                data, about, *__rest = self._listener.recvmsg(64, 64)
                if len(data) == _PROBE.size and data.startswith(self._token) and about:
                    (ttl,) = struct.unpack("=i", about[0][2])
                    self._hops[_PROBE.unpack(data)[1]] = _FULL_TTL - ttl

    def take_hops(self) -> list[tuple[int, int]]:
        """Each sender that was heard since the last time, and the number of routers on its way."""
        self._receive()
        hops, self._hops = self._hops, {}
        return list(hops.items())

    async def trace(self, targets: Sequence[_Target], ttl: int) -> list[str | None]:
        """The router at which each probe expired. A target that is given again takes the same path."""
        self._tracer.setsockopt(self._version.level, self._version.ttl, ttl)
        for target in targets:
            self._send_to_expire(target)
        deadline = time.monotonic() + _ANSWER_WITHIN_S
        self._read_errors()
        while time.monotonic() < deadline and not all(target in self._routers for target in targets):
            await asyncio.sleep(_LOOK_EVERY_S)
            self._read_errors()
        return [self._routers.get(target) for target in targets]

    def _send_to_expire(self, target: _Target) -> None:
        """An error for an earlier probe fails the next send, so that one is made again."""
        for __ in range(2):
            self._read_errors()
            with suppress(OSError):
                self._tracer.sendto(self._token, target)
                return

    def _read_errors(self) -> None:
        with suppress(OSError):  # such as that nothing more has come
            for __ in range(_MOST_AT_ONCE):
                __data, about, __flags, target = self._tracer.recvmsg(64, 256, socket.MSG_ERRQUEUE)
                error = about[0][2]
                if _EXTENDED_ERROR.unpack_from(error)[1:] == self._version.time_exceeded:
                    self._routers[target[:2]] = str(ipaddress.ip_address(error[self._version.router]))
