"""Send and receive between ranks, for the tests that are made of that."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .harness import Operation, Rank, receiving


def operation(rank: Rank, size_bytes: int, *, to: int | None = None, source: int | None = None) -> Operation:
    """Peers go by their rank in the whole trial. With neither, this rank only keeps in step with the others."""
    pattern = rank.pattern(size_bytes)
    result = torch.empty_like(pattern)
    messages = [dist.P2POp(dist.isend, pattern + dist.get_rank(), to, rank.group)] if to is not None else []
    messages += [dist.P2POp(dist.irecv, result, source, rank.group)] if source is not None else []

    def run(count: int) -> None:
        for request in dist.batch_isend_irecv(messages * count) if messages else ():
            request.wait()

    return Operation(size_bytes, run) if source is None else receiving(result, pattern + source, size_bytes, run)


def shift(rank: Rank, size_bytes: int, step: int = 1) -> Operation:
    """Every rank sends to the next, as pipeline stages do."""
    ranks = dist.get_process_group_ranks(rank.group or dist.group.WORLD)
    if rank.size == 1:
        return operation(rank, size_bytes)
    to, source = (ranks[(rank.rank + offset) % rank.size] for offset in (step, -step))
    return operation(rank, size_bytes, to=to, source=source)


def exchange(rank: Rank, size_bytes: int) -> Operation:
    """The two ranks of a trial send to each other at once."""
    other, pattern = 1 - rank.rank, rank.pattern(size_bytes)
    result = torch.empty_like(pattern)
    send, receive = dist.P2POp(dist.isend, pattern + rank.rank, other), dist.P2POp(dist.irecv, result, other)

    def run(count: int) -> None:
        # Gloo sends once the receiver has said that it is ready. Behind data, that word would make them take turns.
        for request in dist.batch_isend_irecv([receive] * count + [send] * count):
            request.wait()

    return receiving(result, pattern + other, size_bytes, run)
