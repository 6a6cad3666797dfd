"""The turns of one round. Its trials connect once and all send at once; the slow ones then send again, fewer at a time.

Other traffic can only slow a transfer. So its fast turns show what its NICs can do, and the turn in which all sent
shows what the network can do.
"""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ....module_utils._core.records import Json, Measurement, Trial
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.suite import DUPLEX
from .outcomes import ALIKE, REPEATS
from .yardstick import WEAK_RATIO, upper_quartile

_PASSES = (8, 32, 32, 32)  # the most turns over which each pass spreads the transfers that are still slow


class Transfer(NamedTuple):
    trial: Trial
    senders: tuple[str, ...] = ()  # one end of a rail's pair, or both; empty where a test has no directions


class _Turn(NamedTuple):
    speed: float
    load: int
    records: Sequence[Measurement]


class _Stream:
    """One transfer, and all the turns that it has had."""

    def __init__(self, transfer: Transfer) -> None:
        self.transfer, self.is_duplex = transfer, len(transfer.senders) > 1
        self.parts = ((transfer.trial.rail,), *transfer.trial.hosts)  # what it shares: its network, and its hosts
        self.turns: list[_Turn] = []
        self.enough = 0.0  # below this speed it is repeated
        self.loaded: list[float] = []  # its speeds while all pairs sent both ways

    def add(self, turn: _Turn) -> None:
        """The last two turns had the least load, so they say what it can reach."""
        self.turns.append(turn)
        most = max(each.speed for each in self.turns[-2:])
        best = sorted((each for each in self.turns if each.speed >= ALIKE * most), key=lambda each: each.speed)
        self.result = best[(len(best) - 1) // 2]  # the middle one, so that repeats gain nothing from the noise
        self.agreeing = len(best)

    @property
    def is_far_too_slow(self) -> bool:
        return self.result.speed < ALIKE * self.enough


def takes_turns(trial: Trial) -> bool:
    return len(trial.hosts) > 1 and not trial.hold_s and trial.environment is None


class Turns:
    def __init__(self, trials: Sequence[Trial], specs: Mapping[str, Spec]) -> None:
        self._specs = specs
        self._streams: dict[Trial, list[_Stream]] = {}
        for trial in trials:
            ways = (trial.hosts[:1], trial.hosts[1:], trial.hosts) if specs[trial.test].duplex else ((),)
            self._streams[trial] = [_Stream(Transfer(trial, senders)) for senders in ways]
        self._failures: list[Measurement] = []
        self._running: dict[Transfer, tuple[_Stream, int]] = {}  # each with its load
        self._only_loads_the_network = False
        self._schedule: Iterator[list[Transfer]] = filter(None, map(self._start, self._plan()))

    def next_turn(self) -> list[Transfer]:
        """The transfers to run at once. It is empty when the round is over."""
        transfers = next(self._schedule, [])
        if not transfers:
            self._schedule = iter(())  # it refers to us, and that cycle would keep the whole round in memory
        return transfers

    def take(self, transfer: Transfer, measured: Sequence[Measurement]) -> None:
        if any(item.failed for item in measured):
            self._failures += measured
            del self._streams[transfer.trial]
            return
        stream, load = self._running[transfer]
        speed = self._speed_of(transfer, measured)
        if self._only_loads_the_network or not stream.turns:
            stream.loaded.append(speed)
        if not self._only_loads_the_network:
            stream.add(_Turn(speed, load, measured))

    def measurements(self) -> list[Measurement]:
        found = list(self._failures)
        for streams in self._streams.values():
            if all(stream.turns for stream in streams):
                found += _of_a_rail(*streams) if len(streams) > 1 else _of_one_stream(*streams)
        return found

    def _speed_of(self, transfer: Transfer, measured: Sequence[Measurement]) -> float:
        spec = self._specs[transfer.trial.test]
        largest_bytes = max((item.nominal_bytes for item in measured), default=0)
        judged = [item for item in measured if item.nominal_bytes == largest_bytes and spec.judges(item.variant)]
        speeds = [spec.figure.speed(item) or 0.0 for item in judged] or [0.0]
        return statistics.fmean(speeds) if len(transfer.senders) > 1 else min(speeds)

    def _start(self, streams: Sequence[_Stream]) -> list[Transfer]:
        streams = [stream for stream in streams if stream.transfer.trial in self._streams]
        users = Counter(part for stream in streams for part in stream.parts)
        self._running = {stream.transfer: (stream, max(map(users.__getitem__, stream.parts))) for stream in streams}
        return list(self._running)

    def _plan(self) -> Iterator[list[_Stream]]:
        for way in range(max(map(len, self._streams.values()), default=0)):
            yield [streams[way] for streams in self._streams.values() if way < len(streams)]
        for most_turns in _PASSES:
            for due in (self._unproven_leaders, self._slow_beside_their_peers, self._slow_in_duplex):
                for turn in _spread([stream for stream in due() if not self._is_settled(stream)], most_turns):
                    yield [stream for stream in turn if not self._is_settled(stream)]
        # Other users' traffic comes and goes, so the network too is judged by several turns.
        both_ways = [streams[-1] for streams in self._streams.values() if streams[-1].is_duplex]
        if any(stream.loaded[0] < ALIKE * stream.result.speed for stream in both_ways):
            self._only_loads_the_network = True
            yield from [both_ways] * (REPEATS - 1)

    def _comparable(self) -> Iterator[tuple[list[_Stream], float]]:
        """The streams that should be equally fast, with the highest speed that two turns or earlier rounds proved."""
        alike: dict[tuple[str, str | None, int, float], list[_Stream]] = defaultdict(list)
        for trial, streams in self._streams.items():
            if trial.expected is not None:
                timed = [stream for stream in streams if stream.result.speed and not stream.is_duplex]
                alike[trial.test, trial.rail, len(trial.hosts), trial.expected] += timed
        for (*__, expected), streams in alike.items():
            if streams:
                yield streams, max([expected, *(stream.result.speed for stream in streams if stream.agreeing > 1)])

    def _unproven_leaders(self) -> Iterator[_Stream]:
        """Where all are equally slow, none looks it; and one high reading must not set the speed for all."""
        for streams, proven in self._comparable():
            fastest = max(streams, key=lambda stream: stream.result.speed)
            is_costly = self._specs[fastest.transfer.trial.test].launch
            if ALIKE * fastest.result.speed > proven and (proven or len(streams) > 1) and not is_costly:
                yield fastest

    def _slow_beside_their_peers(self) -> Iterator[_Stream]:
        for streams, proven in self._comparable():
            trial, speeds = streams[0].transfer.trial, [stream.result.speed for stream in streams]
            level = max(trial.expected or 0.0, upper_quartile([speed for speed in speeds if speed >= ALIKE * proven]))
            enough = level * (WEAK_RATIO if self._specs[trial.test].kind is Kind.RAIL else ALIKE)
            for stream in streams:
                stream.enough = enough
                if stream.result.speed < enough:
                    yield stream

    def _slow_in_duplex(self) -> Iterator[_Stream]:
        for trial, (*one_way, both) in self._streams.items():
            if not one_way or trial.expected is None:
                continue
            if both.result.speed < ALIKE * trial.duplex_share * min(stream.result.speed for stream in one_way):
                yield both

    def _is_settled(self, stream: _Stream) -> bool:
        """Whether more turns would tell nothing new."""
        trial, has_been_alone = stream.transfer.trial, stream.turns[-1].load == 1
        if self._specs[trial.test].launch:  # a user's program may take minutes
            return has_been_alone or len(stream.turns) > 1
        if self._is_as_slow_as_the_other_direction(stream):
            return True
        needed = 2 if trial.is_retry and stream.is_far_too_slow else REPEATS  # an earlier round was one repeat
        return stream.agreeing >= needed and (has_been_alone or len(stream.turns) > REPEATS)

    def _is_as_slow_as_the_other_direction(self, stream: _Stream) -> bool:
        """If that one is far too slow, and no faster alone than under load, then load has slowed neither."""
        out, *others = self._streams.get(stream.transfer.trial, [stream])
        if not others or stream is not others[0] or not (out.is_far_too_slow and stream.is_far_too_slow):
            return False
        return out.turns[-1].load == 1 and 1 < out.agreeing == len(out.turns)


def _spread(streams: Sequence[_Stream], most_turns: int) -> list[list[_Stream]]:
    """Each alone on its network and its hosts, as far as so many turns allow."""
    turns: list[list[_Stream]] = [[] for __ in range(most_turns)]
    users: dict[object, list[int]] = defaultdict(lambda: [0] * most_turns)
    for stream in streams:
        same_trial, others = users[stream.transfer.trial], [users[part] for part in stream.parts]
        crowding = list(zip(same_trial, map(sum, zip(*others))))
        emptiest = crowding.index(min(crowding))
        turns[emptiest].append(stream)
        for counts in (same_trial, *others):
            counts[emptiest] += 1
    return turns


def _of_one_stream(stream: _Stream) -> list[Measurement]:
    """A later turn measures only the largest size."""
    records = {}
    for item in (*stream.turns[0].records, *stream.result.records):
        records[item.hosts, item.component, item.variant, item.nominal_bytes] = item
    load, hosts = min(turn.load for turn in stream.turns), len(stream.transfer.trial.hosts)
    # The hops of a ring load the network for each other.
    loads = [load if len(item.hosts) == hosts else load * hosts for item in records.values()]
    how: Json = {
        "turns": len(stream.turns),
        "loaded_gb_per_s": stream.loaded[0] if stream.transfer.trial.rail else None,
    }
    return [replace(item, load=own, **how) for item, own in zip(records.values(), loads)]


def _of_a_rail(out: _Stream, back: _Stream, both: _Stream) -> list[Measurement]:
    """One record for each direction. Load and turns are those of the pair, whose slow transfers were all repeated."""
    load = min(turn.load for stream in (out, back, both) for turn in stream.turns)
    turns = max(len(stream.turns) for stream in (out, back, both))
    loaded = statistics.median(both.loaded)
    both_ways = {(item.hosts, item.variant): item.busbw_gb_per_s or 0.0 for item in both.result.records}
    found = []
    for stream in (out, back):
        losses = [item.retransmitted for turn in stream.turns for item in turn.records]
        loss = min((share for share in losses if share is not None), default=None)
        how: Json = {"retransmitted": loss, "load": load, "turns": turns, "loaded_gb_per_s": loaded}
        for item in stream.result.records:
            figures = {**(item.figures or {}), DUPLEX.name: both_ways[item.hosts, item.variant]}
            found.append(replace(item, figures=figures, **how))
    return found
