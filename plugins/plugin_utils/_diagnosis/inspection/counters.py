"""Error counters, judged by their growth. A total says little: it may be years old."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ....module_utils._core.checks import finding
from ....module_utils._core.counters import CEILINGS, LINK_ERRORS, growth, is_beyond_chance
from ....module_utils._core.records import Finding, Rail
from .subject import Inspected, each_host

_MANY_LINK_LOSSES = 20


def _judge(host: Inspected, rail: Rail, rises: Mapping[str, int], when: str, hours: float = 0) -> Iterator[Finding]:
    own = {name: rise for name, rise in rises.items() if is_beyond_chance(name, rise, hours)}
    if rises:
        seen = ", ".join(f"{name} by {rise}" for name, rise in (own or rises).items())
        message = f"Error counters of {rail.name} rose {when}: {seen}."
        yield finding("rdma.errors" if own else "rdma.retries", host.name, message, rail.name)


@each_host
def growth_at_rest(host: Inspected) -> Iterator[Finding]:
    for rail, port in host.ports:
        rises = host.facts["counter_growth"].get(f"{port['device']}:{port['port']}", {})
        yield from _judge(host, rail, rises, "within a second")


@each_host
def growth_in_the_run(host: Inspected) -> Iterator[Finding]:
    after = host.after
    for rail, port in host.ports:
        rises = growth(port["counters"], after.get("counters", {}).get(f"{port['device']}:{port['port']}"))
        if after.get("failed_trials"):  # a dead partner, or a worker that we killed, explains timeouts
            rises = {name: rise for name, rise in rises.items() if name in LINK_ERRORS}
        yield from _judge(host, rail, rises, "during the run", host.settings.soak / 3600)


@each_host
def totals(host: Inspected) -> Iterator[Finding]:
    for rail, port in host.ports:
        counters = port["counters"] or {}
        full = [f"{name} is stuck at {top}" for name, top in CEILINGS.items() if counters.get(name) == top]
        if full:
            message = f"On {rail.name}, {' and '.join(full)}, so new errors cannot show."
            yield finding("rdma.history", host.name, message, rail.name)
        elif counters.get("link_downed", 0) >= _MANY_LINK_LOSSES:
            message = f"{rail.name} has lost its link {counters['link_downed']} times since its counters were reset."
            yield finding("rdma.history", host.name, message, rail.name)


INSPECTIONS = (growth_at_rest, totals)
