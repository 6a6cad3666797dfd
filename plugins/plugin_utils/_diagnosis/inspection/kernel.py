"""Incidents in the kernel log that concern a host's GPUs and rails."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Incident
from ....module_utils._core.rails import port_of
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted
from .subject import Inspected, each_host

_RECENT_S = 24 * 3600
_MEMORY_XIDS = {f"Xid {code}" for code in (48, 63, 94, 95, 154, 13, 31, 43, 45)}  # and what follows in their wake


@each_host
def incidents_before(host: Inspected) -> Iterator[Finding]:
    return _findings(host, (item for item in host.facts["kernel_log"] or () if item["kind"] != "passing"))


@each_host
def incidents_in_the_run(host: Inspected) -> Iterator[Finding]:
    return _findings(host, host.after.get("kernel_log", ()), in_run=True)


def _findings(host: Inspected, incidents: Iterable[Incident], *, in_run: bool = False) -> Iterator[Finding]:
    ports = [(rail.name, port) for rail in host.rails if (port := port_of(host.facts, rail))]
    paths = [(gpu["pci"], gpu["pci_path"]) for gpu in host.facts["gpus"]] + [
        (name, port["pci_path"]) for name, port in ports
    ]
    parts = {step: name for name, path in paths for step in path}
    for item in incidents:
        # A GPU that has fallen off the bus is no longer among the host's parts. A disk's PCIe errors are not ours.
        part = parts.get(item["device"], item["device"] if item["source"] in ("gpu", "nvswitch") else None)
        if part is None:
            continue
        when = "during the run" if in_run else f"{item['age_s'] / 3600:.1f} hours ago"
        message = (
            f"The kernel logged {', '.join(item['events'])} for {part} ({counted(item['lines'], 'line')}), {when}: "
        )
        message += item["excerpt"]
        check = "kernel.application" if item["kind"] == "application" else "kernel.warning"
        if item["kind"] == "fault" and (in_run or not _is_over(host, item)):
            check = f"kernel.{'gpu' if item['source'] == 'nvswitch' else item['source']}"
        yield finding(check, host.name, message, part)


def _is_over(host: Inspected, item: Incident) -> bool:
    """The log does not show a GPU's reset, but a reset clears its count of errors."""
    if "Xid 48" in item["events"] or "Xid 95" in item["events"]:
        health = next((gpu for gpu in host.facts["gpu_health"] or () if gpu["pci"] == item["device"]), None)
        was_reset = health is not None and health.get("uncorrected_errors") == 0
        return was_reset and (_MEMORY_XIDS.issuperset(item["events"]) or item["age_s"] > _RECENT_S)
    return item["age_s"] > _RECENT_S and "Xid 79" not in item["events"]


INSPECTIONS = (incidents_before,)
