"""The health of NVIDIA GPUs, from nvidia-smi."""

from __future__ import annotations

import os.path
import re
from contextlib import suppress
from typing import cast
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .._core.errors import PreflightError
from .._core.facts import GpuHealth
from .tools import Tools

# Idling and the software power cap are normal.
_THROTTLES = {
    "hw_power_brake_slowdown": "power brake",
    "hw_thermal_slowdown": "heat",
    "sw_thermal_slowdown": "heat",
    "hw_slowdown": "hardware slowdown",
}
_NO_ANSWER = re.compile(r"\[?(|N/A|Not Supported|Insufficient Permissions|.* deprecated)\]?")
_FAILURE = re.compile(r"\[?(Unknown Error|GPU is lost|GPU requires reset|ERR!)\]?")
_REPAIRS = {"channel_repair_pending": "a memory channel", "tpc_repair_pending": "a TPC"}
_BEYOND_REPAIR = {
    "sram_threshold_exceeded": "more SRAM errors than its threshold",
    "unrepairable_memory": "memory that cannot be repaired",
}
# The fields of the fabric's health, each with its healthy value.
_FABRIC_FAULTS = {
    "summary": "Healthy",
    "bandwidth": "Full",
    "route_unhealthy": "False",
    "incorrect_configuration": "None",
}
_FABRIC_WARNINGS = {
    "route_recovery_in_progress": "False",
    "access_timeout_recovery": "False",
    "partition_assigned": "True",
}


def read_health(tools: Tools) -> list[GpuHealth]:
    query = tools.output("nvidia-smi", "-q", "-x")
    links = ""
    with suppress(PreflightError):  # a GPU without NVLink may refuse the question
        links = tools.output("nvidia-smi", "nvlink", "-s")
    return parse_health(query, parse_nvlinks(links))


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
    try:
        return ElementTree.fromstring(query).findall("gpu")
    except (ElementTree.ParseError, LookupError) as error:
        raise PreflightError(f"nvidia-smi's XML cannot be read: {error}") from None


def address_of(gpu: Element) -> str:
    domain, __, rest = gpu.get("id", "").lower().partition(":")
    return f"{domain.lstrip('0').zfill(4)}:{rest}"


def _health(gpu: Element, links: dict[str, int]) -> GpuHealth:
    pending = (
        "remapped_rows/remapped_row_pending",
        "retired_pages/pending_retirement",
        "retired_pages/pending_blacklist",
    )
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
        "fabric_faults": _unhealthy(gpu, _FABRIC_FAULTS) or None,
        "fabric_warnings": _unhealthy(gpu, _FABRIC_WARNINGS) or None,
        "fabric_clique": _text(gpu, "fabric/cliqueId"),
        "partition": "MIG" if _text(gpu, "mig_mode/current_mig") == "Enabled" else None,
        "users": _users(gpu),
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


def _unhealthy(gpu: Element, healthy: dict[str, str]) -> list[str]:
    found = []
    for field, usual in healthy.items():
        value = _text(gpu, f"fabric/health/{field}")
        if value and value != usual:
            found.append(f"{field.replace('_', ' ')}: {value}")
    return found


def _users(gpu: Element) -> list[str]:
    return [
        f"{os.path.basename(process.findtext('process_name') or 'a process')} (pid {process.findtext('pid')})"
        for process in gpu.findall("processes/process_info")
        if "C" in (process.findtext("type") or "")  # a display server is no job
    ]
