"""NVLink between hosts, as in an NVL72 rack. NCCL uses it only if every rank of a job can."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Facts, NcclLog
from ....module_utils._core.records import Finding
from ....module_utils._core.text import listing
from ..votes import majority
from .nccl_view import c_integer
from .subject import Inspected, Peers


def domain_of(facts: Facts) -> str | None:
    """The cluster UUID that its GPUs give. That of a host whose NVLinks end on its own board is zero."""
    given = [gpu["fabric_cluster"] for gpu in facts["gpu_health"] or () if "fabric_cluster" in gpu]
    return next(filter(_is_a_domain, given), None)


def _is_a_domain(uuid: str) -> bool:
    return bool(uuid.strip("0-"))


def _wants_nvlink_between_hosts(host: Inspected) -> bool:
    return c_integer(host.nccl_setting("NCCL_MNNVL_ENABLE", "2")) != 0


def _lets_nccl_use_nvlink_between_hosts(host: Inspected) -> bool:
    """NCCL also needs its cuMem allocator and its P2P transport for that."""
    has_cumem = c_integer(host.nccl_setting("NCCL_CUMEM_ENABLE", "1")) != 0
    level = host.nccl_setting("NCCL_P2P_LEVEL", "")
    has_p2p = level not in ("LOC", "0") and c_integer(host.nccl_setting("NCCL_P2P_DISABLE", "0")) != 1
    return _wants_nvlink_between_hosts(host) and has_cumem and has_p2p


def _clique_of(host: Inspected) -> str | None:
    """GPUs reach each other by NVLink where they have the same cluster UUID and clique, which a variable may set."""
    cluster = domain_of(host.facts)
    cliques = {gpu["fabric_clique"] for gpu in host.gpu_health if "fabric_clique" in gpu}
    if not cluster or len(cliques) > 1:
        return None
    if c_integer(host.nccl_setting("NCCL_MNNVL_CROSS_CLIQUE", "0")):
        return cluster
    given = c_integer(host.nccl_setting("NCCL_MNNVL_CLIQUE_ID", "-1"))
    if given is not None and given >= 0:
        cliques = {str(given)}
    return ".".join([cluster, *cliques])


def _shared_cliques(hosts: Iterable[Inspected]) -> dict[str, str]:
    cliques = {host.name: clique for host in hosts if (clique := _clique_of(host))}
    sizes = Counter(cliques.values())
    return {name: clique for name, clique in cliques.items() if sizes[clique] > 1}


def domains_in_use(hosts: Peers) -> dict[str, str]:
    """By host, the NVLink domain over which NCCL will reach some of the other hosts."""
    return _shared_cliques(filter(_lets_nccl_use_nvlink_between_hosts, hosts))


def outside_the_domain(hosts: Peers) -> Iterator[Finding]:
    """One such GPU moves a whole job's traffic to the NICs, and NCCL does not warn of it."""
    inside = sum(1 for host in hosts if domain_of(host.facts))
    for host in hosts:
        zero = [gpu["pci"] for gpu in host.gpu_health if not _is_a_domain(gpu.get("fabric_cluster", "unknown"))]
        if zero and (domain_of(host.facts) or inside > 1):
            message = (
                f"The cluster UUID of GPU {listing(zero)} is zero, so it is in no NVLink domain, as its peers are."
            )
            yield finding("gpu.fabric", host.name, message, zero[0] if len(zero) == 1 else "fabric manager")


def alone_in_a_clique(hosts: Peers) -> Iterator[Finding]:
    """An operator may split a rack into cliques, so this only warns."""
    cliques = {}
    for host in hosts:
        own = {gpu["fabric_clique"] for gpu in host.gpu_health if "fabric_clique" in gpu}
        if len(own) == 1 and (domain := domain_of(host.facts)):
            cliques[host.name] = domain, own.pop()
    sizes = Counter(cliques.values())
    for name, (domain, clique) in cliques.items():
        if sizes[domain, clique] > 1:
            continue
        usual = majority(other for its_domain, other in cliques.values() if its_domain == domain)
        if usual not in (None, clique):
            message = f"It is alone in NVLink clique {clique}; the rest of its rack is in {usual}."
            yield finding("gpu.fabric_warning", name, message, "fabric manager")


def imex(hosts: Peers) -> Iterator[Finding]:
    """Many sites make a channel for each job, so a healthy idle host may have none."""
    for host in hosts:
        is_needed = len(hosts) > 1 and domain_of(host.facts) and _wants_nvlink_between_hosts(host)
        if is_needed and host.facts["system"].get("imex_channel") is False:
            message = (
                "The GPUs are in an NVLink domain, but this user can open no file in /dev/nvidia-caps-imex-channels. "
                "NCCL refuses every job of several hosts without one."
            )
            yield finding("setup.imex", host.name, message, "IMEX")


def _used_the_nics(log: NcclLog) -> bool:
    """Between domains NCCL must use them, and may log that NVLink between hosts is off. That alone is no fault."""
    never_used_nvlink = log.get("mnnvl_off") and not log.get("mnnvl_on")
    return bool(log.get("domain_fallbacks") or never_used_nvlink)


def unused_by_nccl(hosts: Peers) -> Iterator[Finding]:
    """The rails may carry an all-reduce fast enough to pass, at a fraction of what the rack can do."""
    tested = [host for host in hosts if host.nccl_log and _wants_nvlink_between_hosts(host)]
    cliques, racks = _shared_cliques(tested), defaultdict(list)
    for host in tested:
        if host.name in cliques:
            racks[cliques[host.name]].append(host)
    for name, rack in racks.items():
        if fell_back := [host.name for host in rack if _used_the_nics(host.nccl_log)]:
            message = (
                f"Within the NVLink domain {name}, NCCL sent the collectives of {listing(fell_back)} over the NICs, "
                "and not over NVLink."
            )
            yield finding("gpu.domain_unused", [host.name for host in rack], message, "NVLink")


INSPECTIONS = (outside_the_domain, alone_in_a_clique, imex)
