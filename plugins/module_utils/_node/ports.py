"""Listen on a TCP port that the user allows."""

from __future__ import annotations

import errno
import random
import socket
from collections.abc import Sequence


def listening_socket(address: str, ports: Sequence[int], *, backlog: int = 128) -> socket.socket:
    """An empty address stands for all of this host's. `ports` has the first and the last; empty allows any."""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    candidates = list(range(ports[0], ports[-1] + 1)) if ports else [0]
    random.shuffle(candidates)
    for port in candidates:
        try:
            return socket.create_server((address, port), family=family, backlog=backlog, dualstack_ipv6=both)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or len(candidates) == 1:
                raise
    raise OSError(errno.EADDRINUSE, f"All of preflight_ports ({ports[0]}-{ports[-1]}) are in use")
