"""Send and receive between two hosts over one NIC each, one direction at a time."""

from __future__ import annotations

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json
from ....module_utils._node import tcp
from ..harness import Rank, sample, verify

_LEAST_SEGMENTS = 200  # with fewer, the data went by RDMA and the sockets carried only its bookkeeping


def measure(rank: Rank, size_bytes: int) -> list[Json]:
    both = [_one_way(rank, size_bytes, sender) for sender in (0, 1)]
    # Only the receiver's clock counts: a send returns as soon as its data is queued.
    return [both[1 - rank.rank]]


def _one_way(rank: Rank, size_bytes: int, sender: int) -> Json:
    expected = rank.pattern(size_bytes) + sender
    sending = rank.rank == sender
    buffer = expected if sending else torch.empty_like(expected)
    message = dist.P2POp(dist.isend if sending else dist.irecv, buffer, 1 - rank.rank)
    counts = []

    def clear() -> None:
        if not sending:
            buffer.zero_()

    def block(count: int) -> None:
        for request in dist.batch_isend_irecv([message] * count):
            request.wait()

    def check() -> None:
        verify(buffer, expected)
        counts.append(tcp.segments())  # first after the warm-up, in which TCP overshoots on a healthy link too

    time_s = rank.time_one(block, before=clear, verify=check)
    # BBR keeps its speed under a loss that would ruin RDMA, so loss has to be measured by itself.
    again, sent = (last - first for first, last in zip(counts[0], counts[-1]))
    share = rank.agree_on_most(again / sent if sending and sent >= _LEAST_SEGMENTS else -1)
    return {**sample(size_bytes, time_s, 1), "sender": sender, "retransmitted": share if share >= 0 else None}
