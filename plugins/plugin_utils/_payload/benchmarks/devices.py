"""The only place where GPUs and CPUs differ: choosing a device, and timing work on it."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Callable

import torch
import torch.distributed as dist

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._node.system import available_memory_bytes
from . import nccl_library

# The runner enforces every deadline from outside. Torch's own must not fire first.
NEVER = timedelta(days=1)


def describe_torch() -> Json:
    return {
        "version": str(torch.__version__),
        "cuda": torch.version.cuda,
        "hip": torch.version.hip,
        "rocm": getattr(torch.version, "rocm", None),
        "backends": [name for name in ("nccl", "gloo") if dist.is_available() and dist.is_backend_available(name)],
        "nccl": _loaded_nccl(),
        "python": sys.executable,
    }


def _loaded_nccl() -> str | None:
    if not (dist.is_available() and dist.is_nccl_available()):
        return None
    return nccl_library.loaded_version() or ".".join(map(str, torch.cuda.nccl.version()[:3]))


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


def warm_up(index: int | None) -> None:
    """Make the device's context, which takes seconds. NCCL is left alone, so its settings can still change."""
    torch.ones(1, device=open_device(index)).item()


def backend_for(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" else "gloo"  # RCCL answers to these names too


def group_options(device: torch.device, communicator: Mapping[str, Any]) -> Any:
    if device.type != "cuda" or not communicator:
        return None
    options: Any = dist.ProcessGroupNCCL.Options()
    options._timeout = NEVER  # torch warns where it differs from the group's
    for name, value in communicator.items():
        setattr(options.config, name, value)
    return options


def free_bytes(device: torch.device, *, ranks_here: int) -> int:
    if device.type != "cuda":
        return available_memory_bytes() // ranks_here
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def release(device: torch.device) -> None:
    """An idle worker must not keep the memory that the next trial's worker needs."""
    if device.type == "cuda":
        torch.cuda.empty_cache()


def finish(device: torch.device) -> None:
    """Wait for the work that has been waited for so far. On a GPU, a request's `wait` only orders its stream."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def seconds(device: torch.device, work: Callable[[], None]) -> float:
    if device.type != "cuda":
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
    start, end = (torch.cuda.Event(enable_timing=True) for __ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000
