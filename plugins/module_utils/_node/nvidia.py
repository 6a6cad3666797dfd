"""The health of NVIDIA GPUs, from nvidia-smi."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .._core.errors import PreflightError, ToolFailedError
from .._core.facts import Gpu, GpuHealth, GpuProcess, System
from .._core.gpu_vendors.nvidia import NVIDIA
from .._core.text import MIB
from . import sysfs
from .gpu_reader import GpuReader, GpuUser, Probes, Sample
from .tools import Tools, refuse_a_failure, unreadable

# Idling and the software power cap are normal.
_THROTTLES = {
    "hw_power_brake_slowdown": "power brake",
    "hw_thermal_slowdown": "heat",
    "sw_thermal_slowdown": "heat",
    "hw_slowdown": "hardware slowdown",
}
_NO_ANSWER = re.compile(r"\[?(|N/A|Not Supported|Insufficient Permissions|.* deprecated)\]?")
_FAILURE = re.compile(r"\[?(Unknown Error|GPU is lost|GPU requires reset|ERR!)\]?")
_P2P_STATES = {"X", "OK", "NS", "CNS", "GNS", "TNS", "DR"}
_REPAIRS = {"channel_repair_pending": "a memory channel", "tpc_repair_pending": "a TPC"}
_BEYOND_REPAIR = {
    "sram_threshold_exceeded": "more SRAM errors than its threshold",
    "unrepairable_memory": "memory that cannot be repaired",
}
# The fields of the fabric's health, each with its healthy value and a pattern for those that are known to be faults.
_FABRIC_HEALTH = {
    "summary": ("Healthy", "Unhealthy|Limited Capacity"),
    "bandwidth": ("Full", "Degraded"),
    "route_unhealthy": ("False", "True"),
    "incorrect_configuration": ("None", "(Incorrect|No|Insufficient|Incompatible|Invalid) .*"),
    "route_recovery_in_progress": ("False", None),
    "access_timeout_recovery": ("False", None),
    "partition_assigned": ("True", None),
}


def read_health(tools: Tools) -> list[GpuHealth]:
    links = {}
    with suppress(PreflightError):  # a GPU without NVLink may refuse the question
        links = parse_nvlinks(tools.output(NVIDIA.tool, "nvlink", "-s"))
    health = parse_health(_query(tools), links)
    # The driver also reports a slowdown without a cause for a moment, while a GPU changes its clocks.
    if any(gpu.get("throttled") == [_THROTTLES["hw_slowdown"]] for gpu in health):
        return parse_health(_query(tools), links)
    return health


def _query(tools: Tools) -> str:
    return tools.output(NVIDIA.tool, "-q", "-x")


def parse_nvlinks(output: str) -> dict[str, int]:
    """By UUID, the links that are up. A GPU with a line that cannot be read is left out."""
    counts = {}
    for uuid, block in re.findall(r"\(UUID: ([^)\s]+)\)\n((?:(?!GPU ).*\n)*)", f"{output}\n"):
        lines = [line for line in block.splitlines() if line.strip()]
        states = [re.fullmatch(r"\s*Link [0-9]+: (?:([0-9.]+) GB/s|<inactive>)\s*", line) for line in lines]
        if states and all(states):
            counts[uuid] = sum(1 for state in states if state and state[1])
        elif "all links are inactive" in block.lower():
            counts[uuid] = 0
    return counts


def parse_health(query: str, links: dict[str, int]) -> list[GpuHealth]:
    return [_health(gpu, links) for gpu in gpus_in(query)]


def gpus_in(query: str) -> list[Element]:
    before, tag, rest = query.partition("<nvidia_smi_log")
    inside, end, after = rest.partition("</nvidia_smi_log>")
    refuse_a_failure(NVIDIA.tool, before + after)
    try:
        log = ElementTree.fromstring(tag + inside + end)
    except ElementTree.ParseError:
        refuse_a_failure(NVIDIA.tool, re.sub(r"(?m)^\s*<.*", "", inside))
        raise unreadable(NVIDIA.tool, query) from None
    if log.findtext("attached_gpus") == "0":
        raise ToolFailedError(NVIDIA.tool, "No devices were found")
    gpus = log.findall("gpu")
    if not gpus or not all(sysfs.PCI_ADDRESS.fullmatch(address_of(gpu)) for gpu in gpus):
        raise unreadable(NVIDIA.tool, query)
    return gpus


def address_of(gpu: Element) -> str:
    domain, __, rest = gpu.get("id", "").lower().partition(":")
    return f"{domain.lstrip('0').zfill(4)}:{rest}"


def _health(gpu: Element, links: dict[str, int]) -> GpuHealth:
    pending = (
        "remapped_rows/remapped_row_pending",
        "retired_pages/pending_retirement",
        "retired_pages/pending_blacklist",
    )
    fabric_faults, fabric_warnings = _fabric_complaints(gpu)
    processes = _processes(gpu)
    health = {
        "pci": address_of(gpu),
        "serial": _text(gpu, "serial"),
        "firmware": _text(gpu, "vbios_version"),
        "uncorrected_errors": uncorrected_errors(gpu),
        "remap_pending": _says_yes(gpu, *pending),
        "remap_failed": _says_yes(gpu, "remapped_rows/remapped_row_failure"),
        "repairs_pending": _those_with_yes(gpu, _REPAIRS) or None,
        "beyond_repair": _those_with_yes(gpu, _BEYOND_REPAIR) or None,
        "banks_without_spares": int(number(gpu, ".//row_remapper_histogram_none") or 0) or None,
        "failed_readings": _failed_readings(gpu) or None,
        "recovery": _recovery(gpu),
        "throttled": throttles(gpu),
        "links": links.get(_text(gpu, "uuid") or ""),
        "fabric": _joined(gpu, "fabric/state", "fabric/status"),
        "fabric_faults": fabric_faults or None,
        "fabric_warnings": fabric_warnings or None,
        "fabric_cluster": _text(gpu, "fabric/clusterUuid"),
        "fabric_clique": _text(gpu, "fabric/cliqueId"),
        "partition": "MIG" if _text(gpu, "mig_mode/current_mig") == "Enabled" else None,
        "users": [f"{each['program']} (pid {each['pid']})" for each in processes if each["computes"]],
        "processes": processes or None,
        "memory_used_bytes": _memory_used_bytes(gpu),
    }
    return cast(GpuHealth, {key: value for key, value in health.items() if value is not None})


def _text(gpu: Element, path: str) -> str | None:
    value = (gpu.findtext(path) or "").strip()
    return None if _NO_ANSWER.fullmatch(value) or _FAILURE.fullmatch(value) else value


def _joined(gpu: Element, *paths: str) -> str | None:
    return "/".join(filter(None, (_text(gpu, path) for path in paths))) or None


def number(gpu: Element, *paths: str) -> float | None:
    """From the first of these fields that holds one, without its unit."""
    for path in paths:
        if found := re.match(r"-?[0-9]{1,20}(?:\.[0-9]+)?(?= |$)", _text(gpu, path) or ""):
            return float(found[0])
    return None


def _says_yes(gpu: Element, *paths: str) -> bool | None:
    answers = {_text(gpu, path) for path in paths} & {"Yes", "No"}
    return "Yes" in answers if answers else None


def _those_with_yes(gpu: Element, meanings: dict[str, str]) -> list[str]:
    # Drivers differ in how deep these fields lie.
    return [words for field, words in meanings.items() if _says_yes(gpu, f".//{field}")]


def uncorrected_errors(gpu: Element) -> int | None:
    fields = [item for item in gpu.findall("ecc_errors/volatile/*") if "uncorrectable" in item.tag]
    fields += gpu.findall("ecc_errors/volatile/double_bit/total")
    counts = [int(item.text or 0) for item in fields if re.fullmatch(r"[0-9]{1,20}", item.text or "")]
    return sum(counts) if counts else None


def throttles(gpu: Element) -> list[str] | None:
    reasons = [*gpu.findall("clocks_event_reasons/*"), *gpu.findall("clocks_throttle_reasons/*")]
    if not any(item.text in ("Active", "Not Active") for item in reasons):
        return None
    active = {item.tag.partition("_reason_")[2] for item in reasons if item.text == "Active"}
    return list(dict.fromkeys(cause for name, cause in _THROTTLES.items() if name in active))


def _recovery(gpu: Element) -> str | None:
    if action := _text(gpu, "gpu_recovery_action"):
        return action
    if _says_yes(gpu, "gpu_reset_status/reset_required"):
        return "Reset"
    return "Drain and Reset" if _says_yes(gpu, "gpu_reset_status/drain_and_reset_recommended") else None


def _failed_readings(gpu: Element) -> list[str]:
    failed = [item for item in gpu.iter() if _FAILURE.fullmatch((item.text or "").strip())]
    return [f"{item.tag}: {(item.text or '').strip()}" for item in failed][:8]


def _fabric_complaints(gpu: Element) -> tuple[list[str], list[str]]:
    """The faults and the warnings. A value that we do not know only warns."""
    faults: list[str] = []
    warnings: list[str] = []
    for field, (healthy, faulty) in _FABRIC_HEALTH.items():
        value = _text(gpu, f"fabric/health/{field}")
        if value and value != healthy:
            kind = faults if faulty and re.fullmatch(faulty, value) else warnings
            kind.append(f"{field.replace('_', ' ')}: {value}")
    return faults, warnings


def _processes(gpu: Element) -> list[GpuProcess]:
    return [
        GpuProcess(
            pid=int(number(process, "pid") or 0),
            program=os.path.basename(process.findtext("process_name") or "a process"),
            computes="C" in (process.findtext("type") or ""),
        )
        for process in gpu.findall("processes/process_info")
    ]


def _users(root: Path, health: Sequence[GpuHealth]) -> list[GpuUser]:
    return [GpuUser(pci=gpu["pci"], **process) for gpu in health for process in gpu.get("processes", ())]


def _memory_used_bytes(gpu: Element) -> int | None:
    """Beside a Grace CPU, the kernel keeps its page cache in the GPU's memory too."""
    used_mib = number(gpu, "fb_memory_usage/used")
    if used_mib is None or _text(gpu, "c2c_mode") == "Enabled" or _text(gpu, "addressing_mode") == "ATS":
        return None
    return int(used_mib) * MIB


