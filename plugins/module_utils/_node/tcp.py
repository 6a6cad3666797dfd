"""What the kernel knows of TCP sockets."""

from __future__ import annotations

import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

from . import sysfs

_TCP_INFO = struct.Struct("100xI52xI")  # tcpi_total_retrans and tcpi_data_segs_out


def segments() -> tuple[int, int]:
    """How many this process has sent again, and how many in all."""
    again = sent = 0
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError, struct.error):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as copy:
                    counts = _TCP_INFO.unpack(copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))
                again, sent = again + counts[0], sent + counts[1]
    return again, sent


def is_listening(port: int) -> bool:
    tables = (sysfs.text(Path("/proc/net", name)) or "" for name in ("tcp", "tcp6"))
    return any(re.search(rf":{port:04X} 0+:0000 0A ", table) for table in tables)
