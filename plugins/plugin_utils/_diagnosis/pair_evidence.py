"""What the two-host trials of one lane prove. A pass clears both ends; a failure alone convicts neither."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from .outcomes import Outcome, is_established, reference_speed

Pair = frozenset[str]
_DRIFT = 0.01


def _steady_reference(outcomes: Sequence[Outcome], ratio: float) -> float | None:
    """The first round's, while later ones barely move it: a bar that creeps would reopen the pairs that just passed."""
    first = reference_speed([item for item in outcomes if item.round == outcomes[0].round], ratio)
    whole = reference_speed(outcomes, ratio)
    return first if first and whole and abs(first / whole - 1) < _DRIFT else whole


class PairEvidence:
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
        self.most_loss = most_loss
        self.hosts = hosts
        self.switches = switches
        self.reference = _steady_reference(outcomes, ratio)
        self.threshold = max(floor, ratio * (self.reference or 0.0))
        present = set(hosts)
        self.cleared: set[str] = set()
        self.trials: dict[str, list[Outcome]] = defaultdict(list)
        self.failing: dict[Pair, list[Outcome]] = {}  # each pair's failures since it last passed
        self.transient: list[Outcome] = []
        for item in outcomes:
            if self.passed(item):
                self.cleared |= item.hosts
                self.transient += self.failing.pop(item.hosts, [])
            elif item.hosts <= present:
                self.failing.setdefault(item.hosts, []).append(item)
            else:  # a host that has dropped out explains its own failures
                continue
            for host in item.hosts:
                self.trials[host].append(item)

        self.crossings = self._crossings(outcomes)
        self.cut_off = {name for name, seen in self.crossings.items() if not any(map(self.passed, seen))}
        self.paths = {
            pair: failures for pair, failures in self.failing.items() if pair <= self.cleared and not self.is_cut(*pair)
        }
        self.convicted = {host: self.against(host) for host in hosts if host not in self.cleared and self._guilty(host)}
        self._convict_ends_of_many_paths()
        self.failed_switches = self._failed_switches()
        behind = {host for host in hosts if switches.get(host) in self.failed_switches}
        self.convicted = {host: proof for host, proof in self.convicted.items() if host not in behind - self.cleared}
        self.open = [
            host for host in hosts if host not in self.cleared and host not in self.convicted and host not in behind
        ]
        self.unresolved = [host for host in self.open if self.trials[host]]
        self.blamed = {*self.convicted, *self.unresolved, *behind, *(host for pair in self.paths for host in pair)}

    def passed(self, item: Outcome) -> bool:
        return item.reaches(self.threshold) and item.loss <= self.most_loss

    def partners(self, host: str) -> set[str]:
        return {item.partner(host) for item in self.trials[host]}

    def is_crossing(self, one: str, other: str) -> bool:
        return one in self.switches and other in self.switches and self.switches[one] != self.switches[other]

    def is_cut(self, one: str, other: str) -> bool:
        """Whether a switch that has passed no traffic to another lies between two hosts."""
        return self.is_crossing(one, other) and not self.cut_off.isdisjoint((self.switches[one], self.switches[other]))

    def against(self, host: str) -> list[Outcome]:
        """A host's failures with partners that pass with others."""
        return [
            item
            for item in self.trials[host]
            if not self.passed(item) and item.partner(host) in self.cleared and not self.is_cut(*item.hosts)
        ]

    def _guilty(self, host: str) -> bool:
        failures = self.against(host)
        if len({item.partner(host) for item in failures}) < 2:
            return False
        # Slowness may come from the host's other rails, so it counts only once confirmed with them idle.
        confirmed = any(item.purpose == "confirm" for item in failures)
        return confirmed or sum(1 for item in self.trials[host] if item.failure) >= 3

    def _convict_ends_of_many_paths(self) -> None:
        """A part that passed once and then broke shows as broken paths to partners that have no other."""
        broken = [pair for pair, failures in self.paths.items() if is_established(failures)]
        degree = Counter(host for pair in broken for host in pair)
        for host in (host for host, count in degree.items() if count > 1):
            own = [pair for pair in broken if host in pair and all(degree[end] == 1 for end in pair - {host})]
            if len(own) > 1:
                self.convicted[host] = [item for pair in own for item in self.failing[pair]]
        self.paths = {pair: failures for pair, failures in self.paths.items() if pair.isdisjoint(self.convicted)}

    def _crossings(self, outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
        crossings = defaultdict(list)
        for item in outcomes if self.switches else ():
            if self.is_crossing(*item.hosts) and item.hosts <= self.cleared and item in self.trials[min(item.hosts)]:
                for host in item.hosts:
                    crossings[self.switches[host]].append(item)
        return crossings

    def _failed_switches(self) -> dict[str, list[Outcome]]:
        """Those that pass nothing to other switches, and those on which every one of several hosts fails."""
        failed = {name: self.crossings[name] for name in self.cut_off}
        behind = defaultdict(list)
        for host in self.hosts:
            if host in self.switches:
                behind[self.switches[host]].append(host)
        for name, hosts in behind.items():
            if len(hosts) > 1 and all(host in self.convicted and host not in self.cleared for host in hosts):
                failed[name] = [item for host in hosts for item in self.convicted[host]]
        return failed
