"""What a host can see of the traffic besides its speed: NCCL's log, byte and error counters, and the kernel log."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ...module_utils._core.nccl_log import LogDigest
from ...module_utils._core.records import Json, Rail
from ...module_utils._node import interfaces, rdma
from ...module_utils._node.inspection import inspect_again
from .pool import WorkerError, nccl_log

_ROOT = Path("/")
_COUNTER_LAG_S = 2.0  # some drivers refresh their counters once a second


class Witness:
    def __init__(self, job: Json) -> None:
        self._job = job
        self._digest = LogDigest()
        self._read_up_to: dict[int, int] = {}
        self.failed_trials = 0

    def read_log(self, worker: int, *, between_hosts: bool) -> list[str]:
        """Take in what is new in a worker's log. Returns the NICs that it says NCCL uses."""
        own = LogDigest()
        with suppress(FileNotFoundError), open(nccl_log(worker), "rb") as log:
            log.seek(self._read_up_to.get(worker, 0))
            text = log.read().decode(errors="replace")
            self._read_up_to[worker] = log.tell()
            for digest in (own, self._digest):
                digest.read(text, between_hosts=between_hosts)
        return own.nics

    def bytes_sent(self, rail: Rail) -> int | None:
        gpus, transport = self._job["gpus"], self._job["transport"]
        if gpus and transport == "Libfabric":
            return None  # EFA chooses its own NICs
        if gpus and rail.device and transport != "Socket":
            return rdma.bytes_sent(_ROOT, rail.device, rail.port)
        return interfaces.bytes_sent(_ROOT, rail.netdev) if rail.netdev else None

    async def check_path(self, rail: Rail, worker: int, at_least_bytes: int | None) -> None:
        """Routes, or a fallback in NCCL, can carry a trial over a healthy NIC in place of the one under test."""
        # With Data Direct, NCCL lists the same NIC under a second name.
        others = set(self.read_log(worker, between_hosts=True)) - {rail.device, f"{rail.device}_dma"}
        if others and self._job["transport"] == "IB":
            raise WorkerError("invalid", "measure", f"NCCL used {min(others)} in place of {rail.name}")
        deadline = time.monotonic() + _COUNTER_LAG_S
        while at_least_bytes and (sent := self.bytes_sent(rail)) is not None and sent < at_least_bytes:
            if time.monotonic() > deadline:
                raise WorkerError("invalid", "measure", f"the byte counter of {rail.name} did not move")
            await asyncio.sleep(0.1)

    def after(self, timeout_s: float) -> Json:
        time.sleep(_COUNTER_LAG_S / 2 if self._job["counted_ports"] else 0)
        ports, since_s = self._job["counted_ports"], self._job["kernel_log_since_s"]
        read = inspect_again(_ROOT, ports=ports, since_s=since_s, timeout_s=timeout_s)
        return {**read, "nccl": asdict(self._digest), "failed_trials": self.failed_trials}
