"""Before any trial: does torch import here, and can it use every GPU?"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.facts import Gpu
from ...module_utils._core.limits import memlock_complaint
from ...module_utils._core.records import Json, Member
from ...module_utils._core.text import counted, listing
from ...module_utils._core.torch_builds import mismatch
from ...module_utils._node.software import verbs_devices
from ...module_utils._node.system import read_limits
from ...module_utils._node.tools import Tools
from .pool import Pool, WorkerError

# The torch build or the container is at fault, not the GPU.
_WRONG_DRIVER = re.compile(r"driver .*(?:too old|insufficient)|Found no NVIDIA driver|no kernel image")


class UnfitError(PreflightError):
    def __init__(self, check: str, message: str, component: str | None = None) -> None:
        super().__init__(message)
        self.check, self.component = check, component


def check_container(job: Json, timeout_s: float) -> None:
    """Inspection saw the host's limits and verbs library; a container has its own."""
    if "host.memlock" in job["container_checks"] and (complaint := memlock_complaint(read_limits())):
        raise UnfitError("setup.launch", f"In the container: {complaint}", "memlock")
    if "rdma.verbs" in job["container_checks"]:
        try:
            seen = verbs_devices(Tools(Path("/"), timeout_s))
        except PreflightError:  # it lacks the tool; the rail trials still show a missing library
            return
        unseen = [device for rail in Member.load(job["member"]).rails for device in rail.devices if device not in seen]
        if unseen:
            raise UnfitError("setup.launch", f"The container's verbs library does not see {listing(unseen)}.", "verbs")


async def check_torch(pool: Pool, gpus: Sequence[Gpu], timeout_s: float) -> Json:
    """Describes torch; its `gpus` are PCI addresses in the order of torch's device numbers."""
    python = sys.executable
    try:
        torch = await pool.ask_once("describe", timeout_s)
    except WorkerError as error:
        cause = error.error or f"no answer in {timeout_s:g} s"
        raise UnfitError("setup.python", f"{python} cannot import torch: {cause}.") from None
    # GPUs that torch cannot use are never a reason to measure the CPUs instead.
    backend = "nccl" if gpus else "gloo"
    problem = mismatch(gpus[0]["vendor"] if gpus else None, torch)
    if problem or backend not in torch["backends"]:
        raise UnfitError("setup.python", f"In {python}, {problem or f'torch lacks the {backend} backend'}.")
    return {**torch, "backend": backend, "gpus": await _usable_gpus(pool, gpus, timeout_s) if gpus else []}


async def _usable_gpus(pool: Pool, gpus: Sequence[Gpu], timeout_s: float) -> list[str]:
    try:
        found = await pool.ask_once("try_gpus", timeout_s)
    except WorkerError as error:
        found = {"addresses": [], "errors": {"gpus": str(error)}}
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        mask = os.environ.get(name)
        if mask is not None and len(found["addresses"]) < len(gpus) > len(mask.replace(",", " ").split()):
            raise UnfitError("setup.gpus", f"{name}={mask} hides some of its {counted(len(gpus), 'GPU')}.", "gpus")
    if found["errors"] and not pool.execute:
        pool.execute = True
        return await _usable_gpus(pool, gpus, timeout_s)
    for component, reason in found["errors"].items():
        check = "setup.python" if _WRONG_DRIVER.search(reason) else "gpu.unusable"
        raise UnfitError(check, f"Torch cannot use {component}: {reason}.", component)
    on_bus, seen = [gpu["pci"] for gpu in gpus], found["addresses"]
    if len(seen) < len(on_bus):
        unseen = [address for address in on_bus if address not in seen]
        message = f"Torch sees {len(seen)} of {counted(len(on_bus), 'GPU')}"
        message += f", not {listing(unseen)}." if all(seen) else "."
        raise UnfitError("gpu.unusable", message, unseen[0] if len(unseen) == 1 else "gpus")
    return list(seen) if all(seen) else on_bus
