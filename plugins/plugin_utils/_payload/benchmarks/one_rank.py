"""One rank's part in a trial, inside a worker."""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Callable

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json, from_json
from ....module_utils._core.suite import SPECS
from ....module_utils._node.affinity import bind_near
from ....module_utils._node.ports import listening_socket
from . import devices
from .devices import NEVER
from .harness import ELEMENT_BYTES, Rank, measure_collective, verify
from .line import Line, Order, Turn

_LARGE_BYTES_PER_RANK = 32 * 1024  # several jumbo frames


def _module_of(test: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{test}")


def benchmark(test: str) -> Callable[[Rank, Sequence[int]], list[Json]]:
    """Its module gives `measure`, for one rank's samples, or else a collective's `operation`."""
    module = _module_of(test)
    return getattr(module, "measure", None) or partial(measure_collective, module.operation)


def run(order: Order, line: Line) -> None:
    """Returns once the runner has ended the trial."""
    os.environ.update(order.env)
    bind_near(Path("/"), order.pci)
    device = devices.open_device(order.device)
    rank = Rank(order.rank, sum(order.ranks_by_host), device, line, order.ranks_by_host, order.options)
    together = SPECS[order.test].makes_communicator
    store = _host_store(order.address, order.ports, rank.size) if together and rank.rank == 0 else None
    line.send(store_port=store.port if store else None)
    first_rank = line.receive()
    if together:
        rank.begin("init")
        _connect(rank, store or dist.TCPStore(first_rank["address"], first_rank["port"], rank.size, False, NEVER))
        line.wait_for("quiet")
        rank.begin_first_operation()
        rank.agree_on_most(0)  # every host is quiet
    rank.begin("measure")
    if not order.in_turns:
        line.send(result={"samples": benchmark(order.test)(rank, order.sizes_bytes)})
        line.receive()
    elif hasattr(_module_of(order.test), "Link"):
        _stream_in_turns(rank, order)
    else:
        _measure_in_turns(rank, order)
    if together:
        rank.begin("measure")
        # Nobody closes a connection that another still reads. The tensor must outlive the group: in torch 2.7,
        # gloo's thread needs the GIL to free one, and the group's destructor holds the GIL while it waits for that.
        farewell = torch.zeros(1, device=device)
        dist.all_reduce(farewell)
        farewell.item()
        dist.destroy_process_group()
    devices.release(device)


def _stream_in_turns(rank: Rank, order: Order) -> None:
    link = _module_of(order.test).Link(rank, order.sizes_bytes)
    rank.line.send(result={"turn_s": link.turn_s, "size_bytes": link.size_bytes})
    for turn in _turns(rank):
        rank.line.send(result={"samples": link.send(turn.senders, turn.turn_s)})


def _measure_in_turns(rank: Rank, order: Order) -> None:
    """The first turn measures every size, and a later one only the largest."""
    measure, sizes_bytes = benchmark(order.test), order.sizes_bytes
    rank.line.send(result={})
    for __ in _turns(rank):
        rank.line.send(result={"samples": measure(rank, sizes_bytes)})
        sizes_bytes = sizes_bytes[-1:]


def _turns(rank: Rank) -> Iterator[Turn]:
    """Each one as it starts. In between, this process sleeps with no operation pending, so nothing can time out."""
    while "start_s" in (message := rank.line.receive()):
        turn = from_json(Turn, message)
        rank.begin("measure")
        rank.agree_on_most(0)  # a rank that is told late must not count as a slow link
        time.sleep(max(0, turn.start_s - time.monotonic()))
        yield turn


def _connect(rank: Rank, store: dist.TCPStore) -> None:
    dist.init_process_group(
        devices.backend_for(rank.device),
        store=store,
        rank=rank.rank,
        world_size=rank.size,
        timeout=NEVER,
        pg_options=devices.group_options(rank.device, rank.options["communicator"]),
        device_id=rank.device if rank.device.type == "cuda" else None,  # connects now, within this phase's deadline
    )
    # A path with too small an MTU passes the first and hangs on the second.
    for phase, size_bytes in (("small message", ELEMENT_BYTES), ("large message", _LARGE_BYTES_PER_RANK * rank.size)):
        rank.begin(phase)
        ones = torch.ones(size_bytes // ELEMENT_BYTES, device=rank.device)
        dist.all_reduce(ones)
        verify(ones, torch.full_like(ones, rank.size))


def _host_store(address: str, ports: Sequence[int], ranks: int) -> dist.TCPStore:
    # Given no socket, the store would listen on every address.
    listener = listening_socket(address, ports, backlog=max(128, ranks))
    port = listener.getsockname()[1]
    store = partial(dist.TCPStore, address, port, ranks, True, NEVER, False, master_listen_fd=listener.detach())
    try:
        return store()
    except NotImplementedError:  # in torch 2.7, only the older kind of store takes a socket
        return store(use_libuv=False)
