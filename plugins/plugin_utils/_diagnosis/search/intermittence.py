"""NICs that pass some trials and fail others. A pass does not erase a failure; a run of passes does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Callable

from .outcomes import Outcome
from .scatter import Scatter

PASSES_THAT_CLEAR = 7  # a NIC that fails half of the time has as many in a row in under 1% of cases
MOST_TRIALS_ON_PROBATION = 24
_PARTNERS = 3  # two could both be NICs that come and go themselves
_USUAL_DIPS = 0.01  # the least that is assumed, however few were seen


class Intermittence:
    def __init__(
        self,
        failures: Sequence[Outcome],
        trials: Mapping[str, Sequence[Outcome]],
        *,
        cleared: int,
        share_of: Callable[[Outcome], float],
        scatter: Callable[[], Scatter],
    ) -> None:
        """`failures` are those between hosts that have each passed with somebody, of which there are `cleared`."""
        self._trials, self._cleared, self._share_of, self._scatter = trials, cleared, share_of, scatter
        self.failures: dict[str, list[Outcome]] = defaultdict(list)
        for item in failures:
            for host in item.hosts:
                self.failures[host].append(item)

    @cached_property
    def convicted(self) -> dict[str, list[Outcome]]:
        """The host with the most failures first. They are then explained, and do not count against its partners."""
        found: dict[str, list[Outcome]] = {}
        several = [host for host, own in self.failures.items() if len(own) >= _PARTNERS]
        for host in sorted(several, key=lambda host: (-len(self.failures[host]), host)):
            own = [item for item in self.failures[host] if item.partner(host) not in found]
            proof = [item for item in own if self._is_far_steadier(item.partner(host), than=host)]
            if self._is_proof(host, proof):
                found[host] = proof
        return found

    def _is_far_steadier(self, partner: str, *, than: str) -> bool:
        failures = sum(than not in item.hosts for item in self.failures[partner])
        trials = sum(than not in item.hosts for item in self._trials[partner])
        return failures <= trials * len(self.failures[than]) / len(self._trials[than]) / 2

    def _is_proof(self, host: str, failures: Sequence[Outcome]) -> bool:
        if len({item.partner(host) for item in failures}) < max(2, min(_PARTNERS, self._cleared - 1)):
            return False
        if sum(item.failure is not None for item in failures) >= _PARTNERS:
            return True
        if not any(item.purpose == "confirm" for item in failures):
            return False
        scatter, own_dips = self._scatter(), len(self.failures[host])
        chances = [max(_USUAL_DIPS, scatter.chance_of(self._share_of(item), own_dips=own_dips)) for item in failures]
        return scatter.is_beyond_chance(chances, among_trials=len(self._trials[host]))

    def _has_two_dips(self, failures: Sequence[Outcome]) -> bool:
        """With different partners, and deeper than the noise."""
        if len(failures) < 2:
            return False
        scatter = self._scatter()
        dips = [item for item in failures if scatter.is_a_dip(self._share_of(item))]
        return len({item.hosts for item in dips}) > 1

    @cached_property
    def on_probation(self) -> dict[str, list[Outcome]]:
        """With their unexplained failures: one that was hard, or dips with two partners."""
        found = {}
        for host, failures in self.failures.items():
            own = [item for item in failures if item.hosts.isdisjoint(self.convicted)]
            is_a_sign = any(item.failure for item in own) or self._has_two_dips(own)
            if is_a_sign and is_on_probation(self._trials[host], own[0].round, own[-1].round):
                found[host] = own
        return found


def is_on_probation(trials: Sequence[Outcome], first_failure: int, last_failure: int) -> bool:
    """The failures go by their rounds."""
    has_had_enough = sum(item.round > first_failure for item in trials) >= MOST_TRIALS_ON_PROBATION
    return sum(item.round > last_failure for item in trials) < PASSES_THAT_CLEAR and not has_had_enough
