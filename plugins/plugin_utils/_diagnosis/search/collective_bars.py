"""How fast a test of several hosts must be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from ....module_utils._core.records import Group
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import MESSAGES, Rails, Spec
from ....module_utils._core.text import MIB
from .outcomes import Outcome
from .rounds import Lane
from .yardstick import reference_speed

_LEEWAY_FOR_IDLE_RAILS = 0.5
_LEEWAY_FOR_GLOO = 2 / 3
_LEAST_SHARE_WITHIN_HOSTS = 1 / 4
# Published healthy all-reduces of this size reach 0.72 of their ports up to 64 hosts, and 0.58 on 540.
_SIZE_THAT_TELLS_BYTES, _LEAST_SHARE_ON_RDMA, _LEAST_HEALTHY_SHARE = 1000 * MIB, 0.45, 0.58
# All the larger of those runs are on Slingshot hosts with a fraction of the bandwidth, where latency weighs less.
_MOST_HOSTS_PUBLISHED = 8


class Bar(NamedTuple):
    """The least speed that passes, and the speed that it derives from."""

    least: float
    reference: float
    hosts: int | None = None  # that reached it. Otherwise it is what the rails allow, or the user's limit
    is_a_limit: bool = False


@dataclass(frozen=True)
class RailSpeeds:
    measured: Sequence[float] = ()
    in_doubt: Sequence[float] = ()  # what each should carry, where all seemed slow
    share_under_load: float = 1.0  # what the slowest pairs keep of that while all hosts cross the uplinks
    paths_are_slow: bool = False  # some that nobody could place are, even with the network to themselves


def honest_share(hosts: int, other_hosts: int) -> float:
    """The least share of another set's bus bandwidth that a healthy set of a different size reaches."""
    return 0.5 / (1 + abs(math.log2(hosts / other_hosts)) / 2)


