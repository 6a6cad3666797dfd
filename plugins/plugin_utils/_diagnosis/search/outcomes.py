"""Measurements gathered into the trials that made them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from ....module_utils._core.records import Measurement
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.text import MIB

ALIKE = 0.85  # two speeds are alike if the lower is at least this share of the higher
REPEATS = 3  # slowness is believed once it has been seen so often
_NEAR_THE_LARGEST = 0.75  # a collective's sizes are rounded to suit the number of ranks


class Outcome(NamedTuple):
    """What one trial showed of one variant."""

    hosts: frozenset[str]
    round: int
    failure: Measurement | None
    timed: tuple[Measurement, ...]  # both directions of a rail, or a collective's largest size; empty if unjudged
    speeds: tuple[float, ...]
    loss: float  # the share that was retransmitted, in the worse direction
    duplex: float = 0.0  # the mean of the two directions while both run, where that was measured
    load: int = 1  # the fewest transfers that shared its network in any of its turns
    turns: int = 0  # releases before 0.4.0 took none
    loaded: float = 0.0  # its speed while all trials of its round ran
    slowed_to: float = 0.0  # the same, if that was far below its speed by itself

    def partner(self, host: str) -> str:
        one, other = self.hosts
        return other if one == host else one

    def reaches(self, speed: float) -> bool:
        return self.failure is None and (not self.speeds or min(self.speeds) >= speed)


ByRail = dict[Optional[str], list[Outcome]]  # oldest first; None stands for a test that uses all rails


def least_timed_bytes(*, gpus: bool) -> float:
    """Smaller messages time the CPUs' scheduling, and not the fabric."""
    return 0.9 * (32 * MIB if gpus else MIB)


def is_timed(spec: Spec, largest_bytes: int, *, gpus: bool) -> bool:
    """Whether a test's speed counts when this is its largest message."""
    is_bandwidth = spec.rails is not None
    return spec.judged and (not is_bandwidth or largest_bytes > least_timed_bytes(gpus=gpus))


def is_established(failures: Sequence[Outcome]) -> bool:
    """Whether a failure has been repeated. Transient slowdowns are common, so slowness needs one more round."""
    return len(failures) >= (2 if all(item.failure for item in failures) else REPEATS)


def is_lost_traffic(item: Outcome) -> bool:
    """A failure that a link can cause, unlike a crash or wrong values."""
    return item.failure is not None and item.failure.status in ("timeout", "error") and item.failure.phase != "device"


def is_of_a_link(item: Outcome) -> bool:
    return item.failure is None or is_lost_traffic(item)


class Results:
    """One test's measurements. They only grow, so a round's outcomes are worked out once."""

    def __init__(self, spec: Spec, *, gpus: bool) -> None:
        self.spec, self._gpus = spec, gpus
        self._is_of_rails = spec.kind is Kind.RAIL
        self._directions = 2 if spec.needs_two_hosts else 1
        self._rounds: dict[int, list[Measurement]] = defaultdict(list)
        self._variants: set[str | None] = set()
        self._largest_bytes = 0
        self._known: dict[tuple[int, int, int, str | None], ByRail] = {}

    def add(self, item: Measurement) -> None:
        self._rounds[item.round].append(item)
        self._largest_bytes = max(self._largest_bytes, item.nominal_bytes)
        if item.status == "ok":
            self._variants.add(item.variant)

    def in_order(self) -> Iterable[Measurement]:
        for number in sorted(self._rounds):
            yield from self._rounds[number]

    def judged_variants(self) -> list[str | None]:
        """Each is searched by itself. A test that has none is searched once."""
        judged = [variant for variant in self._variants if self.spec.judges(variant)]
        return sorted(judged, key=lambda variant: variant or "") or [None]

    def outcomes(self, variant: str | None) -> ByRail:
        found: ByRail = defaultdict(list)
        for number in sorted(self._rounds):
            key = (number, len(self._rounds[number]), self._largest_bytes, variant)
            if key not in self._known:
                self._known[key] = self._of_round(self._rounds[number], variant)
            for rail, outcomes in self._known[key].items():
                found[rail] += outcomes
        return found

    def _of_round(self, measurements: Iterable[Measurement], variant: str | None) -> ByRail:
        trials = defaultdict(list)
        for item in measurements:
            trials[item.rail, frozenset(item.hosts)].append(item)
        found: ByRail = defaultdict(list)
        side_by_side = Counter(rail for rail, __ in trials)
        speed_counts = self.spec.judges(variant) and is_timed(self.spec, self._largest_bytes, gpus=self._gpus)
        for (rail, hosts), records in trials.items():
            judged = self._of_the_variant(records, variant) if speed_counts else []
            outcome = self._outcome(hosts, records, judged, side_by_side[rail])
            if outcome:
                found[rail].append(outcome)
        return found

    def _outcome(
        self, hosts: frozenset[str], records: Sequence[Measurement], judged: Sequence[Measurement], side_by_side: int
    ) -> Outcome | None:
        """None for a trial that proves nothing: one that lost a host, or lacks a figure."""
        failure = _first_failure(records)
        if failure and failure.status == "lost":
            return None
        timed, speeds, loss = [], [], 0.0
        for item in judged:
            speed = self.spec.figure.speed(item)
            if speed is not None and self._is_a_judged_speed(item, speed):
                timed.append(item)
                speeds.append(speed)
                loss = max(loss, item.retransmitted or 0.0)
        if judged and not failure and len({item.hosts for item in timed}) != self._directions:
            return None
        first, duplex = (timed or records)[0], self._duplex(timed)
        alone = duplex or min(speeds, default=0.0)
        loaded = first.loaded_gb_per_s or alone
        slowed_to = loaded if loaded < ALIKE * alone else 0.0
        # Uplinks are judged by the loaded turns of both directions, which perftest does not have.
        how = first.load or side_by_side, first.turns or 0, loaded if self.spec.duplex else alone, slowed_to
        return Outcome(hosts, first.round, failure, tuple(timed), tuple(speeds), loss, duplex, *how)

    def _duplex(self, timed: Sequence[Measurement]) -> float:
        """Runs of release 0.1.0 have none."""
        if not self.spec.duplex or len(timed) != 2:
            return 0.0
        out, back = self.spec.duplex.speed(timed[0]), self.spec.duplex.speed(timed[1])
        return (out + back) / 2 if out and back else 0.0

    def _of_the_variant(self, records: Sequence[Measurement], variant: str | None) -> list[Measurement]:
        """Empty for a collective that was skipped in part."""
        if not self._is_of_rails and any(item.status == "skipped" for item in records):
            return []
        return [item for item in records if item.variant == variant]

    def _is_a_judged_speed(self, item: Measurement, speed: float) -> bool:
        if self._is_of_rails:  # they have only one size, and perftest chooses its own
            return bool(speed)
        return item.nominal_bytes >= _NEAR_THE_LARGEST * self._largest_bytes


def _first_failure(records: Iterable[Measurement]) -> Measurement | None:
    for item in records:
        if item.failed:
            return item
    return None
