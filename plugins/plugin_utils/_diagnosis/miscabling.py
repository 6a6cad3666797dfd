"""Cables that lead to another rail than their NIC's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils._core.checks import finding
from ...module_utils._core.records import Finding, Startup
from ...module_utils._core.text import counted, listing


def swapped(host: str, nic: str, strays: Mapping[str, str], evidence: str) -> Finding:
    """`strays` has, for each misplaced NIC of the host, the NIC whose rail it reaches."""
    other = strays[nic]
    item = finding("rail.swapped", host, f"{nic} is cabled to the rail of {other}: {evidence}.", nic)
    if strays.get(other) != nic:
        return item
    advice = f"swap the cables of {listing((nic, other))}"
    return replace(
        item, message=f"{item.message[:-1]}; {advice}.", remedy=f"On this host, {advice}, and test it again."
    )


def from_beacons(startups: Mapping[str, Startup]) -> Iterator[Finding]:
    """A NIC should hear the other hosts' NICs of its own rail. Where half of the hosts do not, nobody is the norm."""
    hearing = {host: startup.heard for host, startup in startups.items() if startup.heard}
    odd = {host: strays for host, heard in hearing.items() if (strays := _strays(heard))}
    if odd and 2 * len(odd) >= len(hearing):
        nics = listing(nic for strays in odd.values() for nic in strays)
        message = f"On some of these hosts the cables of {nics} are swapped. Too few agree to tell on which."
        yield finding("rail.unresolved", odd, message, "rails")
        return
    for host, strays in odd.items():
        counts = {nic: hearing[host][nic][other] for nic, other in strays.items()}
        for nic in strays if max(counts.values()) > 1 else ():  # a lone witness may be the one that is miscabled
            yield swapped(host, nic, strays, f"it hears that rail's broadcasts from {counted(counts[nic], 'host')}")


def _strays(heard: Mapping[str, Mapping[str, int]]) -> dict[str, str]:
    strays = {}
    for nic, counts in heard.items():
        for other, count in counts.items():
            if other != nic and 2 * count > sum(counts.values()):
                strays[nic] = other
    return strays
