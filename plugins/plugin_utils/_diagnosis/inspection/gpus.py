"""What the GPUs' drivers say of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import GpuHealth, NotRun
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted, listing
from ..votes import most_common
from .subject import Inspected, Peers, each_host

_GPU_IS_LOST = re.compile(r"device handle|GPU is lost")
_NO_DRIVER = re.compile(r"couldn't communicate|library version mismatch|No devices|[Dd]rivers? not loaded")
_FINDS_NO_GPU = re.compile(r"No devices|Unable to detect any GPU")  # nvidia-smi's words, and amd-smi's
_STORED_AS_FAILED = re.compile(r"\S+ failed")  # releases before 0.4.0 stored no `tool_failed`
_FOR_VIRTUAL_MACHINES = "vfio-pci"
_ONLY_BLIND = re.compile(
    r"permission|required groups|not supported|unsupported|not a valid|invalid (parameter|combination)"
    r"|ImportError|ModuleNotFoundError",
    re.IGNORECASE,
)


@each_host
def driver(host: Inspected) -> Iterator[Finding]:
    listed = {gpu["pci"] for gpu in host.gpu_health}
    for gpu in host.facts["gpus"]:
        if not gpu["driver"]:
            yield finding("gpu.driver", host.name, f"GPU {gpu['pci']} has no driver.", gpu["pci"])
        elif gpu["driver"] == _FOR_VIRTUAL_MACHINES:
            message = f"GPU {gpu['pci']} is bound to {gpu['driver']}, which keeps it for a virtual machine."
            yield finding("setup.gpus", host.name, message, gpu["pci"])
        elif host.facts["gpu_health"] is not None and gpu["pci"] not in listed:
            message = f"GPU {gpu['pci']} is on the PCI bus, but its driver lists only {len(listed)} others."
            yield finding(
                "setup.gpus" if host.facts["system"].get("gpus_withheld") else "gpu.driver",
                host.name,
                message,
                gpu["pci"],
            )


def failed_tool(hosts: Peers) -> Iterator[Finding]:
    for host in hosts:
        yield from _failed_tool(host, alone=len(hosts) == 1)


def _failed_tool(host: Inspected, *, alone: bool) -> Iterator[Finding]:
    """Words that we do not know may be a container's doing, so they keep the host from passing, and do not convict."""
    for probe in host.facts["not_run"]:
        reason = f"{probe['reason'].rstrip('.')}."
        if probe["probe"] not in host.gpu_maker.tool_probes or not _has_its_tool_failed(probe):
            continue
        if _may_be_kept_from_us(host, reason, alone=alone):
            yield finding("setup.gpus", host.name, reason, "gpus")
        elif _GPU_IS_LOST.search(reason):
            yield finding("setup.gpus" if _ONLY_BLIND.search(reason) else "gpu.lost", host.name, reason, "gpus")
        elif _NO_DRIVER.search(reason):
            yield finding("gpu.driver", host.name, reason, "gpus")
        elif not _ONLY_BLIND.search(reason):
            yield finding("gpu.unreadable", host.name, reason, "gpus")
    for gpu in host.gpu_health:
        if failed := gpu.get("failed_readings"):
            check = "gpu.unreadable" if all("Unknown Error" in each for each in failed) else "gpu.lost"
            yield finding(check, host.name, f"GPU {gpu['pci']} answers with errors: {', '.join(failed)}.", gpu["pci"])


def _has_its_tool_failed(probe: NotRun) -> bool:
    return probe.get("tool_failed", bool(_STORED_AS_FAILED.match(probe["reason"])))


def _may_be_kept_from_us(host: Inspected, reason: str, *, alone: bool) -> bool:
    if all(gpu["driver"] == _FOR_VIRTUAL_MACHINES for gpu in host.facts["gpus"]):
        return bool(_NO_DRIVER.search(reason))
    return bool(_FINDS_NO_GPU.search(reason)) and (alone or host.facts["system"].get("gpus_withheld", False))


@each_host
def memory(host: Inspected) -> Iterator[Finding]:
    for gpu in host.gpu_health:
        for check, message in filter(None, (_errors(gpu), _repair(gpu))):
            yield finding(check, host.name, message, gpu["pci"])


def _errors(gpu: GpuHealth) -> tuple[str, str] | None:
    name = f"GPU {gpu['pci']}"
    if errors := gpu.get("uncorrected_errors"):
        return "gpu.ecc", f"{name} has had {counted(errors, 'uncorrectable error')} since its last reset."
    if errors := gpu.get("deferred_errors"):
        return "gpu.wear", f"{name} has had {counted(errors, 'deferred error')}: uncorrectable, but not yet read."
    return None


def _repair(gpu: GpuHealth) -> tuple[str, str] | None:
    name = f"GPU {gpu['pci']}"
    if gpu.get("remap_failed"):
        return "gpu.remap", f"{name} could not retire a faulty part of its memory."
    if gpu.get("beyond_repair"):
        return "gpu.remap", f"{name} has {listing(gpu['beyond_repair'])}."
    if gpu.get("remap_pending"):
        return "gpu.reset", f"{name} must be reset to retire a faulty part of its memory."
    if gpu.get("repairs_pending"):
        return "gpu.reset", f"{name} must be reset to repair {listing(gpu['repairs_pending'])}."
    if gpu.get("recovery", "None") != "None":
        return "gpu.reset", f"The driver of {name} asks for: {gpu['recovery']}."
    return None


@each_host
def spare_rows(host: Inspected) -> Iterator[Finding]:
    """Rows stay remapped for the GPU's life, so the check's usual remedy, a reboot, does nothing here."""
    remedy = "Plan to replace the GPU: spare rows do not come back, and that bank's next fault cannot be repaired."
    for gpu in host.gpu_health:
        if banks := gpu.get("banks_without_spares"):
            message = f"GPU {gpu['pci']} has {counted(banks, 'memory bank')} with no spare row left."
            yield replace(finding("gpu.wear", host.name, message, gpu["pci"]), remedy=remedy)


@each_host
def throttling(host: Inspected) -> Iterator[Finding]:
    """A job can explain heat, but not a brake."""
    for gpu in host.gpu_health:
        if not gpu.get("throttled"):
            continue
        slowed, cause = f"GPU {gpu['pci']} is slowed down", gpu["throttled"][0]
        if not host.facts["busy"]:
            yield finding("gpu.throttled", host.name, f"{slowed} although idle, by {cause}.", gpu["pci"])
        elif cause == "heat":
            yield finding("gpu.hot", host.name, f"{slowed} by heat, under somebody's job.", gpu["pci"])
        else:
            yield finding("gpu.throttled", host.name, f"{slowed} by {cause}, which no load explains.", gpu["pci"])


@each_host
def partitions(host: Inspected) -> Iterator[Finding]:
    split = [gpu["partition"] for gpu in host.gpu_health if "partition" in gpu]
    if split:
        message = f"{len(split)} of its {len(host.gpu_health)} GPUs are split ({most_common(split)})."
        yield finding("gpu.partition", host.name, message, "gpus")


INSPECTIONS = (driver, failed_tool, memory, spare_rows, throttling, partitions)
