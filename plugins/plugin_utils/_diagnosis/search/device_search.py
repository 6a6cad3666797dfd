"""One device test on every GPU of a group. A device needs no partner, so its own repeated failure convicts it."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ....module_utils._core.records import Group, Measurement
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Spec
from ..votes import majority
from .noise import MOST_SLOW_TRIALS, Noise, spread_of
from .outcomes import REPEATS
from .rounds import Lane, Round

FAILURES_TO_CONVICT = 2
Series = list[Measurement]  # of one device and variant, oldest first


@dataclass(frozen=True)
class _Tally:
    tried: set[str]
    failures: dict[str, list[Measurement]]
    recovered: set[str]
    series: list[Series]


class DeviceSearch:
    def __init__(
        self, spec: Spec, group: Group, settings: RunSettings, hosts: Sequence[str], measured: Iterable[Measurement]
    ) -> None:
        """`measured` is this test's, oldest first."""
        self.spec, self.hosts, self._group, self._settings = spec, hosts, group, settings
        self.lane = Lane(spec.name, settings.sizes_bytes(spec, gpus=group.gpus))
        self.limit = settings.least_speed(spec)
        self._tally = _tally(measured, set(hosts))

    def speed(self, item: Measurement) -> float:
        return self.spec.figure.speed(item) or 0.0

    @property
    def failures(self) -> dict[str, list[Measurement]]:
        """Each host's, since it last finished."""
        return self._tally.failures

    @cached_property
    def references(self) -> dict[str | None, float]:
        """By variant. A CPU has none, because its speed is only its load, unless the user's payload measures it."""
        if not (self.spec.judged if self.spec.launch else self._group.gpus):
            return {}
        bests = defaultdict(list)
        for series in self._tally.series:
            bests[series[0].variant].append(max(map(self.speed, series)))
        references = {}
        for variant, own in bests.items():
            references[variant] = _near_the_top(own, self._settings.device_ratio)
        return references

    @cached_property
    def _floors(self) -> dict[str | None, float]:
        floors = {}
        for variant, speed in self.references.items():
            if self.spec.judges(variant):
                of_peers = speed * min(self._settings.device_ratio, self.spec.variant(variant).most_ratio)
                floors[variant] = max(of_peers, self.limit)
        return floors

    def _is_slow(self, item: Measurement) -> bool:
        return self.speed(item) < self._floors.get(item.variant, 0)

    @cached_property
    def _slow_at_first(self) -> list[Series]:
        return [series for series in self._tally.series if self._is_slow(series[0])]

    @cached_property
    def slow(self) -> list[Series]:
        """Those that were slow every time."""
        return [series for series in self._slow_at_first if all(map(self._is_slow, series))]

    def _is_far_ahead(self, item: Measurement) -> bool:
        """So fast that the reference is slow beside it.

        Our own benchmarks verify their work. A payload's figure may be that of work which was never done.
        """
        reference = self.references.get(None) if self.spec.launch else None
        return bool(reference and reference < self._settings.device_ratio * self.speed(item))

    @property
    def far_ahead_at_first(self) -> set[str]:
        return {host_of(series) for series in self._tally.series if self._is_far_ahead(series[0])}

    @cached_property
    def _fast(self) -> list[Series]:
        """Those that were far ahead every time."""
        if not self.spec.launch:
            return []
        return [series for series in self._tally.series if all(map(self._is_far_ahead, series))]

    def _share(self, item: Measurement) -> float:
        return self.speed(item) / (self.references[item.variant] or 1)

    @cached_property
    def _noise(self) -> Noise:
        apart = set(map(id, self.slow + self._fast))
        firsts = [self._share(series[0]) for series in self._tally.series if id(series) not in apart]
        slow_once = [self._share(series[0]) for series in self._slow_at_first if id(series) not in apart]
        return Noise(spread_of([firsts]), len(self._tally.series), slow_once)

    def _is_fast_beyond_chance(self, series: Series) -> bool:
        return replace(self._noise, slow_once=()).is_beyond_chance([1 / self._share(item) for item in series])

    @cached_property
    def peaks(self) -> list[Series]:
        """One counts until it is refuted, because a stored run cannot repeat it. The planner does that first."""
        return [series for series in self._fast if self._is_fast_beyond_chance(series)]

    def _may_be_a_peak(self, fast: Series) -> bool:
        if len(fast) < REPEATS:
            return True
        return len(fast) < MOST_SLOW_TRIALS and not self._is_fast_beyond_chance(fast)

    @property
    def far_ahead_in_doubt(self) -> set[str]:
        return {host_of(series) for series in self._fast if self._may_be_a_peak(series)}

    def misses_the_limit(self, series: Series) -> bool:
        return all(self.speed(item) < self.limit for item in series)

    def is_beyond_chance(self, slow: Series) -> bool:
        if len(slow) < REPEATS:
            return False
        return self.misses_the_limit(slow) or self._noise.is_beyond_chance([self._share(item) for item in slow])

    @cached_property
    def digests(self) -> dict[int, str | None]:
        """What most devices computed, by size: a slow GPU multiplies smaller matrices."""
        seen = defaultdict(list)
        for series in self._tally.series:
            latest = {item.size_bytes: item.detail or "" for item in series}
            for size_bytes, digest in latest.items():
                seen[size_bytes].append(digest)
        return {size_bytes: majority(own) for size_bytes, own in seen.items()}

    def differs(self, item: Measurement) -> bool:
        return (item.detail or "") != self.digests[item.size_bytes]

    @cached_property
    def differing(self) -> list[Series]:
        if len({item.detail for series in self._tally.series for item in series}) == 1:
            return []
        return [series for series in self._tally.series if any(map(self.differs, series))]

    @cached_property
    def _blamed(self) -> set[str]:
        return {*self.failures, *(host_of(series) for series in self.slow + self.differing)}

    @cached_property
    def survivors(self) -> list[str]:
        return [host for host in self.hosts if host not in self._blamed]

    @property
    def has_a_sound_device(self) -> bool:
        """Even one on a host that is blamed shows that the test can be passed."""
        return any(
            host_of(series) not in self.failures and not self._is_slow(series[-1]) for series in self._tally.series
        )

    def passed(self) -> set[str]:
        return {host_of(series) for series in self._tally.series} - self._blamed

    def passed_when_repeated(self) -> set[str]:
        dipped = {host_of(series) for series in self._slow_at_first}
        return (dipped | self._tally.recovered) & self.passed()

    def not_tried_alone(self) -> set[str]:
        return set(self.hosts) - self._tally.tried

    def _may_miss(self, agreed: float, series: Series) -> bool:
        if not self.spec.variant(series[0].variant).has_model_limit:
            return False
        return len(series) < REPEATS and max(map(self.speed, series)) < agreed

    def plan(self, round_: Round) -> None:
        in_doubt = {
            host_of(series)
            for series in self.slow
            if len(series) < MOST_SLOW_TRIALS and not self.is_beyond_chance(series)
        }
        in_doubt |= {host_of(series) for series in self.differing if len(series) < FAILURES_TO_CONVICT}
        if agreed := self._group.expected.get(self.spec.name):
            in_doubt |= {host_of(series) for series in self._tally.series if self._may_miss(agreed, series)}
        in_doubt |= self.far_ahead_in_doubt
        for host in self.hosts:
            if host not in self._tally.tried:
                round_.add(self.lane, (host,))
            elif host in self.failures:
                if len(self.failures[host]) < FAILURES_TO_CONVICT:
                    round_.add(self.lane, (host,), is_retest=True)
            elif host in in_doubt:
                round_.add(self.lane, (host,), is_retest=True)


