"""What GPUs say of themselves under load."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from .._core.facts import Gpu
from . import amd, nvidia, sysfs
from .tools import Tools


@dataclass(frozen=True)
class Sample:
    """None where the driver does not say."""

    temp_c: float | None = None
    to_shutdown_c: float | None = None
    power_w: float | None = None
    clock_mhz: float | None = None
    throttled: Sequence[str] = ()
    uncorrected: float | None = None  # counts since the last reset
    corrected: float | None = None
    replays: float | None = None


def sample_gpus(tools: Tools, gpus: Sequence[Gpu]) -> dict[str, Sample]:
    """By PCI address."""
    if gpus[0]["vendor"] == "amd":
        return {gpu["pci"]: _of_amd(tools.root / "sys/bus/pci/devices" / gpu["pci"]) for gpu in gpus}
    return samples_in(tools.output("nvidia-smi", "-q", "-x"))


def samples_in(query: str) -> dict[str, Sample]:
    return {nvidia.address_of(gpu): _of_nvidia(gpu) for gpu in nvidia.gpus_in(query)}


def _of_nvidia(gpu: Element) -> Sample:
    power = ("power_draw", "average_power_draw", "instant_power_draw")
    corrected = [nvidia.number(gpu, f"ecc_errors/volatile/{memory}_correctable") for memory in ("sram", "dram")]
    return Sample(
        temp_c=nvidia.number(gpu, "temperature/gpu_temp"),
        to_shutdown_c=_nvidia_to_shutdown_c(gpu),
        power_w=nvidia.number(gpu, *(f"{part}power_readings/{name}" for part in ("gpu_", "") for name in power)),
        clock_mhz=nvidia.number(gpu, "clocks/sm_clock"),
        throttled=nvidia.throttles(gpu) or (),
        uncorrected=nvidia.uncorrected_errors(gpu),
        corrected=None if corrected == [None, None] else sum(count or 0 for count in corrected),
        replays=nvidia.number(gpu, "pci/replay_counter"),
    )


def _nvidia_to_shutdown_c(gpu: Element) -> float | None:
    """Newer GPUs give both figures as T.Limit: the degrees that are left up to their highest working temperature."""
    for higher, lower in (("gpu_temp_tlimit", "gpu_temp_max_tlimit_threshold"), ("gpu_temp_max_threshold", "gpu_temp")):
        one, other = (nvidia.number(gpu, f"temperature/{name}") for name in (higher, lower))
        if one is not None and other is not None:
            return one - other
    return None


def _of_amd(device: Path) -> Sample:
    hwmon = next(iter(sysfs.children(device / "hwmon")), device / "hwmon")

    def read(name: str, per_unit: float) -> float | None:
        value = sysfs.integer(hwmon / name)
        return value / per_unit if value else None

    # The sensors are the edge, the junction and the memory. An MI300 has no first one.
    now = {sensor: value for sensor in (1, 2, 3) if (value := read(f"temp{sensor}_input", 1e3))}

    def least_margin(limit: str) -> float | None:
        limits = {sensor: read(f"temp{sensor}_{limit}", 1e3) for sensor in now}
        return min((value - now[sensor] for sensor, value in limits.items() if value), default=None)

    to_slowdown_c = least_margin("crit")
    return Sample(
        temp_c=now.get(2, now.get(1)),
        to_shutdown_c=least_margin("emergency"),
        power_w=read("power1_average", 1e6) or read("power1_input", 1e6),
        clock_mhz=read("freq1_input", 1e6),
        throttled=["heat"] if to_slowdown_c is not None and to_slowdown_c <= 0 else [],
        uncorrected=amd.error_counts(device, "ue"),
        corrected=amd.error_counts(device, "ce"),
        replays=sysfs.integer(device / "pcie_replay_count"),
    )
