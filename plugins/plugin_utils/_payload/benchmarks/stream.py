"""Keep the link between two ranks full for a given time, so that all the transfers of a turn overlap.

A stream is made of steps, of which several are always under way. Both ranks must take the same number of them, but
only a clock can say when to stop. So one sender marks its last steps, by starting them elsewhere in the pattern.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from . import devices
from .arrivals import steps_per_s
from .harness import ELEMENT_BYTES, MOST_PER_BLOCK, Rank, verify

_STEP_S = 0.01
_SHORTEST_TURN_S, _LONGEST_TURN_S = 0.05, 0.5
_MARK_ELEMENTS = 32  # a whole cache line of a GPU, so that marked data is aligned like the rest


class _Pace(NamedTuple):
    under_way: int  # steps
    steps_per_turn: int
    least_piece_bytes: float  # to which a message is cut down where it takes longer than a step


# NCCL reaches a NIC's speed only with large messages, so they stay whole.
_ON_GPUS = _Pace(under_way=2, steps_per_turn=3, least_piece_bytes=math.inf)
# A busy CPU keeps a process waiting for tens of milliseconds. The link must stay full, and the timing exact.
_ON_CPUS = _Pace(under_way=4, steps_per_turn=16, least_piece_bytes=64 * 1024)


class Stream:
    """All its buffers are made once."""

    def __init__(self, rank: Rank, size_bytes: int, message_s: float) -> None:
        """Both ranks must give the same `message_s`, which is about how long a message of that size takes."""
        self._rank, self._peer = rank, 1 - rank.rank
        pace = _ON_GPUS if rank.device.type == "cuda" else _ON_CPUS
        piece_bytes = min(size_bytes, max(pace.least_piece_bytes, size_bytes * _STEP_S / message_s))
        elements = int(piece_bytes // ELEMENT_BYTES)
        self._pieces_per_step = min(MOST_PER_BLOCK, max(1, int(_STEP_S / message_s)))
        self._step_bytes = self._pieces_per_step * elements * ELEMENT_BYTES
        step_s = message_s * self._step_bytes / size_bytes
        self.least_turn_s = min(_LONGEST_TURN_S, max(_SHORTEST_TURN_S, pace.steps_per_turn * step_s))
        pattern = rank.pattern((elements + _MARK_ELEMENTS) * ELEMENT_BYTES)
        mine, theirs = pattern + rank.rank, pattern + self._peer
        self._plain, self._marked = mine[:elements], mine[_MARK_ELEMENTS:]
        self._plain_expected, self._marked_expected = theirs[:elements], theirs[_MARK_ELEMENTS:]
        self._plain_start = self._plain_expected[0].item()
        self._slots = [torch.empty_like(self._plain) for __ in range(pace.under_way)]

    def run(self, senders: Sequence[int], turn_s: float) -> float | None:
        """Returns the bytes a second that this rank has received, unless it has only sent."""
        if self._peer not in senders:
            self._take_steps(senders, turn_s)
            return None
        arrivals_s = self._take_steps(senders, turn_s)
        for slot in self._slots:
            verify(slot, self._marked_expected if senders[0] == self._peer else self._plain_expected)
            slot.zero_()  # or this turn's data could pass for the next one's
        return self._step_bytes * steps_per_s(arrivals_s, turn_s)

    def _take_steps(self, senders: Sequence[int], turn_s: float) -> list[float]:
        """Returns when each one ended. The first of the senders decides which are the last."""
        decides, started = senders[0] == self._rank.rank, time.perf_counter()
        under_way = deque((slot, self._begin_step(senders, slot, self._plain)) for slot in self._slots)
        ends_s: list[float] = []
        marked = 0  # the steps that this rank has begun with the mark, or has received with it
        while under_way:
            slot, requests = under_way.popleft()
            for request in requests:
                request.wait()
            devices.finish(self._rank.device)
            ends_s.append(time.perf_counter() - started)
            if not decides:
                marked += slot[0].item() != self._plain_start
                if not marked:  # when the first mark arrives, the other marked steps are under way already
                    under_way.append((slot, self._begin_step(senders, slot, self._plain)))
            elif not marked and self._needs_more(ends_s, turn_s):
                under_way.append((slot, self._begin_step(senders, slot, self._plain)))
            elif marked < len(self._slots):
                marked += 1
                under_way.append((slot, self._begin_step(senders, slot, self._marked)))
        return ends_s

    def _needs_more(self, ends_s: Sequence[float], turn_s: float) -> bool:
        """Whether the steps under way, and the marked ones after them, could end before the turn does."""
        steps_left, step_s = 2 * len(self._slots) - 1, ends_s[-1] / len(ends_s)
        return ends_s[-1] + steps_left * step_s < turn_s

    def _begin_step(self, senders: Sequence[int], slot: torch.Tensor, data: torch.Tensor) -> list[Any]:
        messages = []
        # Gloo sends once the receiver has said that it is ready, and that word must not wait behind this step's data.
        if self._peer in senders:
            messages += [dist.P2POp(dist.irecv, slot, self._peer)] * self._pieces_per_step
        if self._rank.rank in senders:
            messages += [dist.P2POp(dist.isend, data, self._peer)] * self._pieces_per_step
        return dist.batch_isend_irecv(messages)
