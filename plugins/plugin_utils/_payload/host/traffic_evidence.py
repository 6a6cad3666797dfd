"""What a host can see of the traffic besides its speed: NCCL's log, byte and error counters, and the kernel log."""

from __future__ import annotations

import asyncio
import json
import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import cast

from ....module_utils._core import nccl_errors
from ....module_utils._core.facts import Afterwards, Incident, NcclLog
from ....module_utils._core.job import Job
from ....module_utils._core.nccl_log import LogDigest, channels_per_peer
from ....module_utils._core.records import Rail, Trial, to_text
from ....module_utils._node import interfaces, rdma, sysfs
from ....module_utils._node.afterwards import inspect_again
from ....module_utils._node.files import write_atomically
from .pool import WorkerError, nccl_log

_ROOT = Path("/")
_DIGEST = "nccl-digest.json"
_COUNTER_LAG_S = 2.0  # some drivers refresh their counters once a second


def _log_of(worker: int) -> str:
    return sysfs.text(Path(nccl_log(worker))) or ""


def _digest_of_earlier_runners(job: Job) -> LogDigest:
    """They ended with a lost leader. Their trials count and are not repeated, so their logs must count too."""
    if not job.launch.resumes:
        return LogDigest()
    kept = list(Path(job.folder).parent.glob(f"{job.launch.resumes}-*/{_DIGEST}"))
    if not kept:
        return LogDigest()
    return LogDigest(**json.loads(max(kept, key=os.path.getmtime).read_bytes()))


class TrafficEvidence:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._digest = _digest_of_earlier_runners(job)
        self._incidents: dict[tuple[str, str], Incident] = {}
        self.failed_trials = 1 if job.launch.resumes else 0  # the loss of the leader has broken off those under way
        self.nvlink_domain: set[str] = set()  # the hosts of its own, as the leader tells them

    def read_log(self, worker: int, trial: Trial) -> None:
        """At the end of a trial. A worker's log is about one trial, because it serves NCCL only once."""
        # The test of a rail turns NVLink off.
        in_one_domain = trial.rail is None and self.nvlink_domain.issuperset(trial.hosts)
        self._digest.read(_log_of(worker), between_hosts=len(trial.hosts) > 1, in_one_domain=in_one_domain)
        if self._digest != LogDigest():
            with suppress(OSError):  # a full disk must not fail the trial
                write_atomically(Path(self._job.folder, _DIGEST), to_text(self._digest).encode())

    def explain(self, error: WorkerError, workers: Sequence[int]) -> str | None:
        """The error, with NCCL's reason for it. The rank that fails first is not always the one that logs why."""
        if error.status not in ("error", "timeout"):
            return error.error
        logs = [_log_of(worker) for worker in sorted(workers, key=lambda worker: worker != error.worker)]
        return nccl_errors.with_reason_from_log(
            error.error, "\n".join(logs), plugin_wanted=bool(self._job.profile.plugin)
        )

    def goes_by_rdma(self, rail: Rail) -> bool:
        return bool(self._job.hardware.gpus and rail.device and self._job.profile.transport != "Socket")

    def bytes_sent(self, rail: Rail) -> int | None:
        if self._job.hardware.gpus and self._job.profile.transport == "Libfabric":
            return None  # libfabric chooses its own NICs
        if rail.device and self.goes_by_rdma(rail):
            return rdma.bytes_sent(_ROOT, rail.device, rail.port)
        return interfaces.bytes_sent(_ROOT, rail.netdev) if rail.netdev else None

    async def check_path(self, rail: Rail, worker: int, at_least_bytes: int | None) -> None:
        """Routes, or a fallback in NCCL, can carry a trial over a healthy NIC in place of the one under test."""
        log, own = _log_of(worker), LogDigest()
        own.read(log, between_hosts=True)
        counts = [count for count in (channels_per_peer(log), self._digest.rail_channels) if count]
        self._digest.rail_channels = min(counts, default=None)
        if "Socket" in own.networks and self.goes_by_rdma(rail):
            raise WorkerError("error", "init", nccl_errors.FELL_BACK)
        # With Data Direct, NCCL lists the same NIC under a second name.
        others = set(own.nics) - {rail.device, f"{rail.device}_dma"}
        if others and self._job.profile.transport == "IB":
            raise WorkerError("invalid", "measure", f"NCCL used {min(others)} in place of {rail.name}")
        deadline = time.monotonic() + _COUNTER_LAG_S
        while at_least_bytes and (sent := self.bytes_sent(rail)) is not None and sent < at_least_bytes:
            if time.monotonic() > deadline:
                raise WorkerError("invalid", "measure", f"the byte counter of {rail.name} did not move")
            await asyncio.sleep(0.1)

    def check_variant(self, workers: Sequence[int], variables: Iterable[str], *, between_hosts: bool) -> list[str]:
        """Returns the variables that NCCL says it has read."""
        log, own = "\n".join(map(_log_of, workers)), LogDigest()
        own.read(log, between_hosts=between_hosts)
        if "Socket" in own.networks and any(map(self.goes_by_rdma, self._job.member.rails)):
            raise WorkerError("error", "init", nccl_errors.FELL_BACK)
        return [name for name in variables if re.search(rf"\b{name}\b", log)]

    def after(self, timeout_s: float, *, is_last: bool = True) -> Afterwards:
        if is_last and self._job.hardware.counted_ports:
            time.sleep(_COUNTER_LAG_S / 2)
        ports, since_s = self._job.hardware.counted_ports, self._job.hardware.kernel_log_since_s
        read = inspect_again(_ROOT, ports=ports, wires=self._job.hardware.wires, since_s=since_s, timeout_s=timeout_s)
        # In a soak, the kernel's log may wrap around.
        self._incidents.update({(item["device"], item["kind"]): item for item in read.get("kernel_log", ())})
        if self._incidents:
            read["kernel_log"] = list(self._incidents.values())
        return {**read, "nccl": cast(NcclLog, asdict(self._digest)), "failed_trials": self.failed_trials}
