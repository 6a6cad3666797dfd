"""Pass data round all ranks in both directions, then time each hop between hosts, so that a slow one is named."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....module_utils._core.records import Json
from . import p2p, transfer
from .harness import Rank


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    return rank.sweep(sizes_bytes, lambda size: _round_and_hops(rank, size), probe=partial(transfer.shift, rank))


def _round_and_hops(rank: Rank, size_bytes: int) -> list[Json]:
    samples = [
        {**rank.sample(transfer.shift(rank, size_bytes, step)), "variant": name}
        for name, step in (("forward", 1), ("backward", -1))
    ]
    hosts = len(rank.ranks_by_host)
    hops = [(host, (host + 1) % hosts) for host in range(hosts if hosts > 2 else 1)]
    closing = [hops.pop()] if hosts % 2 else []  # in an odd ring it touches a hop of each other turn
    for turn in filter(None, (hops[::2], hops[1::2], closing)):
        samples += p2p.both_ways(rank, size_bytes, turn)
    return samples
