"""What the trials of one test on sets of hosts prove."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .collective_bars import CollectiveBars
from .outcomes import Outcome
from .pair_evidence import PairEvidence

Hosts = frozenset[str]


@dataclass(frozen=True)
class _Tally:
    passes: list[Outcome]
    failing: dict[Hosts, list[Outcome]]
    transient: list[Outcome]


class CollectiveEvidence:
    """The smallest set that fails takes the blame: a host by itself, then a pair, then a larger set."""

    def __init__(
        self, hosts: Sequence[str], outcomes: Sequence[Outcome], bars: CollectiveBars, switches: Mapping[str, str]
    ) -> None:
        self._hosts, self._outcomes, self._bars, self._switches = hosts, outcomes, bars, switches

    @cached_property
    def _least(self) -> dict[int, float]:
        return {count: self._bars.bar_for(count).least for count in self._bars.by_count}

    @cached_property
    def _tally(self) -> _Tally:
        tally = _Tally([], {}, [])
        for item in self._outcomes:
            if item.reaches(self._least[len(item.hosts)]):
                tally.passes.append(item)
                tally.transient.extend(tally.failing.pop(item.hosts, ()))
            elif len(item.hosts) != 2:  # pairs have rules of their own
                tally.failing.setdefault(item.hosts, []).append(item)
        return tally

    @property
    def passes(self) -> list[Outcome]:
        return self._tally.passes

    @property
    def failing(self) -> dict[Hosts, list[Outcome]]:
        """Each set's failures since it last passed."""
        return self._tally.failing

    @property
    def transient(self) -> list[Outcome]:
        return self._tally.transient + self.pairs.transient

    @cached_property
    def failing_alone(self) -> dict[str, list[Outcome]]:
        found = {}
        for host in self._hosts:
            if frozenset([host]) in self.failing:
                found[host] = self.failing[frozenset([host])]
        return found

    @cached_property
    def pairs(self) -> PairEvidence:
        sound = [host for host in self._hosts if host not in self.failing_alone]
        outcomes, floor = self._bars.by_count.get(2, []), self._bars.bar_for(2).least
        return PairEvidence(sound, outcomes, ratio=self._bars.ratio, switches=self._switches, floor=floor)

    @cached_property
    def failing_sets(self) -> list[Hosts]:
        """Those of three hosts or more that hold no smaller failing set."""
        unblamed = set(self.pairs.hosts) - self.pairs.blamed
        found = []
        for members in sorted(self.failing, key=len):
            if len(members) > 2 and members <= unblamed:
                found.append(members)
                unblamed -= members
        return found

    @cached_property
    def survivors(self) -> list[str]:
        blamed = self.pairs.blamed.union(*self.failing_sets)
        return [host for host in self.pairs.hosts if host not in blamed]

    def doubts_a_large_set(self) -> bool:
        latest = {item.hosts: item for item in self._outcomes if len(item.hosts) > 2}
        for members, item in latest.items():
            if not item.reaches(max(self._bars.speed_that_raises_doubt, self._least[len(members)])):
                return True
        return False
