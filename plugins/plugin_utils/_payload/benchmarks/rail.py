"""Send and receive between two hosts over one NIC each, one direction at a time."""

from __future__ import annotations

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json
from ..harness import Rank, sample, verify


def measure(rank: Rank, size_bytes: int) -> list[Json]:
    times = [_one_way(rank, size_bytes, sender) for sender in (0, 1)]
    # Only the receiver's clock counts: a send returns as soon as its data is queued.
    sender = 1 - rank.rank
    return [{**sample(size_bytes, times[sender], 1), "sender": sender}]


def _one_way(rank: Rank, size_bytes: int, sender: int) -> float:
    expected = rank.pattern(size_bytes) + sender
    sending = rank.rank == sender
    buffer = expected if sending else torch.empty_like(expected)
    message = dist.P2POp(dist.isend if sending else dist.irecv, buffer, 1 - rank.rank)

    def clear() -> None:
        if not sending:
            buffer.zero_()

    def block(count: int) -> None:
        for request in dist.batch_isend_irecv([message] * count):
            request.wait()

    return rank.time_one(block, before=clear, verify=lambda: verify(buffer, expected))