def parse_p2p(output: str) -> list[int | None]:
    """For each GPU, how many others it reaches. None where its row has a state that says neither yes nor no."""
    rows = re.findall(r"^\s*GPU[0-9]+\s+((?:[A-Z]+[ \t]*)+)$", output, re.MULTILINE)
    matrix = [row.split() for row in rows]
    if not matrix or any(len(states) != len(matrix) for states in matrix):
        raise unreadable(NVIDIA.tool, output)
    return [states.count("OK") if _P2P_STATES.issuperset(states) else None for states in matrix]


def _probes(tools: Tools, gpus: Sequence[Gpu]) -> Probes:
    probes: Probes = {"gpu_health": lambda: read_health(tools)}
    if len(gpus) > 1 and tools.find(NVIDIA.tool):  # a probe of its own, since `topo` fails on some healthy hosts
        probes["gpu_p2p"] = lambda: parse_p2p(tools.output(NVIDIA.tool, "topo", "-p2p", "n"))
    return probes


def _with_peers_reached(answers: dict[str, Any]) -> list[GpuHealth] | None:
    health: list[GpuHealth] | None = answers.get("gpu_health")
    counts = answers.get("gpu_p2p", ())
    if health and len(health) == len(counts):  # both are in the order of the GPUs' numbers
        for gpu, reached in zip(health, counts):
            if reached is not None:
                gpu["peers_reached"] = reached
    return health


