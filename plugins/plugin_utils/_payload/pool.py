"""The runner's side of its workers."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._core.records import Json
from ...module_utils._core.text import last_lines
from ...module_utils._node import sysfs
from .fork_server import ForkServer, worker_log

Key = tuple[Any, ...]


def nccl_log(number: int) -> str:
    return f"worker-{number}.nccl.log"


class WorkerError(Exception):
    def __init__(self, status: str, phase: str, error: str | None) -> None:
        super().__init__(error or f"no answer in phase '{phase}'")
        self.status, self.phase, self.error = status, phase, error
        self.component: str | None = None  # the worker's GPU


class Worker:
    def __init__(self, number: int, key: Key, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.number, self.key, self.phase = number, key, "device"
        self._reader, self._writer = reader, writer

    def send(self, **order: Any) -> None:
        self._writer.write(json.dumps(order).encode() + b"\n")

    async def answer(self, deadlines_s: Mapping[str, float]) -> Json:
        """The worker's next message that is more than the start of a phase."""
        while True:
            try:
                line = await asyncio.wait_for(self._reader.readline(), deadlines_s[self.phase])
            except asyncio.TimeoutError:
                raise WorkerError("timeout", self.phase, None) from None
            except OSError:
                line = b""
            if not line:
                raise WorkerError("crashed", self.phase, self._last_words())
            message: Json = json.loads(line)
            if "status" in message:
                raise WorkerError(message["status"], self.phase, message["error"])
            if "phase" not in message:
                return message
            self.phase = message["phase"]

    def _last_words(self) -> str:
        log = sysfs.text(Path(worker_log(self.number))) or ""
        fatal = [line for line in log.splitlines() if line.startswith("Fatal Python error")]
        return last_lines(fatal[-1] if fatal else log, 1)[:300] or "it was killed"

    def hang_up(self) -> None:
        self._writer.close()


class Pool:
    """A worker is reused only for the same device and environment: NCCL reads its settings once a process."""

    def __init__(self, server: ForkServer) -> None:
        self.execute = False  # where forked workers cannot use the GPU, they are executed afresh
        self._server = server
        self._numbers = itertools.count(1)
        self._idle: dict[Key, list[Worker]] = defaultdict(list)

    async def take(self, device: int | None, overlay: Mapping[str, str]) -> Worker:
        key = (device, *sorted(overlay.items()))
        if self._idle[key]:
            return self._idle[key].pop()
        number = next(self._numbers)
        # The checks of NCCL's log need these lines, whatever the site has set. A file of its own survives a kill.
        logging = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV", "NCCL_DEBUG_FILE": nccl_log(number)}
        line = self._server.spawn(number, {**logging, **overlay}, execute=self.execute)
        return Worker(number, key, *await asyncio.open_unix_connection(sock=line))

    def give_back(self, worker: Worker) -> None:
        worker.phase = "device"
        self._idle[worker.key].append(worker)

    def retire(self, worker: Worker) -> None:
        self._server.kill(worker.number)
        worker.hang_up()

    async def ask_once(self, question: str, timeout_s: float) -> Json:
        worker = await self.take(None, {})
        try:
            worker.send(do=question)
            return dict((await worker.answer({"device": timeout_s}))["result"])
        finally:
            self.retire(worker)
