"""What the GPUs' drivers say of them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import GpuHealth
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted, listing
from ..votes import most_common
from .subject import Inspected, Peers, each_host

_DRIVER_IS_BROKEN = re.compile(r"couldn't communicate|library version mismatch|device handle|GPU is lost|No devices")


def _health(host: Inspected) -> list[GpuHealth]:
    return host.facts["gpu_health"] or []


@each_host
def driver(host: Inspected) -> Iterator[Finding]:
    listed = {gpu["pci"] for gpu in _health(host)}
    for gpu in host.facts["gpus"]:
        if not gpu["driver"]:
            yield finding("gpu.driver", host.name, f"GPU {gpu['pci']} has no driver.", gpu["pci"])
        elif host.facts["gpu_health"] is not None and gpu["pci"] not in listed:
            message = f"GPU {gpu['pci']} is on the PCI bus, but its driver lists only {len(listed)} others."
            yield finding(
                "setup.gpus" if host.facts["system"].get("gpus_withheld") else "gpu.driver",
                host.name,
                message,
                gpu["pci"],
            )
    for probe in host.facts["not_run"]:
        if probe["probe"] == "gpu_health" and _DRIVER_IS_BROKEN.search(probe["reason"]):
            yield finding("gpu.driver", host.name, f"{probe['reason'].rstrip('.')}.", "gpus")


@each_host
def memory(host: Inspected) -> Iterator[Finding]:
    for gpu in _health(host):
        pci, errors = gpu["pci"], gpu.get("uncorrected_errors")
        if errors:
            message = f"GPU {pci} has had {counted(errors, 'uncorrectable error')} since its last reset."
            yield finding("gpu.ecc", host.name, message, pci)
        if gpu.get("remap_failed"):
            yield finding("gpu.remap", host.name, f"GPU {pci} could not retire a faulty part of its memory.", pci)
        elif gpu.get("remap_pending"):
            yield finding(
                "gpu.reset", host.name, f"GPU {pci} must be reset to retire a faulty part of its memory.", pci
            )
        elif gpu.get("recovery", "None") != "None":
            yield finding("gpu.reset", host.name, f"The driver of GPU {pci} asks for: {gpu['recovery']}.", pci)


@each_host
def throttling(host: Inspected) -> Iterator[Finding]:
    for gpu in _health(host):
        if gpu.get("throttled") and not host.facts["busy"]:
            message = f"GPU {gpu['pci']} is slowed down although idle, by {gpu['throttled'][0]}."
            yield finding("gpu.throttled", host.name, message, gpu["pci"])


def pcie(hosts: Peers) -> Iterator[Finding]:
    widths = [(host, gpu, gpu["pcie_width"]) for host in hosts for gpu in host.facts["gpus"] if gpu["pcie_width"]]
    usual = most_common([width for *__, width in widths] or [0])
    for host, gpu, width in widths:
        seen = f"The PCIe link of GPU {gpu['pci']} is x{width}"
        if width < usual:
            yield finding("gpu.pcie", host.name, f"{seen}; its peers' is x{usual}.", gpu["pci"])
        elif width < (gpu["pcie_max_width"] or 0):
            yield finding("gpu.pcie_limit", host.name, f"{seen}, of x{gpu['pcie_max_width']}.", gpu["pci"])


def links(hosts: Peers) -> Iterator[Finding]:
    """Against the peers, because the full number depends on the model and the board."""
    usual = most_common([gpu["links"] for host in hosts for gpu in _health(host) if "links" in gpu] or [0])
    for host in hosts:
        # A GPU that is gone takes a link from each of the others, and is named by its own check.
        whole = len(_health(host)) > usual or host.gpu_vendor == "nvidia"
        for gpu in _health(host) if whole else ():
            if gpu.get("links", usual) < usual:
                kind = "NVLink" if host.gpu_vendor == "nvidia" else "xGMI link"
                message = f"GPU {gpu['pci']} has {counted(gpu['links'], kind)} up; its peers have {usual}."
                yield finding("gpu.links", host.name, message, gpu["pci"])


@each_host
def fabric_manager(host: Inspected) -> Iterator[Finding]:
    states = {gpu["fabric"] for gpu in _health(host) if "fabric" in gpu}
    system = host.facts["system"]
    if system.get("nvswitches") and states - {"Completed/Success", "Completed"}:
        yield finding("gpu.fabric", host.name, f"The NVSwitch fabric is {listing(states)}.", "fabric manager")
    elif system.get("nvswitches") and system["fabric_manager"] is False:
        yield finding("gpu.fabric", host.name, "It has NVSwitches, but no fabric manager runs.", "fabric manager")


@each_host
def partitions(host: Inspected) -> Iterator[Finding]:
    split = [gpu["partition"] for gpu in _health(host) if "partition" in gpu]
    if split:
        message = f"{len(split)} of its {len(_health(host))} GPUs are split ({most_common(split)})."
        yield finding("gpu.partition", host.name, message, "gpus")


INSPECTIONS = (driver, memory, throttling, pcie, links, fabric_manager, partitions)