class CollectiveBars:
    def __init__(
        self,
        spec: Spec,
        group: Group,
        settings: RunSettings,
        outcomes: Sequence[Outcome],
        rails: RailSpeeds,
        lane: Lane,
    ) -> None:
        self._spec, self._group, self._settings, self.outcomes, self.rails = spec, group, settings, outcomes, rails
        self._ranks, self._lane = {member.ranks for member in group.members}, lane
        self.by_count: dict[int, list[Outcome]] = {}  # by their number of hosts
        for item in outcomes:
            self.by_count.setdefault(len(item.hosts), []).append(item)
        self.references = self._reached_by_healthy_sets()

    def _reached_by_healthy_sets(self) -> dict[int, float]:
        found = {}
        for count, outcomes in self.by_count.items():
            if speed := reference_speed(outcomes, self._settings.slow_ratio):
                found[count] = speed
        # Across racks, a set gains from each further host that it has in one. Only what a pair reaches is owed.
        if self._lane.in_one_rack is False and (owed := found.get(2) or self.all_rails):
            return {count: speed if count == 1 else min(speed, owed) for count, speed in found.items()}
        return found

    @property
    def ratio(self) -> float:
        """Of the speed on as many other hosts."""
        if self._group.gpus or self._spec.steady_on_cpus:
            return self._settings.collective_ratio
        return self._settings.collective_ratio * _LEEWAY_FOR_GLOO

    @property
    def _rails_in_use(self) -> int:
        """Each rank takes one, and gloo takes one at a time."""
        return min(self._ranks) if self._group.gpus else 1

    @cached_property
    def all_rails(self) -> float:
        return sum(sorted(self.rails.measured)[: self._rails_in_use])

    @cached_property
    def rails_allow(self) -> float | None:
        if self._lane.in_one_rack and self._spec.rails is Rails.TOGETHER:  # its hosts are linked as one host's GPUs are
            return self.references.get(1)
        if not self.all_rails or self._spec.rails is None:
            return None
        if self._spec.rails is Rails.PER_RANK:
            return self.all_rails / max(self._ranks)
        if self._group.gpus and 1 in self.references:  # the links within a host may be the narrower ones
            return min(self.all_rails, self.references[1])
        return self.all_rails

    def bar_for(self, count: int) -> Bar:
        """For a set of so many hosts. One that misses it is searched."""
        return max(self.binding_bar_for(count), self._bar_of_published_runs(count), key=attrgetter("least"))

    def binding_bar_for(self, count: int) -> Bar:
        """A set that misses it fails. It leaves out what nobody has measured on so many hosts."""
        limit = self._settings.least_speed(self._spec)
        by_peers = self._bar_by_peers(count)
        if count <= _MOST_HOSTS_PUBLISHED:
            by_peers = max(by_peers, self._bar_of_published_runs(count), key=attrgetter("least"))
        return Bar(limit, limit, is_a_limit=True) if limit > by_peers.least else by_peers

    def _bar_by_peers(self, count: int) -> Bar:
        if count == 1:
            return self._bar_within_a_host()
        same = self.references.get(count, 0.0)
        return max(
            [Bar(self.ratio * same * self._share_kept(count), same, count), *self._bars_from_other_sizes(count)],
            key=attrgetter("least"),
        )

    def _share_kept(self, count: int) -> float:
        """A larger set loads the uplinks by itself. A pair does not, and has them to itself in its last turns."""
        if self._lane.in_one_rack or (count == 2 and not self.rails.paths_are_slow):
            return 1.0
        return self.rails.share_under_load

    def _bar_within_a_host(self) -> Bar:
        same = self.references.get(1, 0.0)
        # Without GPUs this measures only how busy the CPUs are.
        is_comparable = (self._group.gpus or self._spec.launch) and len(self._ranks) == 1
        return Bar(self.ratio * same if is_comparable else 0.0, same, 1)

    def _bars_from_other_sizes(self, count: int) -> Iterator[Bar]:
        if self._spec.rails is None or self._is_bound_by_latency():
            return
        leeway = 1.0 if self._spec.fills_the_rails else _LEEWAY_FOR_IDLE_RAILS
        for other, speed in self.references.items():
            if other not in (1, count):
                yield Bar(leeway * honest_share(count, other) * speed * self._share_kept(count), speed, other)
        if allowed := self._uplinks_allow(count):
            yield Bar(leeway * honest_share(count, 1) * allowed, allowed)

    def _bar_of_published_runs(self, count: int) -> Bar:
        # Where pairs are all near this bar, noise would convict some of their hosts.
        applies = count > 2 or count == len(self._group.members) == 2
        allowed = self._uplinks_allow(count)
        if not (applies and allowed and self._is_large_on_rdma) or self._is_bound_by_latency():
            return Bar(0.0, 0.0)
        return Bar(_LEAST_SHARE_ON_RDMA * allowed, allowed)

    def _uplinks_allow(self, count: int) -> float:
        allowed, share = self.rails_allow or 0.0, self._share_kept(count)
        ranks = max(self._ranks) if self._spec.rails is Rails.PER_RANK else 1
        return allowed if share == 1 else min(allowed, share * self.all_rails / ranks)

    @cached_property
    def _is_large_on_rdma(self) -> bool:
        """By what was run, which for a stored run may be less than this release would choose."""
        largest_bytes = max((each.nominal_bytes for item in self.outcomes for each in item.timed), default=0)
        return self._spec.fills_the_rails and self._group.rdma and largest_bytes >= _SIZE_THAT_TELLS_BYTES

    def is_held_back_by_uplinks(self, item: Outcome) -> bool:
        if not self._spec.fills_the_rails or self._share_kept(len(item.hosts)) == 1:
            return False
        if self._is_large_on_rdma or not self._group.gpus:
            return not item.reaches(_LEAST_HEALTHY_SHARE * (self.rails_allow or 0.0))
        return not item.reaches(honest_share(len(item.hosts), 1) * (self.rails_allow or 0.0))

    def _is_bound_by_latency(self) -> bool:
        """Small messages are, and latency grows with the number of hosts."""
        largest_bytes = self._settings.sizes_bytes(self._spec, gpus=self._group.gpus)[-1]
        return largest_bytes < MESSAGES.on(gpus=self._group.gpus)[0] * MIB

    @property
    def speed_that_raises_doubt(self) -> float:
        """A slow host drags a large set down by too little to fail it, but it shows in a pair.

        Uplinks lower a set's threshold, and never this.
        """
        if not self._spec.fills_the_rails:
            return 0.0
        return self._settings.slow_ratio * (self.rails_allow or 0.0)

    def lags_the_rails(self, count: int) -> bool:
        """Whether even the best sets of so many hosts do."""
        if not self._spec.fills_the_rails or count not in self.references:
            return False
        return self.references[count] < self._settings.collective_ratio * self._uplinks_allow(count)

    def is_slow_within_hosts(self) -> bool:
        """Peers cannot show it, and it lowers what is expected across hosts."""
        if not self._spec.fills_the_rails or self._rails_in_use == 1 or 1 not in self.references:
            return False
        return self.references[1] < _LEAST_SHARE_WITHIN_HOSTS * self.all_rails

    @property
    def best_across_hosts(self) -> float | None:
        return max((speed for count, speed in self.references.items() if count > 1), default=None)

    @property
    def ports_allow(self) -> float:
        if not self._spec.fills_the_rails:
            return 0.0
        all_ports = sum(sorted(self.rails.in_doubt)[: self._rails_in_use])
        if self._rails_in_use > 1 and 1 in self.references:
            return min(all_ports, self.references[1])
        return all_ports

    def is_far_below_the_ports(self) -> bool:
        """Two hosts' all-reduce is known to fill their ports, so it decides where all rails seemed slow."""
        best = self.best_across_hosts
        return best is not None and best < self._settings.rail_fail_ratio * self.ports_allow
