"""RoCE's lossless class. None of this has met a real NIC, so it only warns."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Qos
from ....module_utils._core.lossless import priority_of, qos_of
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted, listing
from ..votes import majority
from .nccl_view import c_integer
from .subject import Inspected, Peers, each_host
from .wires import rises_of

_LEAST_RISE = 1000
_TIMES_THE_PEERS = 10
_SIGNS = {
    "pauses_sent": ("sent", "pause frame", "The host does not take data as fast as it arrives: see its PCIe link."),
    "pauses_received": ("received", "pause frame", "Its switch port holds it back."),
    "notices_sent": ("sent", "congestion notice", "The path towards it is congested."),
    "notices_received": ("received", "congestion notice", "The path from it is congested."),
}


def _described(qos: Qos) -> dict[str, str]:
    settings = {}
    if "pfc" in qos:
        settings["PFC"] = f"on for priority {listing(map(str, qos['pfc']))}" if qos["pfc"] else "off"
        settings["trust mode"] = qos["trust"]
    if qos.get("trust") == "dscp":
        settings["DSCP map"] = _map_text(qos)
    if "ecn" in qos:
        settings["ECN"] = "on" if qos["ecn"] else "off"
    settings["forced traffic class"] = str(qos.get("forced_class", "none"))
    return settings


def _map_text(qos: Qos) -> str:
    """Such as `24-31:3 48:6`, without priority 0."""
    spans = []
    for priority, group in itertools.groupby(range(64), key=lambda dscp: priority_of(qos, 4 * dscp)):
        first, *rest = group
        if priority:
            spans.append(f"{first}-{rest[-1]}:{priority}" if rest else f"{first}:{priority}")
    return " ".join(spans) or "empty"


def unlike_its_peers(hosts: Peers) -> Iterator[Finding]:
    by_setting: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    described: dict[str, dict[str, str]] = {}  # most ports have the same
    for host in hosts:
        for rail, port in host.ports:
            if qos := qos_of(host.facts, port):
                if repr(qos) not in described:
                    described[repr(qos)] = _described(qos)
                for setting, value in described[repr(qos)].items():
                    by_setting[setting][host.name, rail.name] = value
    differences = defaultdict(list)
    for setting, values in by_setting.items():
        usual = majority(values.values())
        for nic, value in values.items():
            if value != usual:
                peers = f"its peers' is {usual}" if usual else "no value has a majority"
                differences[nic].append(f"{setting} is {value}, where {peers}")
    for (name, nic_name), said in differences.items():
        yield finding("rdma.qos", name, f"On {nic_name}, {'; '.join(said)}.", nic_name)


@each_host
def lossy_class(host: Inspected) -> Iterator[Finding]:
    if not host.profile or host.profile.transport == "Socket":
        return
    env = {name: value for source in reversed(host.facts["nccl_settings"]) for name, value in source["env"].items()}
    env.update(host.profile.env)
    by_reason = defaultdict(list)
    for rail, port in host.ports:
        if reason := _why_lossy(qos_of(host.facts, port), env):
            by_reason[reason].append(rail.name)
    for reason, names in by_reason.items():
        yield finding("rdma.lossy_class", host.name, f"On {listing(names)}, {reason}.", "NCCL_IB_TC")


def _why_lossy(qos: Qos, env: dict[str, str]) -> str | None:
    if "pfc" not in qos or not (qos["pfc"] or "NCCL_IB_TC" in env):  # some fabrics run without PFC
        return None
    lossless = f"PFC is on for priority {listing(map(str, qos['pfc']))}" if qos["pfc"] else "PFC is off"
    if qos["trust"] == "pcp":
        priority, chosen = _number(env.get("NCCL_IB_SL")), "the NIC trusts PCP and not DSCP, so NCCL_IB_SL"
    elif "forced_class" in qos:
        priority, chosen = priority_of(qos, qos["forced_class"]), f"the driver's own class {qos['forced_class']}"
    else:
        chosen = f"NCCL_IB_TC={env['NCCL_IB_TC']}" if "NCCL_IB_TC" in env else "NCCL_IB_TC, being unset,"
        priority = priority_of(qos, _number(env.get("NCCL_IB_TC")))
    return None if priority in qos["pfc"] else f"{chosen} gives priority {priority}, which is lossy: {lossless}"


def _number(text: str | None) -> int:
    return max(0, c_integer(text or "0") or 0)


def congestion(hosts: Peers) -> Iterator[Finding]:
    """Pauses and notices are how the fabric works, so only a NIC with far more than its peers stands out."""
    for counter, (verb, noun, meaning) in _SIGNS.items():
        rises = rises_of(hosts, counter)
        usual = statistics.median_low(rises.values()) if len(rises) > 1 else None
        for (name, nic), rise in rises.items():
            if usual is not None and rise >= max(_LEAST_RISE, _TIMES_THE_PEERS * usual):
                message = f"{nic} {verb} {counted(rise, noun)} during the run; its peers {usual}. {meaning}"
                yield finding("rdma.congestion", name, message, nic)
    pauses, notices = rises_of(hosts, "pauses_received"), rises_of(hosts, "notices_received")
    if notices and not any(notices.values()) and pauses and statistics.median_low(pauses.values()) >= _LEAST_RISE:
        message = "The switches paused most NICs during the run, and no NIC received a congestion notice."
        yield finding("rdma.no_ecn", (name for name, __ in pauses), message, "ECN")


INSPECTIONS = (unlike_its_peers, lossy_class)
