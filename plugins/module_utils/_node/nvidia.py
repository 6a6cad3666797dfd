"""The health of NVIDIA GPUs, from nvidia-smi."""

from __future__ import annotations

import os.path
import re
from contextlib import suppress
from typing import cast
from xml.etree import ElementTree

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
    try:
        document = ElementTree.fromstring(query)
    except (ElementTree.ParseError, LookupError) as error:
        raise PreflightError(f"nvidia-smi's XML cannot be read: {error}") from None
    return [_health(gpu, links) for gpu in document.findall("gpu")]


def _health(gpu: ElementTree.Element, links: dict[str, int]) -> GpuHealth:
    def text(path: str) -> str | None:
        value = (gpu.findtext(path) or "").strip()
        return None if value in ("", "N/A", "[N/A]", "Not Supported") else value

    def says_yes(*paths: str) -> bool | None:
        answers = {text(path) for path in paths} & {"Yes", "No"}
        return "Yes" in answers if answers else None

    counts = [
        int(item.text or 0)
        for item in (*gpu.findall("ecc_errors/volatile/*"), *gpu.findall("ecc_errors/volatile/double_bit/total"))
        if ("uncorrectable" in item.tag or item.tag == "total") and re.fullmatch(r"[0-9]{1,20}", item.text or "")
    ]
    reasons = {
        item.tag.partition("_reason_")[2]: item.text
        for name in ("clocks_event_reasons", "clocks_throttle_reasons")
        for item in gpu.findall(f"{name}/*")
    }
    active = list(dict.fromkeys(cause for name, cause in _THROTTLES.items() if reasons.get(name) == "Active"))
    domain, __, rest = gpu.get("id", "").lower().partition(":")
    health = {
        "pci": f"{domain.lstrip('0').zfill(4)}:{rest}",
        "serial": text("serial"),
        "firmware": text("vbios_version"),
        "uncorrected_errors": sum(counts) if counts else None,
        "remap_pending": says_yes("remapped_rows/remapped_row_pending", "retired_pages/pending_retirement"),
        "remap_failed": says_yes("remapped_rows/remapped_row_failure"),
        "recovery": text("gpu_recovery_action") or ("Reset" if says_yes("gpu_reset_status/reset_required") else None),
        "throttled": active if reasons else None,
        "links": links.get(text("uuid") or ""),
        "fabric": "/".join(filter(None, (text("fabric/state"), text("fabric/status")))) or None,
        "partition": "MIG" if text("mig_mode/current_mig") == "Enabled" else None,
        "users": [
            f"{os.path.basename(process.findtext('process_name') or 'a process')} (pid {process.findtext('pid')})"
            for process in gpu.findall("processes/process_info")
            if "C" in (process.findtext("type") or "")  # a display server is no job
        ],
    }
    return cast(GpuHealth, {key: value for key, value in health.items() if value is not None})
