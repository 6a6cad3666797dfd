"""What the kernel knows of TCP sockets."""

from __future__ import annotations

import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import sysfs

# tcpi_total_retrans, tcpi_data_segs_in, tcpi_data_segs_out and tcpi_dsack_dups
_TCP_INFO = struct.Struct("100xI48xII56xI")


class Segments(NamedTuple):
    sent: int = 0
    arrived: int = 0
    retransmitted: int = 0
    duplicates: int = 0  # the retransmissions that were needless, as the receiver has reported

    def since(self, before: Segments) -> Segments:
        return Segments(*(now - then for now, then in zip(self, before)))

    def lost(self, arrived_at_the_receiver: int | None = None) -> int:
        """TCP also sends again what was only late. Without reports of duplicates, the arrivals show that."""
        lost = self.retransmitted - self.duplicates
        if arrived_at_the_receiver is not None:
            lost = min(lost, self.sent - arrived_at_the_receiver)
        return max(0, lost)  # the duplicates of the transfer before may be reported only now


def segments() -> Segments:
    """Those that carried data, on all of this process's sockets."""
    counts = [Segments()]
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as copy:
                    info = _info(copy).ljust(_TCP_INFO.size, b"\0")
                retransmitted, arrived, sent, duplicates = _TCP_INFO.unpack(info)
                counts.append(Segments(sent, arrived, retransmitted, duplicates))
    return Segments(*map(sum, zip(*counts)))


def reports_duplicates() -> bool:
    """Whether this host reports them and counts such reports. Some tuning guides turn that off."""
    if not all(sysfs.integer(Path("/proc/sys/net/ipv4", name)) for name in ("tcp_sack", "tcp_dsack")):
        return False
    with socket.socket() as unconnected:
        return len(_info(unconnected)) == _TCP_INFO.size  # an old kernel's is shorter


def _info(connection: socket.socket) -> bytes:
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)


def is_listening(port: int) -> bool:
    tables = (sysfs.text(Path("/proc/net", name)) or "" for name in ("tcp", "tcp6"))
    return any(re.search(rf":{port:04X} 0+:0000 0A ", table) for table in tables)
