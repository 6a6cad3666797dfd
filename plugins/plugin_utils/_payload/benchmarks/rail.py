"""Send and receive between two hosts over one NIC each, one direction at a time and then both at once."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ....module_utils._core.records import Json
from ....module_utils._core.suite import DUPLEX, bandwidths
from ....module_utils._node import tcp
from . import transfer
from .harness import Rank, standing_for

_LEAST_SEGMENTS = 200  # of fewer, one that is sent again would be too large a share


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    planned_bytes = sizes_bytes[-1]
    size_bytes = rank.affordable(planned_bytes, partial(transfer.shift, rank))
    if rank.options["hold_s"]:
        return standing_for(planned_bytes, size_bytes, [_hold(rank, size_bytes)])
    both = [_one_way(rank, size_bytes, sender) for sender in (0, 1)]
    # Only the receiver's clock counts: a send returns as soon as its data is queued.
    sample = both[1 - rank.rank]
    sample[DUPLEX.name] = size_bytes / rank.time(transfer.exchange(rank, size_bytes)) / 1e9
    return standing_for(planned_bytes, size_bytes, [sample])


def _hold(rank: Rank, size_bytes: int) -> Json:
    """In a soak: both directions at once, for the whole cycle."""
    operation, ends = transfer.exchange(rank, size_bytes), time.monotonic() + rank.options["hold_s"]
    times_s = [rank.time(operation)]
    while not rank.agree_on_most(time.monotonic() >= ends):
        times_s.append(rank.time(operation))
    return {**bandwidths(size_bytes, statistics.median_low(times_s), 1), "hop": (rank.rank, 1 - rank.rank)}


def _one_way(rank: Rank, size_bytes: int, sender: int) -> Json:
    sending = rank.rank == sender
    operation = transfer.operation(rank, size_bytes, **{"to" if sending else "source": 1 - rank.rank})
    counts = []

    def check() -> None:
        operation.verify()
        counts.append(tcp.segments())  # first after the warm-up, in which TCP overshoots on a healthy link too

    sample = rank.sample(replace(operation, verify=check))
    # BBR keeps its speed under a loss that would ruin RDMA, so loss has to be measured by itself.
    lost, sent = (last - first for first, last in zip(counts[0], counts[-1]))
    lost = max(0, lost)  # the warm-up's duplicates may be reported after it
    counted = rank.options["sockets"] and sending and sent >= _LEAST_SEGMENTS
    share = rank.agree_on_most(lost / sent if counted else -1)
    return {**sample, "hop": (sender, 1 - sender), "retransmitted": share if share >= 0 else None}
