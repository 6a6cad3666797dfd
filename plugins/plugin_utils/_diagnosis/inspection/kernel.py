"""Incidents in the kernel log that concern a host's GPUs and rails."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ....module_utils._core import xids
from ....module_utils._core.checks import finding
from ....module_utils._core.facts import GpuHealth, Incident
from ....module_utils._core.rails import port_of
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted, listing
from .subject import Inspected, Peers, each_host

_RECENT_S = 24 * 3600
_UNTIL_A_REBOOT = re.compile("reset.* failed|Fatal error during GPU init|reaches threshold|lost from bus|off the bus")


@each_host
def incidents_before(host: Inspected) -> Iterator[Finding]:
    return _findings(host, [item for item in host.facts["kernel_log"] or () if item["kind"] != "passing"])


@each_host
def incidents_in_the_run(host: Inspected) -> Iterator[Finding]:
    return _findings(host, host.after.get("kernel_log", ()), in_run=True)


def _parts_by_address(host: Inspected) -> dict[str, str]:
    """Its GPUs and rails, also by the bridges that lead to them."""
    paths = [(gpu["pci"], gpu["pci_path"]) for gpu in host.facts["gpus"]]
    paths += [(rail.name, port["pci_path"]) for rail in host.rails if (port := port_of(host.facts, rail))]
    return {step: name for name, path in paths for step in path}


def _findings(host: Inspected, incidents: Sequence[Incident], *, in_run: bool = False) -> Iterator[Finding]:
    parts = {**_parts_by_address(host), "mce": "main memory"} if incidents else {}
    for item in incidents:
        # A GPU that has fallen off the bus is no longer among the host's parts. A disk's PCIe errors are not ours.
        is_ours_anyway = item["source"] in ("gpu", "nvswitch", "cpu", "ram")
        part = parts.get(item["device"], item["device"] if is_ours_anyway else None)
        if part is None:
            continue
        when = "during the run" if in_run else f"{item['age_s'] / 3600:.1f} hours ago"
        logged = f"The kernel logged {', '.join(item['events'])} for {part} ({counted(item['lines'], 'line')}), {when}"
        yield finding(_check_for(host, item, in_run=in_run), host.name, f"{logged}: {item['excerpt']}", part)


def _check_for(host: Inspected, item: Incident, *, in_run: bool) -> str:
    of_a_gpu = item["source"] in ("gpu", "nvswitch")
    if item["kind"] == "fault" and (in_run or not _is_over(host, item)):
        return "kernel.gpu" if of_a_gpu else f"kernel.{item['source']}"
    if in_run and of_a_gpu and item.get("recovered"):  # that reset would have ended a job
        return "kernel.gpu"
    if item["kind"] == "stuck" and item["age_s"] <= _RECENT_S:
        return "kernel.stuck"
    return "kernel.application" if item["kind"] == "application" else "kernel.warning"


def _is_over(host: Inspected, item: Incident) -> bool:
    """A fault that needs a reset or a reboot ends with that. Any other ends with age."""
    codes = {int(event.split()[1]) for event in item["events"] if event.startswith("Xid ")}
    if codes & xids.NEED_A_REBOOT or any(_UNTIL_A_REBOOT.search(event) for event in item["events"]):
        return False
    if codes:
        health = next((gpu for gpu in host.facts["gpu_health"] or () if gpu["pci"] == item["device"]), None)
        return health is not None and _was_reset(health, codes)
    return item["age_s"] > _RECENT_S


def _was_reset(gpu: GpuHealth, codes: set[int]) -> bool:
    """The log does not show it. The driver stops asking for one, and its count of errors starts anew."""
    if codes & xids.UNCORRECTABLE and gpu.get("uncorrected_errors"):
        return False
    if "recovery" in gpu:
        return gpu["recovery"] == "None"
    faults = codes & (xids.NEED_A_RESET | xids.OF_NVLINK_5)
    return bool(faults) and faults <= xids.UNCORRECTABLE and gpu.get("uncorrected_errors") == 0


def unusual_complaints(hosts: Peers) -> Iterator[Finding]:
    """We do not know what these lines mean, so they only warn, and only where most peers are free of them."""
    read = [host for host in hosts if host.facts.get("driver_complaints") is not None]
    hosts_with = Counter(item["wording"] for host in read for item in host.facts["driver_complaints"] or ())
    for host in read:
        rare = [item for item in host.facts["driver_complaints"] or () if 2 * hosts_with[item["wording"]] <= len(read)]
        parts = _parts_without_incidents(host) if rare else {}
        for item in rare:
            concerned = [parts.pop(device) for device in item["devices"] if device in parts]
            if concerned:
                when = f"{counted(item['lines'], 'line')}, the last {item['age_s'] / 3600:.1f} hours ago"
                message = f"The driver of {listing(concerned)} logs errors that most peers do not ({when}): "
                yield finding("kernel.unusual", host.name, message + item["excerpt"], concerned[0])


def _parts_without_incidents(host: Inspected) -> dict[str, str]:
    """Many more lines follow one that we list, and they say nothing new."""
    parts = {**_parts_by_address(host), "gpus": "the GPUs"}
    for incident in host.facts["kernel_log"] or ():
        if incident["kind"] != "passing":
            parts.pop(incident["device"], None)
            if incident["source"] in ("gpu", "nvswitch"):
                parts.pop("gpus", None)
    return parts


INSPECTIONS = (incidents_before, unusual_complaints)
