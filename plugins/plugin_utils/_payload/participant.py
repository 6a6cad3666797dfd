"""One host's part in its group's trials: it starts the ranks, holds them to their deadlines, and reports."""

from __future__ import annotations

import asyncio
import ipaddress
import time
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path

from ...module_utils._core.records import Json, Member, Rail, Trial, from_json
from ...module_utils._core.settings import PHASES, TESTS, Settings
from ...module_utils._node import interfaces, rdma
from .channel import Channel
from .pool import Pool, Worker, WorkerError

_COUNTER_LAG_S = 2.0  # some drivers refresh their counters once a second


class Participant:
    def __init__(self, job: Json, pool: Pool, channel: Channel, gpus: Sequence[str]) -> None:
        self._job, self._pool, self._channel, self._gpus = job, pool, channel, gpus
        self._member = Member.load(job["member"])
        self._settings = Settings(**job["settings"])
        self._meetings: dict[int, asyncio.Future[Json]] = {}
        self._verdicts: dict[int, asyncio.Future[bool]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def handle(self, message: Json) -> None:
        number = message["number"]
        if message["kind"] == "prepare":
            loop = asyncio.get_running_loop()
            self._meetings[number], self._verdicts[number] = loop.create_future(), loop.create_future()
            self._tasks[number] = asyncio.create_task(self._take_part(number, message))
        elif message["kind"] == "go":
            self._meetings[number].set_result(
                {"address": str(ipaddress.ip_address(message["address"])), "port": int(message["port"])}
            )
        elif message["ok"]:
            self._verdicts[number].set_result(True)
        else:
            self._tasks[number].cancel()
            self._channel.send("ended", number=number)

    async def _take_part(self, number: int, order: Json) -> None:
        workers: list[Worker] = []
        try:
            samples = await self._run(number, order, workers)
            self._channel.send("result", number=number, status="ok", samples=samples)
            await self._verdicts[number]
            while workers:
                self._pool.give_back(workers.pop())
        except WorkerError as error:
            said = error.error and f"{self._member.name}: {error.error}"
            self._channel.send("result", number=number, status=error.status, phase=error.phase, error=said)
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            self._channel.send("result", number=number, status="error", phase="device", error=repr(error))
        finally:
            for worker in workers:  # an error on any rank spoils them all
                self._pool.retire(worker)

    async def _run(self, number: int, order: Json, workers: list[Worker]) -> list[Json]:
        trial = from_json(Trial, order["trial"])
        rail = self._member.rail(trial.rail) if trial.rail else None
        deadlines = {
            phase: self._settings.phase_timeout_s(
                phase, gpus=bool(self._gpus), ranks=order["ranks"], size_bytes=max(trial.sizes_bytes)
            )
            for phase in PHASES
        }
        for local_rank, device in enumerate(self._devices(rail)):
            workers.append(await self._pool.take(device, self._job["rail_env"][rail.label] if rail else {}))
            workers[-1].send(
                do="trial",
                test=TESTS[TESTS.index(trial.test)],
                sizes_bytes=trial.sizes_bytes,
                device=device,
                rank=order["first_rank"] + local_rank,
                ranks=order["ranks"],
                address=self._job["address"],
            )
        prepared = await _all(worker.answer(deadlines) for worker in workers)
        self._channel.send("prepared", number=number, address=self._job["address"], port=prepared[0]["store_port"])
        meeting = await self._meetings[number]
        before = self._bytes_sent(rail) if rail else None
        for worker in workers:
            worker.send(**meeting)
        results = await _all(worker.answer(deadlines) for worker in workers)
        if rail and before is not None:
            await self._check_path(rail, before + max(trial.sizes_bytes))
        return [item for result in results for item in result["result"]]

    def _devices(self, rail: Rail | None) -> list[int | None]:
        """One for each local rank."""
        if rail:
            return [self._gpus.index(rail.gpu) if rail.gpu in self._gpus else 0 if self._gpus else None]
        return [local_rank if self._gpus else None for local_rank in range(self._member.ranks)]

    def _bytes_sent(self, rail: Rail) -> int | None:
        if self._job["transport"] == "Libfabric" and self._gpus:
            return None  # EFA chooses its own NICs
        if self._gpus and rail.device and self._job["transport"] != "Socket":
            return rdma.bytes_sent(Path("/"), rail.device, rail.port)
        return interfaces.bytes_sent(Path("/"), rail.netdev) if rail.netdev else None

    async def _check_path(self, rail: Rail, at_least: int) -> None:
        """Routes, or a fallback in NCCL, can carry a trial over a healthy NIC in place of the one under test."""
        deadline = time.monotonic() + _COUNTER_LAG_S
        while (self._bytes_sent(rail) or at_least) < at_least:
            if time.monotonic() > deadline:
                raise WorkerError("invalid", "measure", f"the byte counter of {rail.name} did not move")
            await asyncio.sleep(0.1)


async def _all(answers: Iterable[Awaitable[Json]]) -> list[Json]:
    """Like gather, but the first error also ends the others."""
    tasks = [asyncio.ensure_future(answer) for answer in answers]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