def samples_in(query: str) -> dict[str, Sample]:
    return {address_of(gpu): _sample(gpu) for gpu in gpus_in(query)}


def _sample(gpu: Element) -> Sample:
    power = ("power_draw", "average_power_draw", "instant_power_draw")
    corrected = [number(gpu, f"ecc_errors/volatile/{memory}_correctable") for memory in ("sram", "dram")]
    return Sample(
        temp_c=number(gpu, "temperature/gpu_temp"),
        to_shutdown_c=_to_shutdown_c(gpu),
        power_w=number(gpu, *(f"{part}power_readings/{name}" for part in ("gpu_", "") for name in power)),
        clock_mhz=number(gpu, "clocks/sm_clock"),
        throttled=throttles(gpu) or (),
        uncorrected=uncorrected_errors(gpu),
        corrected=None if corrected == [None, None] else sum(count or 0 for count in corrected),
        replays=number(gpu, "pci/replay_counter"),
    )


def _to_shutdown_c(gpu: Element) -> float | None:
    """Newer GPUs give both figures as T.Limit: the degrees that are left up to their highest working temperature."""
    for higher, lower in (("gpu_temp_tlimit", "gpu_temp_max_tlimit_threshold"), ("gpu_temp_max_threshold", "gpu_temp")):
        one, other = (number(gpu, f"temperature/{name}") for name in (higher, lower))
        if one is not None and other is not None:
            return one - other
    return None


def _samples(tools: Tools, gpus: Sequence[Gpu]) -> dict[str, Sample]:
    return samples_in(_query(tools))


def _model(root: Path, device: Path) -> str | None:
    information = sysfs.text(root / "proc/driver/nvidia/gpus" / device.name / "information")
    match = re.search(r"^Model:\s*(.+)$", information or "", re.MULTILINE)
    return match[1].strip() if match else None


def _support(root: Path) -> System:
    names = {sysfs.text(process / "comm") for process in root.glob("proc/[0-9]*")}
    channels = sysfs.children(root / "dev/nvidia-caps-imex-channels")
    return {
        "dma_buf": "Open" in (sysfs.text(root / "proc/driver/nvidia/version") or ""),
        "nvswitches": len(sysfs.children(root / "proc/driver/nvidia-nvswitch/devices")),
        # Only a view that includes the kernel's threads is sure to include the service.
        "fabric_manager": any("nv-fabricmanage" in (name or "") for name in names) if "kthreadd" in names else None,
        "imex_channel": any(os.access(channel, os.R_OK) for channel in channels),
    }


READER = GpuReader(
    NVIDIA,
    model=_model,
    probes=_probes,
    health=_with_peers_reached,
    users=_users,
    support=_support,
    sample=_samples,
)
