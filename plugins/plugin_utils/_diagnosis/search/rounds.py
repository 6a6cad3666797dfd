"""One round of trials, in which no NIC, GPU or PCIe slot is used twice at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ....module_utils._core.records import Group, Trial
from ....module_utils._core.topology import Level, Topology

_WHOLE_HOST = ("host",)


@dataclass(frozen=True)
class Lane:
    """What is measured: one rail, or one collective."""

    test: str
    sizes_bytes: tuple[int, ...]
    rail: str | None = None
    from_host_memory: bool = False  # NICs under one PCIe root port would then share its bandwidth
    expected: float | None = None  # as a trial has them
    duplex_share: float = 1.0
    in_one_rack: bool | None = None  # whether its sets must lie within an NVLink domain or must not; None for either

    @property
    def name(self) -> str:
        return self.rail or self.test

    def admits(self, hosts: Collection[str], topology: Topology) -> bool:
        if self.in_one_rack is None or len(hosts) == 1:
            return True
        return self.in_one_rack == (topology.level_crossed(hosts) is Level.NVLINK)


class Round:
    def __init__(self, group: Group) -> None:
        self.trials: list[Trial] = []
        self._topology, self._members = group.topology, {member.name: member for member in group.members}
        self._positions = {label: position for position, label in enumerate(group.labels)}
        self._rails: set[str | None] = set()
        self._taken: dict[str, set[str]] = defaultdict(set)

    def _needs(self, lane: Lane, host: str) -> tuple[str, ...]:
        if not lane.rail:
            return _WHOLE_HOST
        nic = self._members[host].rails[self._positions[lane.rail]]
        if lane.from_host_memory and nic.root_port:
            return (*nic.needs, f"root port {nic.root_port}")
        return nic.needs

    def is_free(self, lane: Lane, host: str) -> bool:
        taken = self._taken[host]
        return not taken or (bool(lane.rail) and taken.isdisjoint(self._needs(lane, host) + _WHOLE_HOST))

    def admits(self, lane: Lane, hosts: Collection[str]) -> bool:
        return lane.admits(hosts, self._topology)

    def has(self, lane: Lane) -> bool:
        return lane.rail in self._rails

    def add(self, lane: Lane, hosts: Collection[str], *, is_retest: bool = False) -> bool:
        """Add a trial if its hosts are free. They take their ranks in the order of the fabric."""
        for host in hosts:
            if not self.is_free(lane, host):
                return False
        if not self.admits(lane, hosts):
            return False
        for host in hosts:
            self._taken[host].update(self._needs(lane, host))
        self._rails.add(lane.rail)
        ranked, purpose = tuple(self._topology.in_order(hosts)), "retest" if is_retest else "survey"
        expected = lane.expected, lane.duplex_share
        self.trials.append(Trial(lane.test, ranked, lane.sizes_bytes, lane.rail, purpose, None, 0, *expected))
        return True

    def follow_up(self, lane: Lane, host: str) -> None:
        """Add a survey to follow the one that a host has by itself. It need not wait for the other hosts."""
        self.trials.append(Trial(lane.test, (host,), lane.sizes_bytes))


def chains(trials: Sequence[Trial]) -> list[list[Trial]]:
    """A round's trials as they run: the chains side by side, and the trials of each in turn."""
    alone = defaultdict(list)
    together = []
    for trial in trials:
        if len(trial.hosts) == 1:
            alone[trial.hosts].append(trial)
        else:
            together.append([trial])
    return [*alone.values(), *together]


def tournament(hosts: Sequence[str], *, start: int, rounds: int) -> Iterator[tuple[str, str]]:
    """Pairs in the order of a round-robin tournament, which covers all pairs in the fewest rounds."""
    if len(hosts) < 2:
        return
    seats = len(hosts) - 1 + len(hosts) % 2
    for number in range(start, start + min(seats, rounds)):
        for seat in range(seats):
            opposite = (number + 1 - seat) % seats
            if seat < opposite:
                yield hosts[seat], hosts[opposite]
            elif seat == opposite and seats < len(hosts):
                yield hosts[seat], hosts[-1]
