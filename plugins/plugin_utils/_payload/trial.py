"""One rank's part in a trial, inside a worker."""

from __future__ import annotations

import socket
from datetime import timedelta

import torch
import torch.distributed as dist

from ...module_utils._core.records import Json
from . import devices
from .benchmarks import BENCHMARKS
from .harness import ELEMENT_BYTES, Rank, verify
from .worker import Line

# The runner enforces every deadline from outside. Torch's own must not fire first.
_NEVER = timedelta(days=1)
_LARGE_BYTES_PER_RANK = 32 * 1024  # several jumbo frames


def run(order: Json, line: Line) -> list[Json]:
    device = devices.open_device(order["device"])
    hosting = order["rank"] == 0
    store = _host_store(order["address"], order["ranks"]) if hosting else None
    line.send(store_port=store.port if store else None)
    meeting = line.receive()

    def begin(phase: str) -> None:
        line.send(phase=phase)

    begin("init")
    if store is None:
        store = dist.TCPStore(meeting["address"], meeting["port"], order["ranks"], False, _NEVER)
    dist.init_process_group(
        devices.backend_for(device),
        store=store,
        rank=order["rank"],
        world_size=order["ranks"],
        timeout=_NEVER,
        device_id=device if device.type == "cuda" else None,  # connects now, within this phase's deadline
    )
    rank = Rank(order["rank"], order["ranks"], device, begin)
    # A path with too small an MTU passes the first and hangs on the second.
    for phase, size_bytes in (("small message", ELEMENT_BYTES), ("large message", _LARGE_BYTES_PER_RANK * rank.size)):
        begin(phase)
        ones = torch.ones(size_bytes // ELEMENT_BYTES, device=device)
        dist.all_reduce(ones)
        verify(ones, torch.full_like(ones, rank.size))
    begin("measure")
    samples = [item for size_bytes in order["sizes_bytes"] for item in BENCHMARKS[order["test"]](rank, size_bytes)]
    begin("measure")
    rank.agree_on_most(0)  # nobody closes a connection that another still reads
    dist.destroy_process_group()
    return samples


def _host_store(address: str, ranks: int) -> dist.TCPStore:
    # Given no socket, the store would listen on every address.
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, 0), family=family, backlog=max(128, ranks))
    port = listener.getsockname()[1]
    return dist.TCPStore(address, port, ranks, True, _NEVER, wait_for_workers=False, master_listen_fd=listener.detach())
