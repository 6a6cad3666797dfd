"""What the two-host trials of one lane prove. A pass clears both ends; a failure alone convicts neither."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .outcomes import Outcome, is_established
from .references import steady_reference

Pair = frozenset[str]
_WITNESSES = 2
_HARD_FAILURES_THAT_NEED_NO_CONFIRMING = 3


@dataclass(frozen=True)
class _Tally:
    cleared: set[str]
    trials: dict[str, list[Outcome]]
    failing: dict[Pair, list[Outcome]]
    transient: list[Outcome]


class PairEvidence:
    """Each property is one step from the trials to the blame, and uses only those above it."""

    def __init__(
        self,
        hosts: Sequence[str],
        outcomes: Sequence[Outcome],
        *,
        ratio: float,
        switches: Mapping[str, str],
        floor: float = 0.0,
        most_loss: float = 1.0,
    ) -> None:
        self.hosts, self.switches, self.most_loss = hosts, switches, most_loss
        self._outcomes, self._ratio, self._floor = outcomes, ratio, floor

    @cached_property
    def reference(self) -> float | None:
        return steady_reference(self._outcomes, self._ratio)

    @cached_property
    def threshold(self) -> float:
        return max(self._floor, self._ratio * (self.reference or 0.0))

    def passed(self, item: Outcome) -> bool:
        return item.reaches(self.threshold) and item.loss <= self.most_loss

    @cached_property
    def _tally(self) -> _Tally:
        tally, present = _Tally(set(), defaultdict(list), {}, []), set(self.hosts)
        for item in self._outcomes:
            if self.passed(item):
                tally.cleared.update(item.hosts)
                tally.transient.extend(tally.failing.pop(item.hosts, ()))
            elif item.hosts <= present:
                tally.failing.setdefault(item.hosts, []).append(item)
            else:  # a host that has dropped out explains its own failures
                continue
            for host in item.hosts:
                tally.trials[host].append(item)
        return tally

    @cached_property
    def cleared(self) -> set[str]:
        """The hosts that have passed with somebody."""
        return self._tally.cleared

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
            if self.is_crossing(*item.hosts) and item.hosts <= self.cleared and item in self.trials[min(item.hosts)]:
                for host in item.hosts:
                    crossings[self.switches[host]].append(item)
        return crossings

    @cached_property
    def cut_off(self) -> set[str]:
        """The switches that have been tried against others, and never passed."""
        return {name for name, seen in self.crossings.items() if not any(map(self.passed, seen))}

    def is_cut(self, one: str, other: str) -> bool:
        return self.is_crossing(one, other) and not self.cut_off.isdisjoint((self.switches[one], self.switches[other]))

    def against(self, host: str) -> list[Outcome]:
        """A host's failures with partners that pass with others."""
        failures = []
        for item in self.trials[host]:
            if not self.passed(item) and item.partner(host) in self.cleared and not self.is_cut(*item.hosts):
                failures.append(item)
        return failures

    def _fails_with_two_good_partners(self, host: str) -> bool:
        failures = self.against(host)
        if len({item.partner(host) for item in failures}) < _WITNESSES:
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
        broken = [pair for pair, failures in self._failing_between_cleared_hosts.items() if is_established(failures)]
        degree = Counter(host for pair in broken for host in pair)
        found = {}
        for host, count in degree.items():
            if count < _WITNESSES:
                continue
            own = [pair for pair in broken if host in pair and all(degree[end] == 1 for end in pair - {host})]
            if len(own) >= _WITNESSES:
                found[host] = [item for pair in own for item in self.failing[pair]]
        return found

    @cached_property
    def _guilty(self) -> dict[str, list[Outcome]]:
        """With the proof; unless their switch is to blame."""
        found = {}
        for host in self.hosts:
            if host not in self.cleared and self._fails_with_two_good_partners(host):
                found[host] = self.against(host)
        return {**found, **self._ends_of_many_paths()}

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
