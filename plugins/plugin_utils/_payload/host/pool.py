"""The runner's side of its workers."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ....module_utils._core.job import Environment
from ....module_utils._core.records import Json
from ....module_utils._node import sysfs
from .fork_server import ForkServer, worker_log
from .worker_exit import explain_end

Key = tuple[Any, ...]
_MOST_WAIT_FOR_QUIET_S = 10.0
_FOR_TORCH = {
    # Before 2.7.1, torch makes a communicator non-blocking of its own accord, and then hangs at random.
    "TORCH_NCCL_USE_COMM_NONBLOCKING": "0",
    # After a failed transfer, torch would wait a minute for its flight recorder before it told of the error.
    "TORCH_NCCL_DUMP_ON_TIMEOUT": "0",
    "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "0",
    "TORCH_FR_BUFFER_SIZE": "0",
}


def nccl_log(number: int) -> str:
    return f"worker-{number}.nccl.log"


class WorkerError(Exception):
    def __init__(self, status: str, phase: str, error: str | None) -> None:
        super().__init__(error or f"no answer in phase '{phase}'")
        self.status, self.phase, self.error = status, phase, error
        self.component: str | None = None  # the worker's GPU
        self.worker: int | None = None
        self.output: str | None = None  # the end of a payload's


class Worker:
    """The line to one worker process."""

    def __init__(self, number: int, key: Key, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.number, self.key, self.phase = number, key, "device"
        self.is_used = False
        self.warming_up: asyncio.Task[WorkerError | None] | None = None
        self._reader, self._writer = reader, writer

    def send(self, **order: Any) -> None:
        self._writer.write(json.dumps(order).encode() + b"\n")

    def warm_up(self, device: int, timeout_s: float) -> None:
        async def outcome() -> WorkerError | None:
            try:
                await self._next_message({"device": timeout_s})
            except WorkerError as error:
                return error
            return None

        self.send(do="warm_up", device=device)
        self.warming_up = asyncio.create_task(outcome())

    def has_failed(self) -> bool:
        """While it was idle."""
        warming_up = self.warming_up
        return self._reader.at_eof() or bool(warming_up and warming_up.done() and warming_up.result())

    async def answer(self, deadlines_s: Mapping[str, float]) -> Json:
        """The worker's next message that is more than the start of a phase."""
        if self.warming_up and (error := await self.warming_up):
            raise error
        return await self._next_message(deadlines_s)

    async def _next_message(self, deadlines_s: Mapping[str, float]) -> Json:
        while True:
            try:
                line = await asyncio.wait_for(self._reader.readline(), deadlines_s[self.phase])
            except asyncio.TimeoutError:
                raise WorkerError("timeout", self.phase, None) from None
            except OSError:
                line = b""
            if not line:
                status, words = explain_end(sysfs.text(Path(worker_log(self.number))) or "")
                raise WorkerError(status, self.phase, words)
            message: Json = json.loads(line)
            if "status" in message:
                raise WorkerError(message["status"], self.phase, message["error"])
            if "phase" not in message:
                return message
            self.phase = message["phase"]

    def hang_up(self) -> None:
        self._writer.close()


class Pool:
    """Workers by device and environment.

    NCCL reads its settings once a process, and unloads its network plugin for good with the last communicator. So a
    worker serves one NCCL trial, and each GPU has a spare that opens it while the trial before is connecting.
    """

    def __init__(self, server: ForkServer, *, device_timeout_s: float) -> None:
        self.execute = False  # where forked workers cannot use the GPU, they are executed afresh
        self._server = server
        self._device_timeout_s = device_timeout_s
        self._numbers = itertools.count(1)
        self._idle: dict[Key, list[Worker]] = defaultdict(list)

    async def take(self, device: int | None, overlay: Mapping[str, str], *, unused: bool = False) -> Worker:
        key = (device, *sorted(overlay.items()))
        while self._idle[key]:
            worker = self._idle[key].pop()
            if not worker.has_failed() and not (unused and worker.is_used):
                return worker
            self.retire(worker)
        return await self._start(key, overlay)

    async def take_under(self, name: str, environment: Environment) -> Worker:
        """A fresh process, because the loader and torch read their variables only as it starts."""
        return await self._start((name,), environment, execute=True)

    async def keep_spares(self, devices: Iterable[int]) -> None:
        """Start a worker for each of these GPUs that has no idle one."""
        for device in devices:
            if not self._idle[device,]:
                spare = await self._start((device,), {})
                spare.warm_up(device, self._device_timeout_s)
                self._idle[device,].append(spare)

    async def quiet(self) -> None:
        """Wait for the spares that are starting, which would take time from a GPU that is being measured."""
        starting = [worker.warming_up for idle in self._idle.values() for worker in idle if worker.warming_up]
        if starting:
            await asyncio.wait(starting, timeout=_MOST_WAIT_FOR_QUIET_S)

    async def _start(self, key: Key, overlay: Environment, *, execute: bool = False) -> Worker:
        number = next(self._numbers)
        # The checks of NCCL's log need these lines, whatever the site has set. A file of its own survives a kill.
        logging = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV", "NCCL_DEBUG_FILE": nccl_log(number)}
        line = self._server.spawn(number, {**logging, **_FOR_TORCH, **overlay}, execute=execute or self.execute)
        return Worker(number, key, *await asyncio.open_unix_connection(sock=line))

    def give_back(self, worker: Worker) -> None:
        worker.phase, worker.is_used = "device", True
        self._idle[worker.key].append(worker)

    def retire(self, worker: Worker, *, keep_logs: bool = True) -> None:
        self._server.kill(worker.number)
        worker.hang_up()
        for name in () if keep_logs else (worker_log(worker.number), nccl_log(worker.number)):
            Path(name).unlink(missing_ok=True)

    async def ask_once(self, question: str, timeout_s: float) -> Json:
        worker = await self.take(None, {})
        try:
            worker.send(do=question)
            return dict((await worker.answer({"device": timeout_s}))["result"])
        finally:
            self.retire(worker)
