"""Which pairs to measure next on a lane where trials side by side slow each other.

First the healthy hosts are cleared: with their neighbours, which mostly share their leaf, and then a few at a time.
Those that are left run alone, or beside pairs of healthy hosts that show whether the uplinks had room.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from functools import cached_property

from .congestion import LEAST_CONTROLS
from .pair_evidence import PairEvidence
from .rounds import Lane, Round

_TRIES_TO_CLEAR = 5
_MOST_TRIALS = 24
_FEW_ENOUGH_TO_RUN_ALONE = 4
_HOSTS_FOR_EACH_CONFIRMATION = 32  # each keeps a host idle on all rails, and the controls need the others


class CrowdedSearch:
    def __init__(self, lane: Lane, evidence: PairEvidence) -> None:
        self._lane, self._evidence = lane, evidence

    @cached_property
    def _seats(self) -> list[str]:
        return sorted(self._evidence.hosts, key=lambda host: self._evidence.switches.get(host, ""))

    @cached_property
    def _seat_of(self) -> dict[str, int]:
        return {host: seat for seat, host in enumerate(self._seats)}

    @cached_property
    def _healthy(self) -> set[str]:
        return set(self._evidence.healthy)

    @cached_property
    def _unblamed(self) -> set[str]:
        return self._healthy.union(self._evidence.open)

    def _around(self, host: str) -> Iterator[str]:
        """Nearest first."""
        seat = self._seat_of[host]
        for step in range(1, len(self._seats)):
            for other in (seat + step, seat - step):
                if 0 <= other < len(self._seats):
                    yield self._seats[other]

    def _nearest(self, round_: Round, host: str, pool: set[str], avoid: Collection[str] = ()) -> str | None:
        """Within its own switch, where that is known and has one."""
        evidence = self._evidence
        fitting = (other for other in self._around(host) if other in pool and other not in avoid)
        free = (other for other in fitting if round_.is_free(self._lane, other))
        near = list(itertools.islice((other for other in free if not evidence.is_cut(host, other)), 4))
        return min(near, key=lambda other: evidence.is_crossing(host, other), default=None)

    def _partner(self, round_: Round, host: str, *, any_will_do: bool) -> str | None:
        evidence = self._evidence
        tried = {item.partner(host) for item in evidence.trials[host] if not evidence.is_excused(item)}
        recent = {item.partner(host) for item in evidence.trials[host][-2:]}
        pool = self._unblamed if any_will_do else self._healthy
        for avoid in (tried | recent, tried, set()):
            if partner := self._nearest(round_, host, pool, avoid):
                return partner
        return None

    def plan(self, round_: Round) -> None:
        evidence = self._evidence
        due = [host for host in evidence.open if len(evidence.trials[host]) < _MOST_TRIALS]
        to_clear = [host for host in due if self._tries(host) < _TRIES_TO_CLEAR and len(evidence.against(host)) < 2]
        if to_clear and len(due) > 1:
            self._clear(round_, to_clear)
        elif pair := self._pair_that_may_share_a_leaf(due):
            round_.add(self._lane, pair, "recheck")
        else:
            self._confirm(round_, due)

    def _pair_that_may_share_a_leaf(self, hosts: list[str]) -> tuple[str, str] | None:
        """Two hosts that are alone on their leaf may have no other partner to be fast with. The last two may dip."""
        evidence, tries = self._evidence, 2 if len(hosts) == 2 else 1
        for one, other in itertools.combinations(hosts, 2) if len(hosts) <= _FEW_ENOUGH_TO_RUN_ALONE else ():
            together = [item for item in evidence.trials[one] if other in item.hosts and not evidence.is_excused(item)]
            is_ruled_out = evidence.is_crossing(one, other) or any(item.failure for item in together)
            if len(together) < tries and not is_ruled_out:
                return one, other
        return None

    def _tries(self, host: str) -> int:
        return sum(item.round > self._evidence.congestion.since_round for item in self._evidence.trials[host])

    def _widest_without_congestion(self) -> int:
        congestion = self._evidence.congestion
        return max((congestion.widths[number] for number in congestion.vouched_rounds), default=0)

    def _width(self, tries: int) -> float:
        """How many trials may cross uplinks at once, for hosts that have had so many tries."""
        if not tries:
            return math.inf
        thinned = len(self._seats) / 2 / (self._evidence.congestion.oversubscription or 2) / 2 ** (tries - 1)
        return max(1, int(thinned), self._widest_without_congestion())

    def _clear(self, round_: Round, hosts: list[str]) -> None:
        tries = {host: self._tries(host) for host in hosts}
        room = self._width(min(tries.values()))
        most_are_open = len(self._evidence.open) > len(self._healthy)
        for host in sorted(hosts, key=lambda host: (tries[host], self._seat_of[host])):
            if room >= 1 and round_.is_free(self._lane, host):
                partner = self._partner(round_, host, any_will_do=most_are_open or not tries[host])
                if partner and round_.add(self._lane, (host, partner), "retest"):
                    room -= bool(self._evidence.congestion.switches_crossed((host, partner)))

    def _confirmations_at_once(self, due: int) -> int:
        """Halved each time that the controls were held up."""
        congestion = self._evidence.congestion
        controlled = {item.round for item in self._evidence.yardstick.outcomes if item.purpose == "control"}
        width = self._width(tries=2) / 2 ** len(controlled - congestion.vouched_rounds.keys())
        most = min(width // 3, width - LEAST_CONTROLS, len(self._seats) // _HOSTS_FOR_EACH_CONFIRMATION)
        has_controls = len(self._healthy) >= 8 * max(most, LEAST_CONTROLS / 2)
        return max(1, int(most)) if due > _FEW_ENOUGH_TO_RUN_ALONE and has_controls else 1

    def _confirm(self, round_: Round, hosts: list[str]) -> None:
        room = self._confirmations_at_once(len(hosts))
        for host in sorted(hosts, key=self._tries):
            if room and round_.is_free(self._lane, host, idle=True):
                partner = self._partner(round_, host, any_will_do=False)
                if partner and round_.add(self._lane, (host, partner), "confirm", idle=(host,)):
                    room -= bool(self._evidence.congestion.switches_crossed((host, partner)))

    def add_controls(self, round_: Round) -> None:
        """Last, when all lanes have their idle hosts. They are spread out, and paired as the others are."""
        own = [trial for trial in round_.trials if trial.rail == self._lane.rail and trial.purpose == "confirm"]
        crossing = sum(1 for trial in own if self._evidence.congestion.switches_crossed(trial.hosts))
        if crossing < 2 or not self._evidence.open:
            return
        wanted = max(LEAST_CONTROLS + 2, 2 * crossing)
        free = [host for host in self._seats if host in self._healthy and round_.is_free(self._lane, host)]
        for host in free[:: max(1, len(free) // wanted)][:wanted]:
            if partner := self._nearest(round_, host, self._healthy):
                round_.add(self._lane, (host, partner), "control")
