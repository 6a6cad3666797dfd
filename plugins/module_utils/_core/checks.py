"""Every check id: how serious it is, what it does to the hosts it names, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterable

from .check_tables import criteria, gpus, host, measurements, nccl, payloads, rails, setup
from .check_tables.check import Trait
from .records import Finding
from .text import natural

CHECKS = {
    **setup.CHECKS,
    **criteria.CHECKS,
    **rails.CHECKS,
    **gpus.CHECKS,
    **host.CHECKS,
    **nccl.CHECKS,
    **measurements.CHECKS,
    **payloads.CHECKS,
}


def finding(check: str, hosts: str | Iterable[str], message: str, component: str | None = None) -> Finding:
    names = (hosts,) if isinstance(hosts, str) else tuple(sorted(set(hosts), key=natural))
    return Finding(check, CHECKS[check].severity, names, component, message, CHECKS[check].remedy)


def has_trait(check: str, traits: Trait) -> bool:
    """Any of them."""
    return bool(CHECKS[check].traits & traits)


def verdict_of(item: Finding) -> str | None:
    return None if item.waived else CHECKS[item.check].verdict
