"""Measurements gathered into the trials that made them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ...module_utils._core.records import Measurement
from ...module_utils._core.suite import CROSS_HOST_TESTS, DEVICE_TESTS
from ...module_utils._core.text import MIB


@dataclass(frozen=True)
class Outcome:
    hosts: frozenset[str]
    round: int
    purpose: str
    failure: Measurement | None
    timed: tuple[Measurement, ...]  # both directions of a rail, or a collective's largest size; or unjudged
    speeds: tuple[float, ...]
    loss: float  # the share that was sent again, in the worse direction

    def partner(self, host: str) -> str:
        return next(other for other in self.hosts if other != host)

    def reaches(self, speed: float) -> bool:
        return self.failure is None and all(own >= speed for own in self.speeds)


def outcomes_by_lane(measurements: Iterable[Measurement], *, gpus: bool) -> dict[tuple[str, str | None], list[Outcome]]:
    """By test and rail, oldest first. A trial that lost a host, or lacks a figure, proves nothing and is left out."""
    trials = defaultdict(list)
    largest: dict[str, int] = defaultdict(int)
    for item in measurements:
        if item.test not in DEVICE_TESTS:
            trials[item.round, item.test, item.rail, frozenset(item.hosts)].append(item)
            largest[item.test] = max(largest[item.test], item.nominal_bytes)
    lanes = defaultdict(list)
    for (number, test, rail, hosts), records in sorted(trials.items(), key=lambda entry: entry[0][0]):
        failure = next((item for item in records if item.status not in ("ok", "skipped")), None)
        # A collective's sizes are rounded to suit the number of ranks. A rail has one, and perftest chooses its own.
        least = 0 if rail else 0.75 * largest[test]
        top = [item for item in records if item.nominal_bytes > least and item.variant is None]
        timed = tuple(item for item in top if item.busbw_gb_per_s is not None)
        whole = len({item.hosts for item in timed}) == (2 if test in CROSS_HOST_TESTS else 1)
        if not rail and not _speed_counts(records, largest[test], gpus=gpus):
            timed, whole = (), True
        if failure.status != "lost" if failure else whole:
            speeds = tuple(item.busbw_gb_per_s or 0.0 for item in timed)
            loss = max((item.retransmitted or 0.0 for item in timed), default=0.0)
            lanes[test, rail].append(Outcome(hosts, number, records[0].purpose, failure, timed, speeds, loss))
    return lanes


def _speed_counts(records: Sequence[Measurement], size_bytes: int, *, gpus: bool) -> bool:
    """Small messages time the CPUs' scheduling, and a mesh, a training step or a whole ring has no like to match."""
    comparable = any(item.variant is None for item in records) and all(item.status != "skipped" for item in records)
    return comparable and size_bytes > least_timed_bytes(gpus=gpus)


def least_timed_bytes(*, gpus: bool) -> float:
    return 0.9 * (32 * MIB if gpus else MIB)


def reference_speed(outcomes: Iterable[Outcome], ratio: float) -> float | None:
    """What a healthy part reaches: the median of the figures near the top.

    A plain median would sink when most pairs hold a slow NIC, and the maximum would rise with the number of hosts.
    """
    finished = [item for item in outcomes if item.failure is None and item.speeds]
    best: dict[str, float] = defaultdict(float)
    for item in finished:
        for host in item.hosts:
            best[host] = max(best[host], *item.speeds)
    return near_the_top(best.values(), (speed for item in finished for speed in item.speeds), ratio) if best else None


def near_the_top(bests: Collection[float], speeds: Iterable[float], ratio: float) -> float:
    top = sorted(bests, reverse=True)[len(bests) // 10]
    return statistics.median(speed for speed in speeds if speed >= ratio * top)


def usual_loss(lanes: Iterable[Sequence[Outcome]]) -> float:
    """What the better pairs of the best rail lose."""
    losses = [sorted(item.loss for item in seen if item.failure is None) for seen in lanes]
    return min((ordered[len(ordered) // 10] for ordered in losses if ordered), default=0.0)


def is_established(failures: Sequence[Outcome]) -> bool:
    """Whether a repeated failure is beyond chance. Dips in speed are common, so they need one more."""
    return len(failures) >= (2 if all(item.failure for item in failures) else 3)
