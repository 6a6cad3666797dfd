"""Each rank of one host sends to its counterpart on another, under the job's own environment."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....module_utils._core.records import Json
from . import allreduce, transfer
from .harness import Rank

Hop = tuple[int, int]  # the sending and the receiving host, by their position in the trial


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    return rank.sweep(
        sizes_bytes, lambda size: both_ways(rank, size, [(0, 1)]), probe=partial(allreduce.operation, rank)
    )


def both_ways(rank: Rank, size_bytes: int, hops: Sequence[Hop]) -> list[Json]:
    """These hops run at once, so no two may share a host."""
    return _one_way(rank, size_bytes, hops) + _one_way(rank, size_bytes, [(to, source) for source, to in hops])


def _one_way(rank: Rank, size_bytes: int, hops: Sequence[Hop]) -> list[Json]:
    first, host = rank.first_ranks, rank.host
    local = rank.rank - first[host]
    hop = next((hop for hop in hops if host in hop and local < min(rank.ranks_by_host[end] for end in hop)), None)
    if hop is None:
        rank.sample(transfer.operation(rank, size_bytes))
    elif hop[0] == host:
        rank.sample(transfer.operation(rank, size_bytes, to=first[hop[1]] + local))
    else:
        return [{**rank.sample(transfer.operation(rank, size_bytes, source=first[hop[0]] + local)), "hop": hop}]
    return []
