"""Before any trial: what a container allows, whether torch imports, and which GPUs it can use."""

from __future__ import annotations

import asyncio
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import cast

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.facts import Torch
from ....module_utils._core.gpu_vendors.known import MASKS
from ....module_utils._core.job import Job
from ....module_utils._core.records import Startup
from ....module_utils._core.routes import SPINES_CHECK
from ....module_utils._core.settings import Settings
from ....module_utils._core.spec import Kind
from ....module_utils._node.pod import gpus_given
from ....module_utils._node.software import verbs_devices
from ....module_utils._node.system import read_limits
from ....module_utils._node.tools import Tools
from .hop_probes import rail_addresses
from .pool import Pool, WorkerError


async def look_around(job: Job, settings: Settings, pool: Pool) -> Startup:
    found = Startup(python=sys.executable)
    if SPINES_CHECK not in settings.skip_checks and any(spec.kind is not Kind.DEVICE for spec in settings.specs):
        found = replace(found, routes=rail_addresses(job.member.rails))
    if settings.launcher and job.hardware.vendors:
        found = await asyncio.to_thread(_with_container, found, job, settings)
    if settings.needs_torch:
        gpus = job.hardware.gpus
        found = replace(
            found, gpu_vendor=gpus[0]["vendor"] if gpus else None, gpus_on_bus=tuple(g["pci"] for g in gpus)
        )
        found = await with_torch(found, pool, settings.start_timeout_s)
    return found


def _with_container(found: Startup, job: Job, settings: Settings) -> Startup:
    """Inspection saw the host's limits and verbs library; a container has its own."""
    if "host.memlock" not in settings.skip_checks:
        found = replace(found, memlock_bytes=read_limits().get("memlock_bytes"))
    if "rdma.verbs" in settings.skip_checks:
        return found
    try:
        seen = verbs_devices(Tools(Path("/"), settings.probe_timeout_s))
    except PreflightError:  # it lacks the tool; the rail trials still show a missing library
        return found
    devices = [device for rail in job.member.rails for device in rail.devices]
    return replace(found, unseen_devices=tuple(device for device in devices if device not in seen))


async def with_torch(found: Startup, pool: Pool, timeout_s: float) -> Startup:
    try:
        torch = cast(Torch, await pool.ask_once("describe", timeout_s))
    except WorkerError as error:
        return replace(found, import_error=error.error or f"no answer in {timeout_s:g} s")
    if not found.gpus_on_bus:
        return replace(found, torch={**torch, "backend": "gloo", "gpus": []})
    seen, errors = await _try_gpus(pool, timeout_s)
    if errors:  # a forked worker may fail where a fresh one does not
        pool.execute = True
        seen, errors = await _try_gpus(pool, timeout_s)
    in_order = [address for address in seen if address] if all(seen) else list(found.gpus_on_bus)
    return replace(
        found,
        torch={**torch, "backend": "nccl", "gpus": in_order},
        gpus_seen=tuple(seen),
        gpus_given=gpus_given(Path("/")),
        gpu_errors=errors,
        masks={name: os.environ[name] for name in MASKS if name in os.environ},
    )


async def _try_gpus(pool: Pool, timeout_s: float) -> tuple[list[str | None], dict[str, str]]:
    try:
        answer = await pool.ask_once("try_gpus", timeout_s)
    except WorkerError as error:
        return [], {"gpus": str(error)}
    return answer["addresses"], answer["errors"]
