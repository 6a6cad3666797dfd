"""NICs that pass, but are steadily a little slower than their peers."""

from __future__ import annotations

from .noise import DEVIATIONS
from .outcomes import REPEATS, Outcome
from .pair_evidence import PairEvidence
from .pair_trials import partners_in
from .yardstick import WEAK_RATIO


class Weakness:
    def __init__(self, evidence: PairEvidence) -> None:
        self._trials, self._healthy, yardstick = evidence.trials, set(evidence.healthy), evidence.yardstick
        self._at_fault = {(item.hosts, item.round) for item in self._trials.between_cleared_hosts()}
        self._least = yardstick.level * min(WEAK_RATIO, 1 - DEVIATIONS * self._trials.noise.spread)
        ends = {host for item in yardstick.passed if self._is_weak(item) for host in item.hosts}
        self.doubted = {}  # the hosts that were weak with most of their partners
        for host in sorted(ends & self._healthy):
            telling = self._telling(host)
            weak = list(filter(self._is_weak, telling))
            if 2 * len(weak) > len(telling):
                self.doubted[host] = weak
        self.weak = {}  # those that were so with two partners that are not
        for host, weak in self.doubted.items():
            proof = [item for item in weak if item.partner(host) not in self.doubted]
            if len(partners_in(proof, host)) > 1:
                self.weak[host] = proof

    def _is_weak(self, item: Outcome) -> bool:
        return not item.reaches(self._least)

    def _telling(self, host: str) -> list[Outcome]:
        """Its best trial with each healthy partner, where neither our traffic nor the path was at fault."""
        best = {}
        for item in sorted(self._trials.of_host[host], key=self._trials.yardstick.speed_of):
            is_explained = (item.hosts, item.round) in self._at_fault or self._trials.was_crowded(item)
            if item.hosts <= self._healthy and not is_explained:
                best[item.hosts] = item
        return list(best.values())

    def to_retest(self) -> list[str]:
        undecided = [host for host in self.doubted if host not in self.weak]
        return [host for host in undecided if len(self._trials.partners(host) & self._healthy) <= REPEATS]
