"""A rail's optics and FEC errors. None of this has met a real NIC, so it only warns."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Optics
from ....module_utils._core.rails import wire_of
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted
from .subject import Inspected, Peers, each_host

_DARK_MW = 0.001
# A fast link corrects errors all the time.
_LEAST_CORRECTED = 1_000_000
_TIMES_THE_PEERS = 100


def rises_of(hosts: Peers, counter: str) -> dict[tuple[str, str], int]:
    """By host and rail, during the run."""
    rises = {}
    for host in hosts:
        later = host.after.get("wire_counters")
        for rail in host.rails if later else ():
            name = wire_of(host.facts, rail) or ""
            before = host.facts.get("wires", {}).get(name, {}).get("counters", {}).get(counter)
            after = (later or {}).get(name, {}).get(counter)
            if before is not None and after is not None:
                rises[host.name, rail.name] = max(0, after - before)
    return rises


def fec_errors(hosts: Peers) -> Iterator[Finding]:
    lost, corrected = rises_of(hosts, "fec_uncorrected"), rises_of(hosts, "fec_corrected")
    for (name, nic), rise in lost.items():
        if rise:
            message = f"{nic} received {counted(rise, 'block')} that FEC could not correct, during the run."
            yield finding("rail.fec", name, message, nic)
    usual = statistics.median_low(corrected.values()) if corrected else 0
    for (name, nic), rise in corrected.items():
        if rise >= max(_LEAST_CORRECTED, _TIMES_THE_PEERS * usual) and not lost.get((name, nic)):
            yield finding(
                "rail.fec", name, f"FEC corrected {rise} blocks on {nic} in the run; on its peers {usual}.", nic
            )


@each_host
def light(host: Inspected) -> Iterator[Finding]:
    wires = host.facts.get("wires")
    for rail in host.rails if wires else ():
        optics = (wires or {}).get(wire_of(host.facts, rail) or "", {}).get("optics", {})
        if beyond := list(_beyond_the_limits(optics)):
            module = " ".join(filter(None, (optics.get("vendor"), optics.get("part"))))
            message = f"The module of {rail.name} ({module}, serial {optics.get('serial')}) {'; '.join(beyond[:3])}."
            yield finding("rail.optics", host.name, message, rail.name)


def _beyond_the_limits(optics: Optics) -> Iterator[str]:
    sent, received = optics.get("tx_mw", []), optics.get("rx_mw", [])
    unused = {lane for lane, levels in enumerate(zip(sent, received)) if max(levels) < _DARK_MW}
    for side, verb, levels in (("rx", "receives", received), ("tx", "sends", sent)):
        for lane, level in enumerate(levels):
            if lane not in unused and (limit := _crossed(optics, side, level)):
                yield f"{verb} {_dbm(level)} on lane {lane + 1}, {limit}"


def _crossed(optics: Optics, side: str, level: float) -> str | None:
    limits = optics.get("limits_mw", {})
    for grade in ("alarm", "warning"):
        low, high = limits.get(f"{side} low {grade}"), limits.get(f"{side} high {grade}")
        if low and level < low:
            return f"below its {grade} level of {_dbm(low)}"
        if high and level > high:
            return f"above its {grade} level of {_dbm(high)}"
    return None


def _dbm(milliwatts: float) -> str:
    return f"{10 * math.log10(milliwatts):.1f} dBm" if milliwatts >= _DARK_MW else "no light"


INSPECTIONS = (light,)
