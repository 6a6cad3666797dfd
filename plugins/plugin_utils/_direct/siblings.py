"""A host's other tasks, where one is started for each GPU. The first does the work for all.

The others must stay until it ends, because Slurm can be set to end a step soon after its first task does.
"""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .placement import Placement

_LATE_S = 10


def _name(place: Placement) -> str:
    return f"\0gpufleet.preflight.{place.key}.{place.host}"[:100]


@contextmanager
def hold_siblings(place: Placement) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as door:
        if place.local_tasks > 1:
            os.sched_setaffinity(0, range(os.cpu_count() or 1))  # their CPUs too; the kernel keeps us within the job's
            door.bind(_name(place))
            door.listen(place.local_tasks)
        try:
            yield
        finally:
            door.settimeout(_LATE_S)
            with suppress(OSError):
                for __ in range(place.local_tasks - 1):
                    door.accept()[0].close()


def wait_for_first(place: Placement, *, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    with socket.socket(socket.AF_UNIX) as line, suppress(OSError):
        while line.connect_ex(_name(place)) and time.monotonic() < deadline:
            time.sleep(0.1)
        line.recv(1)
