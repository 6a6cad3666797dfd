"""What the kernel knows of TCP sockets."""

from __future__ import annotations

import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

from . import sysfs

_TCP_INFO = struct.Struct("100xI52xI56xI")  # tcpi_total_retrans, tcpi_data_segs_out and tcpi_dsack_dups


def segments() -> tuple[int, int]:
    """How many of this process's segments were lost, and how many it has sent in all.

    TCP also sends again what was only late or out of order, and the receiver then reports a duplicate.
    """
    lost = sent = 0
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as copy:
                    info = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
                again, out, duplicates = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))  # an old kernel's is short
                lost += again - duplicates
                sent += out
    return lost, sent


def is_listening(port: int) -> bool:
    tables = (sysfs.text(Path("/proc/net", name)) or "" for name in ("tcp", "tcp6"))
    return any(re.search(rf":{port:04X} 0+:0000 0A ", table) for table in tables)