def _near_the_top(speeds: Sequence[float], ratio: float) -> float:
    """The median of those that are not slow beside the best tenth. Of three or more, the best alone cannot set it."""
    top = sorted(speeds, reverse=True)[max(len(speeds) // 10, 1 if len(speeds) > 2 else 0)]
    return statistics.median(speed for speed in speeds if ratio * top <= speed <= top / ratio)


def host_of(series: Series) -> str:
    return series[0].hosts[0]


def _largest_sizes(measured: Iterable[Measurement]) -> Iterable[Measurement]:
    """A payload may print a figure for each of many sizes, smallest first."""
    return {(item.round, item.hosts, item.component, item.variant, item.status): item for item in measured}.values()


def _tally(measured: Iterable[Measurement], present: set[str]) -> _Tally:
    tried, recovered = set(), set()
    failures: dict[str, list[Measurement]] = {}
    series = defaultdict(list)
    for item in _largest_sizes(measured):
        host = item.hosts[0]
        if host not in present or item.status == "lost":
            continue
        tried.add(host)
        if item.failed:
            failures.setdefault(host, []).append(item)
        elif failures.pop(host, None):
            recovered.add(host)
        if item.status == "ok":
            series[host, item.component, item.variant].append(item)
    return _Tally(tried, failures, recovered, list(series.values()))
