"""Whether the job moves real traffic on this host's rails.

Every link carries chatter: LLDP, pings, monitoring and keep-alives. So a link's own counter must move a lot. A job
that sends less is seen on its own TCP connections, which nobody else's chatter reaches.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.facts import Facts
from ....module_utils._core.records import Rail
from ....module_utils._node import interfaces, rdma
from ....module_utils._node.connections import bytes_received
from .processes import descendants

# In bytes a second.
_LEAST_ON_A_LINK = 1_000_000
_LEAST_BY_RDMA = 50_000
_LEAST_ON_OWN_CONNECTIONS = 256  # above the keep-alives of NCCL's RAS
# torchrun and torch poll their stores even while the job hangs.
_USUAL_STORE_PORTS = (29400, 29500)


class TrafficMeter:
    def __init__(self, facts: Facts, rails: Sequence[Rail], *, master_port: int, root: Path = Path("/")) -> None:
        self._root, self._rails = root, rails
        self._store_ports = {master_port, *_USUAL_STORE_PORTS}
        netdevs = {rail.netdev for rail in rails}
        self._addresses = {
            address for item in facts["interfaces"] if item["name"] in netdevs for address in item["addresses"]
        }
        self._read_s = time.monotonic()
        self._counters = self._read_counters()
        self._received: dict[int, int] | None = None

    def has_moved(self) -> bool:
        """Since the last call."""
        before_s, self._read_s = self._read_s, time.monotonic()
        elapsed_s = self._read_s - before_s
        if self._a_counter_has_moved(elapsed_s):
            self._received = None  # a busy job is spared the search for its connections
            return True
        return self._own_bytes() >= _LEAST_ON_OWN_CONNECTIONS * elapsed_s

    def _a_counter_has_moved(self, elapsed_s: float) -> bool:
        before, self._counters = self._counters, self._read_counters()
        for (name, least_rate), count in self._counters.items():
            if count - before.get((name, least_rate), count) >= least_rate * elapsed_s:
                return True
        return False

    def _read_counters(self) -> dict[tuple[str, int], int]:
        """The bytes sent, by device and the least rate that counts on it."""
        counters = {}
        for rail in self._rails:
            if rail.netdev:
                counters[rail.netdev, _LEAST_ON_A_LINK] = interfaces.bytes_sent(self._root, rail.netdev)
            for device in rail.devices:
                counters[f"{device}:{rail.port}", _LEAST_BY_RDMA] = rdma.bytes_sent(self._root, device, rail.port)
        return {key: count for key, count in counters.items() if count is not None}

    def _own_bytes(self) -> int:
        """What the job's processes have received from other hosts over a rail."""
        sockets = _sockets_of(descendants(os.getpid()))
        before, self._received = self._received, {}
        for connection, count in bytes_received().items():
            is_on_a_rail = connection.address in self._addresses and connection.peer not in self._addresses
            if connection.inode in sockets and is_on_a_rail and self._store_ports.isdisjoint(connection.ports):
                self._received[connection.inode] = count
        if before is None:
            return 0
        return sum(count - before.get(inode, 0) for inode, count in self._received.items())


def _sockets_of(pids: Collection[int]) -> set[int]:
    inodes = set()
    for pid in pids:
        with suppress(OSError):  # it has just ended
            for entry in os.scandir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    kind, __, inode = os.readlink(entry).partition(":")
                    if kind == "socket":
                        inodes.add(int(inode.strip("[]")))
    return inodes
