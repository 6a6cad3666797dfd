"""Whether our own trials have slowed each other, as they do on leaves that are oversubscribed.

Flows that share a full uplink are all slow. So a trial cannot have been slowed by ours if it was the only slow one of
its round, or if it stayed within one switch. Any other is crowded, and the same pair run alone tells what that did.
"""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from .outcomes import Outcome
from .scatter import spread_between_directions
from .yardstick import Yardstick

LEAST_CONTROLS = 8
_UNKNOWN: set[str | None] = {None}
_PAIRS_THAT_DECIDE = 2
_MOST_SLOW_CONTROLS = 0.1
_DEVIATIONS_BEYOND_NOISE = 3.5
_LEAST_SHARE_UNDER_LOAD = 0.15  # of a round's trials; fewer are dips
_WORTH_REPORTING = 1.25
MOST_BY_DESIGN = 4  # to one


class Congestion:
    def __init__(
        self,
        hosts: Sequence[str],
        yardstick: Yardstick,
        passes: Sequence[Outcome],
        failures: Sequence[Outcome],
        cleared: set[str],
        elsewhere: Callable[[], int | None],
        switches: Mapping[str, str],
    ) -> None:
        """`elsewhere` gives the round in which another rail showed it."""
        self._hosts, self._yardstick, self._cleared, self._switches = hosts, yardstick, cleared, switches
        self._passes, self._elsewhere = passes, elsewhere
        self._slow = [item for item in failures if yardstick.is_slow(item)]

    # Which trials were crowded

    def switches_crossed(self, hosts: Collection[str]) -> set[str | None]:
        """`None` stands for a switch that is not known."""
        if not self._switches:
            return _UNKNOWN
        ends = {self._switches.get(host) for host in hosts}
        return set() if len(ends) == 1 and None not in ends else ends

    @cached_property
    def _slow_flows(self) -> Counter[tuple[int, str | None]]:
        return Counter((item.round, name) for item in self._slow for name in self.switches_crossed(item.hosts))

    @cached_property
    def _crowded(self) -> list[Outcome]:
        shared = {flow for flow, count in self._slow_flows.items() if count > 1}
        crowded = []
        for item in self._slow:
            for name in self.switches_crossed(item.hosts):
                if (item.round, name) in shared:
                    crowded.append(item)
                    break
        return crowded

    @cached_property
    def _crowded_trials(self) -> set[tuple[frozenset[str], int]]:
        return {(item.hosts, item.round) for item in self._crowded}

    def is_crowded(self, item: Outcome) -> bool:
        return (item.hosts, item.round) in self._crowded_trials

    @cached_property
    def _spread(self) -> float:
        return spread_between_directions(item.speeds for item in self._passes)

    def _is_beyond_noise(self, item: Outcome) -> bool:
        return self._yardstick.share_of(item) < 1 - _DEVIATIONS_BEYOND_NOISE * self._spread

    def _between_cleared_hosts(self, item: Outcome) -> bool:
        return item.hosts <= self._cleared

    # Signs of congestion

    @cached_property
    def _too_many_to_be_faults(self) -> list[Outcome]:
        """Most hosts slow at once, or a third of them twice."""
        trials = [item for item in self._crowded if not self._between_cleared_hosts(item)]
        times = Counter(host for item in trials for host in item.hosts if host not in self._cleared)
        twice = sum(count > 1 for count in times.values())
        is_a_sign = 2 * len(times) > len(self._hosts) or 3 * twice > len(self._hosts)
        return trials if is_a_sign else []

    @cached_property
    def _slow_between_good_hosts(self) -> list[Outcome]:
        """Several such pairs, each slow three times. Among thousands of pairs, some dip twice."""
        trials = [item for item in self._crowded if self._between_cleared_hosts(item) and self._is_beyond_noise(item)]
        times = Counter(item.hosts for item in trials if item.purpose != "load")
        lasting = [item for item in trials if times[item.hosts] > 2]
        return lasting if len({item.hosts for item in lasting}) > 1 else []

    # What pairs did alone

    @cached_property
    def _alone(self) -> dict[frozenset[str], list[Outcome]]:
        found = defaultdict(list)
        for item in self._yardstick.outcomes:
            if item.purpose == "alone":
                found[item.hosts].append(item)
        return found

    @cached_property
    def _gains(self) -> list[bool]:
        """For each crowded pair that ran alone, whether it was faster then."""
        before = {item.hosts: item for item in self._crowded if item.hosts in self._alone and item.purpose != "alone"}
        speed_of, gains = self._yardstick.speed_of, []
        for pair, crowded in before.items():
            best = max((speed_of(item) for item in self._alone[pair] if item.failure is None), default=0.0)
            gains.append(best * self._yardstick.ratio > speed_of(crowded))
        return gains

    @cached_property
    def _slow_under_load(self) -> list[Outcome]:
        """Where the switches are known, every host crosses at once, and then the slow switches one at a time."""
        slow = [item for item in self._crowded if item.purpose == "load" and self._is_beyond_noise(item)]
        if not slow:
            return []
        trials = sum(item.purpose == "load" for item in self._yardstick.outcomes)
        crossing = (item for item in self._passes if self.switches_crossed(item.hosts))
        sound = {self._switches.get(host) for item in crossing for host in item.hosts}
        slow = [item for item in slow if self.switches_crossed(item.hosts) <= sound or self.are_uplinks_narrow]
        return slow if len(slow) >= max(2, _LEAST_SHARE_UNDER_LOAD * trials) else []

    @cached_property
    def slow_by_themselves(self) -> list[Outcome]:
        """The trials between good hosts that crossed an uplink, and were slow with no help from us."""
        lone = [item for item in self._slow if self.switches_crossed(item.hosts) and not self.is_crowded(item)]
        return [item for item in lone if self._between_cleared_hosts(item)]

    @cached_property
    def are_uplinks_narrow(self) -> bool:
        """Whether every switch, by design, has an uplink that is slower than one NIC."""
        if not self._switches or any(self.switches_crossed(item.hosts) for item in self._passes):
            return False
        lone = self.slow_by_themselves
        behind = Counter(self._switches[host] for host in self._hosts if host in self._switches)
        tried = Counter(self._switches.get(host) for item in lone for host in item.hosts)
        one_explains_all = len(behind) > 2 and len(lone) in tried.values()
        if not lone or tried.keys() != behind.keys() or one_explains_all:
            return False
        ratio = max(behind.values()) * statistics.median_low(map(self._yardstick.times_slower, lone))
        return ratio * self._yardstick.ratio <= MOST_BY_DESIGN

    @cached_property
    def is_shown(self) -> bool:
        by_one_pair = 0 < len(self._gains) <= 2 * sum(self._gains)
        return by_one_pair or self._is_proven or self._elsewhere() is not None

    @property
    def _is_proven(self) -> bool:
        return sum(self._gains) >= _PAIRS_THAT_DECIDE or bool(self._slow_under_load)

    @property
    def proven_in(self) -> int | None:
        return self._last_probe if self._is_proven else None

    def pair_to_try_alone(self) -> frozenset[str] | None:
        unchanged = self._gains.count(False)
        if self._is_proven or unchanged >= 2 * _PAIRS_THAT_DECIDE:
            return None
        trials = self._slow_between_good_hosts
        if not trials and unchanged < _PAIRS_THAT_DECIDE:
            trials = self._crowded if self._gains else self._too_many_to_be_faults
        return self._typical_pair([item for item in trials if item.hosts not in self._alone])

    def pair_to_show_a_higher_speed(self) -> frozenset[str] | None:
        """Where all pairs are equally slow, none looks it."""
        if self._alone:
            return None
        crossing = [item for item in self._passes if item.speeds and self.switches_crossed(item.hosts)]
        widths = Counter(item.round for item in crossing)
        return self._typical_pair([item for item in crossing if widths[item.round] > 1])

    def _typical_pair(self, trials: Sequence[Outcome]) -> frozenset[str] | None:
        """Not the slowest, which may hold a bad NIC, nor the fastest, which may lie within a leaf."""
        present = set(self._hosts)
        ordered = sorted((item for item in trials if item.hosts <= present), key=self._yardstick.speed_of)
        return ordered[len(ordered) // 2].hosts if ordered else None

    # Which trials count, once congestion is shown

    @cached_property
    def since_round(self) -> int:
        """The last round that was planned without knowing of it."""
        return self._last_probe or self._elsewhere() or 0

    @cached_property
    def _last_probe(self) -> int | None:
        return max((item.round for item in self._yardstick.outcomes if item.purpose in ("alone", "load")), default=None)

    @cached_property
    def widths(self) -> Counter[int]:
        """By round, the trials that may have crossed an uplink."""
        return Counter(item.round for item in self._yardstick.outcomes if self.switches_crossed(item.hosts))

    @cached_property
    def vouched_rounds(self) -> dict[int, float]:
        """Those whose pairs of healthy hosts were fast, with the chance that is left of a trial being held up."""
        passed = Counter(item.round for item in self._passes if self.switches_crossed(item.hosts))
        slow = Counter(item.round for item in self._crowded if self._between_cleared_hosts(item))
        vouched = {}
        for number, count in passed.items():
            has_controls = number > self.since_round and count >= max(LEAST_CONTROLS, self.widths[number] / 2)
            if has_controls and slow[number] <= _MOST_SLOW_CONTROLS * count:
                vouched[number] = (slow[number] + 0.5) / (slow[number] + count + 1)
        return vouched

    def excuses(self, item: Outcome) -> bool:
        """Whether a failure says nothing about its hosts."""
        if item.purpose == "load" and item.failure is None:
            return True
        if self.are_uplinks_narrow and item.failure is None and self.switches_crossed(item.hosts):
            return True
        if not self.is_crowded(item) or not self.is_shown:
            return False
        return self._between_cleared_hosts(item) or item.round not in self.vouched_rounds

    def chance_of_a_hold_up(self, item: Outcome) -> float:
        return self.vouched_rounds.get(item.round, 1.0) if self.is_shown and self.is_crowded(item) else 0.0

    @cached_property
    def oversubscription(self) -> float | None:
        """How many times slower pairs were side by side, in the round that loaded the uplinks most."""
        if not self._is_proven and not self.are_uplinks_narrow:
            return None
        by_round = defaultdict(list)
        for item in self._crowded or self._slow:
            by_round[item.round].append(self._yardstick.times_slower(item))
        fullest = max(by_round, key=lambda number: len(by_round[number]))
        ratio = statistics.median_low(by_round[fullest])
        return ratio if ratio >= _WORTH_REPORTING else None
