"""NICs that pass, but are steadily a little slower than their peers."""

from __future__ import annotations

from functools import cached_property

from .outcomes import Outcome
from .pair_evidence import PairEvidence

_LEAST_SHORTFALL = 0.06
_DEVIATIONS = 3
_UPPER_QUARTILE = 0.6745  # standard deviations above the middle
_WITNESSES = 2
_MOST_PARTNERS = 4


class Weakness:
    def __init__(self, evidence: PairEvidence) -> None:
        self._evidence = evidence

    @cached_property
    def level(self) -> float:
        """What a healthy NIC reaches. The reference is lower where many are weak, as it takes in all that pass."""
        speeds = self._evidence.first_speeds
        upper_quartile = speeds[3 * (len(speeds) - 1) // 4] if speeds else 0.0
        return upper_quartile / (1 + _UPPER_QUARTILE * self._evidence.scatter.spread)

    @cached_property
    def _bar(self) -> float:
        return self.level * (1 - max(_LEAST_SHORTFALL, _DEVIATIONS * self._evidence.scatter.spread))

    def _is_weak(self, item: Outcome) -> bool:
        return bool(item.speeds) and min(item.speeds) < self._bar

    def _telling(self, host: str) -> list[Outcome]:
        """Its best trial with each partner that passes."""
        evidence = self._evidence
        own = [item for item in evidence.trials[host] if item.speeds and item.partner(host) in evidence.cleared]
        own = [item for item in own if not evidence.is_excused(item) and not evidence.is_crossing(*item.hosts)]
        return list({item.hosts: item for item in sorted(own, key=lambda item: min(item.speeds))}.values())

    @cached_property
    def _doubted(self) -> dict[str, list[Outcome]]:
        """The hosts that were weak with most of their partners. On a congested rail, we may be the cause."""
        evidence = self._evidence
        if evidence.congestion.is_shown:
            return {}
        ends = {host for item in evidence.passes if self._is_weak(item) for host in item.hosts}
        found = {}
        for host in evidence.healthy if ends else ():
            if host in ends:
                trials = self._telling(host)
                weak = [item for item in trials if self._is_weak(item)]
                if 2 * len(weak) > len(trials):
                    found[host] = weak
        return found

    @property
    def doubted(self) -> set[str]:
        return set(self._doubted)

    @cached_property
    def weak(self) -> dict[str, list[Outcome]]:
        """Those that were so with two partners that are not."""
        found = {}
        for host, trials in self._doubted.items():
            proof = [item for item in trials if item.partner(host) not in self._doubted]
            if len({item.partner(host) for item in proof}) >= _WITNESSES:
                found[host] = proof
        return found

    def to_retest(self) -> list[str]:
        undecided = [host for host in self._doubted if host not in self.weak]
        return [host for host in undecided if len(self._telling(host)) < _MOST_PARTNERS]
