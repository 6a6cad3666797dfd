"""The only place where GPUs and CPUs differ: choosing a device, and timing work on it."""

from __future__ import annotations

import sys
import time
from typing import Any, Callable

import torch
import torch.distributed as dist

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json


def describe_torch() -> Json:
    return {
        "version": str(torch.__version__),
        "cuda": torch.version.cuda,
        "hip": torch.version.hip,
        "backends": [name for name in ("nccl", "gloo") if dist.is_available() and dist.is_backend_available(name)],
        "python": sys.executable,
    }


def try_gpus() -> Json:
    """The PCI address of each GPU in torch's order, which need not be the bus's, and the errors of those that fail."""
    torch.cuda.init()
    addresses, errors = [], {}
    for index in range(torch.cuda.device_count()):
        about: Any = torch.cuda.get_device_properties(index)
        known = hasattr(about, "pci_bus_id")  # from torch 2.8
        addresses.append(
            f"{about.pci_domain_id:04x}:{about.pci_bus_id:02x}:{about.pci_device_id:02x}.0" if known else None
        )
        try:
            if torch.ones(1024, device=open_device(index)).sum().item() != 1024:
                raise PreflightError("it adds wrongly")
        except (RuntimeError, PreflightError) as error:
            errors[addresses[-1] or f"gpu{index}"] = str(error).partition("\n")[0]
    return {"addresses": addresses, "errors": errors}


def open_device(index: int | None) -> torch.device:
    torch.set_num_threads(1)
    if index is None:
        return torch.device("cpu")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def backend_for(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" else "gloo"  # RCCL answers to these names too


def seconds(device: torch.device, work: Callable[[], None]) -> float:
    if device.type != "cuda":
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000
