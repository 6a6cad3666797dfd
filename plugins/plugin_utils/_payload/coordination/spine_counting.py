"""How many spines each leaf of a routed rail reaches: the addresses at which its hosts' probes expire after two hops.

A router limits its ICMP errors, so a probe without an answer may have taken any spine. It is sent again, on the same
path. A leaf is known to reach fewer spines than others only once all of its probes have been answered.
"""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....module_utils._core.routes import RailRoute, probes_to_find
from .leaf_finding import Ask, Leaf

FIRST_PORT = 33434  # traceroute's, which a network's owner will recognise
_TO_THE_SPINE = 2  # hops
_MOST_SENDERS = 16  # of a leaf; Linux limits its errors for each host that it answers
_FIRST_PROBES = 32
_PROBES_FOR_A_SPINE = 4  # before a leaf that reaches as many as any other is left alone
_MOST_PROBES, _MOST_WAVES = 2048, 8  # of one leaf
_LIMIT_RECOVERS_S = 1.0


class _Probe(NamedTuple):
    sender: str
    address: str
    port: int


class _Count:
    """The probes of one leaf."""

    def __init__(self, senders: Sequence[str], addresses: Sequence[str]) -> None:
        self._senders, self._addresses = list(senders), addresses
        self._numbers = itertools.count(1)
        self.answers: dict[_Probe, str | None] = {}

    @property
    def spines(self) -> set[str]:
        return set(filter(None, self.answers.values()))

    @property
    def unanswered(self) -> list[_Probe]:
        return [probe for probe, spine in self.answers.items() if not spine]

    def next_wave(self, most_spines: int, leaves: int) -> list[_Probe]:
        """Those that got no answer, and up to as many new ones as it has sent."""
        if not self._senders or not self._addresses:
            return []
        sent = len(self.answers)
        if not sent:
            return self._new_probes(_FIRST_PROBES)
        if len(self.spines) == most_spines:
            return self._new_probes(min(_PROBES_FOR_A_SPINE * most_spines, _MOST_PROBES) - sent)
        wanted = min(probes_to_find(most_spines, leaves), _MOST_PROBES)
        return self.unanswered + self._new_probes(min(sent, wanted - sent))

    def _new_probes(self, count: int) -> list[_Probe]:
        probes = []
        for number in itertools.islice(self._numbers, max(0, count)):
            sender = self._senders[number % len(self._senders)]
            probes.append(_Probe(sender, self._addresses[number % len(self._addresses)], FIRST_PORT + number))
        return probes

    def forget_silent_senders(self) -> None:
        """A host that gets no answer at all has a dead NIC or a firewall, which says nothing of the spines."""
        silent = {probe.sender for probe in self.answers}
        silent -= {probe.sender for probe, spine in self.answers.items() if spine}
        self._senders = [sender for sender in self._senders if sender not in silent]
        self.answers = {probe: spine for probe, spine in self.answers.items() if probe.sender not in silent}

    def spines_by_pair(self) -> dict[tuple[str, str], set[str]]:
        """By sender and address."""
        found = defaultdict(set)
        for probe, spine in self.answers.items():
            if spine:
                found[probe.sender, probe.address].add(spine)
        return found


async def count_spines(ask: Ask, leaves: Sequence[Leaf], addresses: Mapping[str, str]) -> list[RailRoute]:
    """What was found of each leaf."""
    counts = []
    for leaf in leaves:
        elsewhere = [addresses[other.reached[0]] for other in leaves if other is not leaf and other.reached]
        counts.append(_Count(leaf.hosts[:_MOST_SENDERS], elsewhere))
    for __ in range(_MOST_WAVES):
        most_spines = max(len(count.spines) for count in counts)
        wave = {probe: count for count in counts for probe in count.next_wave(most_spines, len(leaves))}
        if not wave:
            break
        if any(probe in count.answers for probe, count in wave.items()):
            await asyncio.sleep(_LIMIT_RECOVERS_S)
        await _send(ask, wave)
        for count in counts:
            count.forget_silent_senders()
    return _results(counts)


async def _send(ask: Ask, wave: Mapping[_Probe, _Count]) -> None:
    by_sender = defaultdict(list)
    for probe, count in wave.items():
        by_sender[probe.sender].append(probe)
        count.answers[probe] = None
    orders = {}
    for sender, probes in by_sender.items():
        orders[sender] = {"ttl": _TO_THE_SPINE, "targets": [(probe.address, probe.port) for probe in probes]}
    for sender, answer in (await ask("trace", orders)).items():
        for probe, spine in zip(by_sender[sender], answer["routers"]):
            wave[probe].answers[probe] = spine


def _results(counts: Sequence[_Count]) -> list[RailRoute]:
    ports_matter = any(len(spines) > 1 for count in counts for spines in count.spines_by_pair().values())
    # A spine that answers each leaf from the address of their link is in no other leaf's list, and so is never named.
    seen_by = Counter(spine for count in counts for spine in count.spines)
    usual = {spine for spine, leaves in seen_by.items() if 2 * leaves > len(counts)}
    results = []
    for count in counts:
        unanswered = len(count.unanswered)
        answered = len(count.answers) - unanswered
        if not ports_matter:  # the routers choose by addresses alone, so all probes of a pair were one chance
            answered = len(count.spines_by_pair())
        found = RailRoute(spines=len(count.spines), answered=answered, unanswered=unanswered)
        if count.spines and usual - count.spines:
            found["missing_addresses"] = sorted(usual - count.spines)
        results.append(found)
    return results
