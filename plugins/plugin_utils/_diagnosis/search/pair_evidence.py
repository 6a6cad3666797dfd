"""What the two-host trials of one lane prove. A pass clears both ends; a failure alone convicts neither."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Protocol

from .congestion import Congestion
from .intermittence import Intermittence
from .outcomes import Outcome, is_established, is_lost_traffic
from .scatter import MOST_SLOW_TRIALS, Scatter, spread_between_directions, spread_of_the_faster_half
from .small_leaves import are_beyond_one_fault, joined_by_passes
from .yardstick import Yardstick

Pair = frozenset[str]
_WITNESSES = 2
_HARD_FAILURES_THAT_NEED_NO_CONFIRMING = 3
_FIGURES_THAT_SHOW_A_SPREAD = 8
_WIDENED_BY_WEAK_NICS = 1.3


@dataclass(frozen=True)
class _Tally:
    trials: dict[str, list[Outcome]]
    failing: dict[Pair, list[Outcome]]
    transient: list[Outcome]


class AllRails(Protocol):
    """The rails of a group are built alike, so what one shows holds for the others."""

    @property
    def scatter(self) -> Scatter: ...

    @property
    def congested_since(self) -> int | None: ...


def scatter_of(lanes: Collection[PairEvidence]) -> Scatter:
    passes = [item for lane in lanes for item in lane.passes]
    spread = spread_between_directions(item.speeds for item in passes)
    # What moves both directions alike shows only between pairs.
    samples = [lane.first_speeds for lane in lanes if len(lane.first_speeds) >= _FIGURES_THAT_SHOW_A_SPREAD]
    if samples:
        spread = max(spread, statistics.median_low(map(spread_of_the_faster_half, samples)) / _WIDENED_BY_WEAK_NICS)
    dips = [lane.yardstick.share_of(item) for lane in lanes for item in lane.transient if lane.yardstick.is_slow(item)]
    ratio = min((lane.yardstick.ratio for lane in lanes), default=0.0)
    return Scatter(spread, dips, len(passes) + len(dips), sum(len(lane.hosts) for lane in lanes), ratio)


class PairEvidence:
    """Each property is one step from the trials to the blame, and uses only those above it."""

    def __init__(
        self,
        hosts: Sequence[str],
        yardstick: Yardstick,
        switches: Mapping[str, str],
        *,
        rails: AllRails | None = None,
    ) -> None:
        """`rails` is given where the lane is a rail."""
        self.hosts, self.yardstick, self.switches = hosts, yardstick, switches
        self._outcomes, self._rails = yardstick.outcomes, rails
        self.passed = yardstick.passes

    @property
    def reference(self) -> float | None:
        return self.yardstick.reference

    @cached_property
    def passes(self) -> list[Outcome]:
        return list(filter(self.passed, self._outcomes))

    @cached_property
    def first_speeds(self) -> list[float]:
        """Of the pairs that passed a survey, slowest first. Retests would weigh them towards the weak NICs."""
        surveys = [item for item in self.passes if item.purpose == "survey"] or self.passes
        return sorted(speed for item in surveys for speed in item.speeds)

    @cached_property
    def _failures(self) -> list[Outcome]:
        return [] if len(self.passes) == len(self._outcomes) else list(filterfalse(self.passed, self._outcomes))

    @cached_property
    def cleared(self) -> set[str]:
        """The hosts that have passed with somebody."""
        return set().union(*(item.hosts for item in self.passes))

    @cached_property
    def congestion(self) -> Congestion:
        def elsewhere() -> int | None:
            return self._rails.congested_since if self._rails else None

        known = (self.hosts, self.yardstick, self.passes, self._failures, self.cleared, elsewhere)
        declared = Congestion(*known, self.switches)
        if not self.switches and len(self._failures) > 1 and are_beyond_one_fault(declared.slow_by_themselves):
            guessed = Congestion(*known, joined_by_passes(self.hosts, self.passes))
            if guessed.are_uplinks_narrow:
                return guessed
        return declared

    @cached_property
    def _excused(self) -> set[tuple[Pair, int]]:
        return {(item.hosts, item.round) for item in self._failures if self.congestion.excuses(item)}

    def is_excused(self, item: Outcome) -> bool:
        return (item.hosts, item.round) in self._excused

    @cached_property
    def _tally(self) -> _Tally:
        tally, present = _Tally(defaultdict(list), {}, []), set(self.hosts)
        failed = {(item.hosts, item.round) for item in self._failures}
        for item in self._outcomes:
            if (item.hosts, item.round) not in failed:
                tally.transient.extend(tally.failing.pop(item.hosts, ()))
            elif not item.hosts <= present:  # a host that has dropped out explains its own failures
                continue
            elif not self.is_excused(item):
                tally.failing.setdefault(item.hosts, []).append(item)
            for host in item.hosts:
                tally.trials[host].append(item)
        return tally

    @cached_property
    def trials(self) -> dict[str, list[Outcome]]:
        return self._tally.trials

    @property
    def failing(self) -> dict[Pair, list[Outcome]]:
        """Each pair's failures since it last passed."""
        return self._tally.failing

    @property
    def transient(self) -> list[Outcome]:
        """The failures of pairs that passed when repeated."""
        return self._tally.transient

    @cached_property
    def scatter(self) -> Scatter:
        return self._rails.scatter if self._rails else scatter_of([self])

    def is_beyond_chance(self, failures: Sequence[Outcome]) -> bool:
        """For failures in a row. Only slowness comes by chance."""
        if not failures or not all(map(self.yardstick.is_slow, failures)):
            return True
        chances = []
        for item in failures:
            by_noise = self.scatter.chance_of(self.yardstick.share_of(item))
            chances.append(max(by_noise, self.congestion.chance_of_a_hold_up(item)))
        return self.scatter.is_beyond_chance(chances)

    def is_established(self, failures: Sequence[Outcome]) -> bool:
        return is_established(failures) and self.is_beyond_chance(failures)

    def needs_repeating(self, failures: Sequence[Outcome]) -> bool:
        return len(failures) < MOST_SLOW_TRIALS and not self.is_established(failures)

    def partners(self, host: str) -> set[str]:
        return {item.partner(host) for item in self.trials[host]}

    def is_crossing(self, one: str, other: str) -> bool:
        return one in self.switches and other in self.switches and self.switches[one] != self.switches[other]

    @cached_property
    def crossings(self) -> dict[str, list[Outcome]]:
        """By switch, the trials between it and another whose ends have both been cleared."""
        crossings = defaultdict(list)
        if not self.switches:
            return {}
        for item in self._outcomes:
            if not self.is_crossing(*item.hosts) or not item.hosts <= self.cleared or self.is_excused(item):
                continue
            if item in self.trials[min(item.hosts)]:
                for host in item.hosts:
                    crossings[self.switches[host]].append(item)
        return crossings

    @cached_property
    def cut_off(self) -> set[str]:
        """The switches that have been tried against others, and never passed."""
        return {name for name, seen in self.crossings.items() if not any(map(self.passed, seen))}

    def is_cut(self, one: str, other: str) -> bool:
        return self.is_crossing(one, other) and not self.cut_off.isdisjoint((self.switches[one], self.switches[other]))

    @cached_property
    def _counting_failures(self) -> dict[str, list[Outcome]]:
        found, present = defaultdict(list), set(self.hosts)
        for item in self._failures:
            if item.hosts <= present and not self.is_excused(item):
                for host in item.hosts:
                    found[host].append(item)
        return found

    def against(self, host: str) -> list[Outcome]:
        """A host's failures with partners that pass with others."""
        failures = []
        for item in self._counting_failures.get(host, ()):
            if item.partner(host) in self.cleared and not self.is_cut(*item.hosts):
                failures.append(item)
        return failures

    def _is_steady(self, partner: str, *, apart_from: str) -> bool:
        """A NIC that comes and goes passes with others too, but is no witness."""
        return not any(is_lost_traffic(item) and apart_from not in item.hosts for item in self.against(partner))

    def _fails_with_two_good_partners(self, host: str) -> bool:
        failures = [item for item in self.against(host) if self._is_steady(item.partner(host), apart_from=host)]
        if len({item.partner(host) for item in failures}) < _WITNESSES:
            return False
        if not self.is_beyond_chance(failures) or (self.congestion.is_shown and not is_established(failures)):
            return False
        # Slowness may come from the host's other rails, so it counts only once confirmed with them idle.
        if any(item.purpose == "confirm" for item in failures):
            return True
        hard_failures = sum(1 for item in self.trials[host] if item.failure)
        return hard_failures >= _HARD_FAILURES_THAT_NEED_NO_CONFIRMING

    @cached_property
    def _failing_between_cleared_hosts(self) -> dict[Pair, list[Outcome]]:
        found = {}
        for pair, failures in self.failing.items():
            if pair <= self.cleared and not self.is_cut(*pair):
                found[pair] = failures
        return found

    def _ends_of_many_paths(self) -> dict[str, list[Outcome]]:
        """A part that passed once and then broke shows as broken paths to partners that have no other."""
        broken = [pair for pair, own in self._failing_between_cleared_hosts.items() if self.is_established(own)]
        degree = Counter(host for pair in broken for host in pair)
        found = {}
        for host, count in degree.items():
            if count < _WITNESSES:
                continue
            own = [pair for pair in broken if host in pair and all(degree[end] == 1 for end in pair - {host})]
            own = [pair for pair in own if all(self._is_steady(end, apart_from=host) for end in pair - {host})]
            if len(own) >= _WITNESSES:
                found[host] = [item for pair in own for item in self.failing[pair]]
        return found

    @cached_property
    def _always_failing(self) -> dict[str, list[Outcome]]:
        found = {}
        for host in self.hosts:
            if host not in self.cleared and self._fails_with_two_good_partners(host):
                found[host] = self.against(host)
        return {**found, **self._ends_of_many_paths()}

    @cached_property
    def intermittence(self) -> Intermittence:
        """Only a rail has it: the collectives hand their failures back to the rails."""
        unexplained, good = [], self.cleared.intersection(self.hosts)
        for item in self._failures if self._rails else ():
            is_between_good_hosts = item.hosts <= good and item.hosts.isdisjoint(self._always_failing)
            is_of_a_link = item.failure is None or is_lost_traffic(item)
            if is_between_good_hosts and is_of_a_link and not self.is_excused(item) and not self.is_cut(*item.hosts):
                unexplained.append(item)
        return Intermittence(
            unexplained,
            self.trials,
            cleared=len(good),
            share_of=self.yardstick.share_of,
            scatter=lambda: self.scatter,
        )

    @cached_property
    def _guilty(self) -> dict[str, list[Outcome]]:
        """With the proof; unless their switch is to blame."""
        return {**self._always_failing, **self.intermittence.convicted}

    @cached_property
    def paths(self) -> dict[Pair, list[Outcome]]:
        """The pairs that fail although both ends pass with others."""
        failing = self._failing_between_cleared_hosts
        return {pair: failures for pair, failures in failing.items() if pair.isdisjoint(self._guilty)}

    @cached_property
    def failed_switches(self) -> dict[str, list[Outcome]]:
        """Those that pass nothing to other switches, and those on which every one of several hosts fails."""
        failed = {name: self.crossings[name] for name in self.cut_off}
        behind = defaultdict(list)
        for host in self.hosts:
            if host in self.switches:
                behind[self.switches[host]].append(host)
        for name, hosts in behind.items():
            if len(hosts) > 1 and all(host in self._guilty and host not in self.cleared for host in hosts):
                failed[name] = [item for host in hosts for item in self._guilty[host]]
        return failed

    @cached_property
    def _behind_failed_switches(self) -> set[str]:
        return {host for host in self.hosts if self.switches.get(host) in self.failed_switches}

    @cached_property
    def convicted(self) -> dict[str, list[Outcome]]:
        excused = self._behind_failed_switches - self.cleared
        return {host: proof for host, proof in self._guilty.items() if host not in excused}

    @cached_property
    def healthy(self) -> list[str]:
        return [host for host in self.hosts if host in self.cleared and host not in self.convicted]

    @cached_property
    def open(self) -> list[str]:
        """The hosts that are neither cleared nor explained."""
        settled = self.cleared | self.convicted.keys() | self._behind_failed_switches
        return [host for host in self.hosts if host not in settled]

    @cached_property
    def unresolved(self) -> list[str]:
        return [host for host in self.open if self.trials[host]]

    @cached_property
    def blamed(self) -> set[str]:
        ends = {host for pair in self.paths for host in pair}
        return {*self.convicted, *self.unresolved, *self._behind_failed_switches, *ends}
