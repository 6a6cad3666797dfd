"""Which rail each NIC really reaches. Linux answers ARP on any interface, but a broadcast stays on its own wire."""

from __future__ import annotations

import asyncio
import hmac
import socket
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ....module_utils._core.records import Rail

_IP_PKTINFO = 8  # Python names it only from 3.12
_BEACON = struct.Struct("!8sIH")  # the group's token, the sender's number, and its rail's


class Beacons:
    """On both IP versions, since either may be off, and a strict rp_filter drops IPv4 from another rail's subnet."""

    def __init__(self, rails: Sequence[Rail], *, secret: str, group: str, port: int, number: int) -> None:
        self._rails, self._port, self._number = rails, port, number
        self._token = hmac.digest(secret.encode(), f"beacon {group}".encode(), "sha256")[:8]
        indexes = {name: index for index, name in socket.if_nameindex()}
        self._by_interface = {indexes[rail.netdev]: at for at, rail in enumerate(rails) if rail.netdev in indexes}
        self._heard: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))  # by NIC and sender
        self._sockets: list[socket.socket] = []
        for family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError):
                self._listen(family)

    def _listen(self, family: socket.AddressFamily) -> None:
        listener = socket.socket(family, socket.SOCK_DGRAM)
        self._sockets.append(listener)
        listener.setblocking(False)
        if family == socket.AF_INET:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            listener.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        else:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        listener.bind(("", self._port))
        asyncio.get_running_loop().add_reader(listener, self._take, listener)

    def send(self) -> None:
        for interface, rail in self._by_interface.items():
            beacon = _BEACON.pack(self._token, self._number, rail)
            leaving_by = [(socket.IPPROTO_IP, _IP_PKTINFO, struct.pack("=I8x", interface))]
            for sender in self._sockets:
                with suppress(OSError):
                    if sender.family == socket.AF_INET:
                        sender.sendmsg([beacon], leaving_by, 0, ("255.255.255.255", self._port))
                    else:
                        sender.sendto(beacon, ("ff02::1", self._port, 0, interface))

    def _take(self, listener: socket.socket) -> None:
        with suppress(OSError):  # such as that nothing more has come
            for __ in range(4096):
                data, about, *__rest = listener.recvmsg(64, 64)
                if len(data) == _BEACON.size and data.startswith(self._token) and about:
                    (interface,) = struct.unpack_from("=I", about[0][2], 0 if listener.family == socket.AF_INET else 16)
                    self._note(interface, *_BEACON.unpack(data)[1:])

    def _note(self, interface: int, sender: int, rail: int) -> None:
        if interface in self._by_interface and sender != self._number and rail < len(self._rails):
            self._heard[self._by_interface[interface]][sender].add(rail)

    def finish(self) -> dict[str, dict[str, int]]:
        """By NIC, the hosts that it heard on each rail. Where rails share one network, that says nothing."""
        for listener in self._sockets:
            self._take(listener)
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
        heard = {}
        for nic, senders in self._heard.items():
            on_one_rail = [self._rails[min(rails)].name for rails in senders.values() if len(rails) == 1]
            if 2 * len(on_one_rail) > len(senders):
                heard[self._rails[nic].name] = dict(Counter(on_one_rail))
        return heard
