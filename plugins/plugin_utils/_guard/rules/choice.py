"""Which hosts the next attempt runs on, in rank order."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ....module_utils._core.host_choice import closest_together, nearest_first, spread_of
from ....module_utils._core.topology import Topology

Doubts = Mapping[str, int]  # by host, how many failures count against it although it passes the tests


def choose(
    groups: Sequence[Collection[str]], needed: int, topology: Topology, doubts: Doubts, before: Sequence[str] = ()
) -> list[str] | None:
    """`groups` has the usable hosts of each node group, and `before` those of the last attempt. None for too few."""
    choices = []
    for usable in groups:
        if len(usable) < needed:
            continue
        if set(before).isdisjoint(usable):
            choices.append(_first_choice(usable, needed, topology, doubts))
        else:
            return _with_spares(before, usable, topology, doubts)

    def cost(hosts: list[str]) -> tuple[int, tuple[int, ...]]:
        return sum(doubts.get(host, 0) for host in hosts), spread_of(topology, hosts)

    return min(choices, key=cost, default=None)


def _first_choice(usable: Collection[str], needed: int, topology: Topology, doubts: Doubts) -> list[str]:
    """As many of the doubted hosts are passed over as there are spares."""
    most_doubt = sorted(doubts.get(host, 0) for host in usable)[needed - 1]
    candidates = [host for host in usable if doubts.get(host, 0) <= most_doubt]
    certain = [host for host in candidates if doubts.get(host, 0) < most_doubt]
    if not certain:
        return closest_together(topology, candidates, needed)
    rest = nearest_first(topology, set(candidates) - set(certain), certain)
    return closest_together(topology, [*certain, *rest][:needed], needed)


def _with_spares(before: Sequence[str], usable: Collection[str], topology: Topology, doubts: Doubts) -> list[str]:
    """Survivors keep their ranks."""
    chosen = list(before)
    for rank, leaving in enumerate(before):
        if leaving in usable:
            continue
        staying = [host for host in chosen if host in usable]
        spares = nearest_first(topology, set(usable) - set(chosen), staying)
        chosen[rank] = min(spares, key=lambda spare: (doubts.get(spare, 0), spread_of(topology, [leaving, spare])))
    return chosen


def with_rank_moved(hosts: Sequence[str], host: str) -> list[str]:
    """The host changes places with a neighbour, which is most likely on the same leaf."""
    moved = list(hosts)
    rank = moved.index(host)
    other = rank + 1 if rank + 1 < len(moved) else rank - 1
    moved[rank], moved[other] = moved[other], moved[rank]
    return moved
