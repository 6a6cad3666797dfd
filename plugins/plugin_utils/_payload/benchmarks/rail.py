"""Send and receive between two hosts over one NIC each, in one direction or in both at once."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from functools import partial

from ....module_utils._core.records import Json
from ....module_utils._core.suite import bandwidths
from ....module_utils._node import tcp
from . import transfer
from .harness import Rank, standing_for
from .stream import Stream

_LEAST_SEGMENTS = 200  # of fewer, one that is sent again would be too large a share


class Link:
    """A pair that is connected in both directions and warmed up, so that a turn only has to send."""

    def __init__(self, rank: Rank, sizes_bytes: Sequence[int]) -> None:
        self._rank, self._planned_bytes = rank, sizes_bytes[-1]
        self.size_bytes = rank.affordable(self._planned_bytes, partial(transfer.shift, rank))
        message_s = rank.time_once(transfer.exchange(rank, self.size_bytes))
        self._stream = Stream(rank, self.size_bytes, message_s)
        self.turn_s = self._stream.least_turn_s
        # Each host knows these only of itself, and both must take the same steps.
        self._counts_loss = not rank.agree_on_most(not rank.options["sockets"])
        self._counts_arrivals = self._counts_loss and bool(rank.agree_on_most(not tcp.reports_duplicates()))

    def send(self, senders: Sequence[int], turn_s: float) -> list[Json]:
        """Only the receiver gives a sample: a send returns as soon as its data is queued."""
        rank = self._rank
        # BBR keeps its speed under a loss that would ruin RDMA, so loss has to be measured by itself.
        before = tcp.segments() if self._counts_loss and len(senders) == 1 else None
        bytes_per_s = self._stream.run(senders, turn_s)
        lost_share = rank.agree_on_most(self._lost_share_since(before, is_sender=rank.rank in senders))
        if bytes_per_s is None:
            return []
        sample: Json = bandwidths(self.size_bytes, self.size_bytes / bytes_per_s, 1)
        sample["hop"] = (1 - rank.rank, rank.rank)
        if lost_share >= 0:
            sample["retransmitted"] = lost_share
        return standing_for(self._planned_bytes, self.size_bytes, [sample])

    def _lost_share_since(self, before: tcp.Segments | None, *, is_sender: bool) -> float:
        """Negative where this rank does not know it. Both ranks must call this together."""
        if before is None:
            return -1
        arrived = None
        if self._counts_arrivals:
            arrived = int(self._rank.agree_on_most(0 if is_sender else tcp.segments().since(before).arrived))
        if not is_sender:
            return -1
        own = tcp.segments().since(before)
        return own.lost(arrived) / own.sent if own.sent >= _LEAST_SEGMENTS else -1


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    """For a trial that takes no turns."""
    if rank.options["hold_s"]:
        size_bytes = rank.affordable(sizes_bytes[-1], partial(transfer.shift, rank))
        return standing_for(sizes_bytes[-1], size_bytes, [_hold(rank, size_bytes)])
    link = Link(rank, sizes_bytes)
    return link.send([0], link.turn_s) + link.send([1], link.turn_s)


def _hold(rank: Rank, size_bytes: int) -> Json:
    """In a soak: both directions at once, for the whole cycle."""
    operation, ends = transfer.exchange(rank, size_bytes), time.monotonic() + rank.options["hold_s"]
    times_s = [rank.time(operation)]
    while not rank.agree_on_most(time.monotonic() >= ends):
        times_s.append(rank.time(operation))
    return {**bandwidths(size_bytes, statistics.median_low(times_s), 1), "hop": (rank.rank, 1 - rank.rank)}
