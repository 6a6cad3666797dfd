"""One host's part in its group's trials: it starts the ranks, holds them to their deadlines, and reports."""

from __future__ import annotations

import asyncio
import ipaddress
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import closing

from ...module_utils._core import communicator
from ...module_utils._core.records import Json, Member, Rail, Trial, from_json
from ...module_utils._core.settings import PHASES, Settings
from ...module_utils._core.suite import DEVICE_TESTS, TESTS
from .channel import Channel
from .perftest import Perftest
from .pool import Pool, Worker, WorkerError
from .witness import Witness

Place = tuple[str, int]  # an address and a port


class Participant:
    def __init__(self, job: Json, pool: Pool, channel: Channel, torch: Json | None) -> None:
        self._job, self._pool, self._channel, self._torch = job, pool, channel, torch
        self._gpus: list[str] = torch["gpus"] if torch else []
        self._member = Member.load(job["member"])
        self._settings = Settings(**job["settings"])
        self._witness = Witness(job)
        self._meetings: dict[int, asyncio.Future[list[Place]]] = {}
        self._verdicts: dict[int, asyncio.Future[bool]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def handle(self, message: Json) -> None:
        number = message["number"]
        if message["kind"] == "prepare":
            loop = asyncio.get_running_loop()
            self._meetings[number], self._verdicts[number] = loop.create_future(), loop.create_future()
            self._tasks[number] = asyncio.create_task(self._take_part(number, message))
        elif message["kind"] == "wrap_up":
            self._tasks[number] = asyncio.create_task(self._wrap_up(number))
        elif message["kind"] == "go":
            places = [(str(ipaddress.ip_address(address)), int(port or 0)) for address, port in message["places"]]
            self._meetings[number].set_result(places)
        elif message["ok"]:
            self._verdicts[number].set_result(True)
        else:
            self._witness.failed_trials += 1
            self._tasks[number].cancel()
            self._channel.send("ended", number=number)

    async def _wrap_up(self, number: int) -> None:
        after = None
        try:
            after = await asyncio.to_thread(self._witness.after, self._settings.probe_timeout_s)
        finally:
            self._channel.send("after", number=number, after=after)

    async def _take_part(self, number: int, order: Json) -> None:
        workers: list[Worker] = []
        try:
            trial = from_json(Trial, order["trial"])
            running = (
                self._perftest(number, trial) if trial.test == "rdma" else self._run(number, trial, order, workers)
            )
            self._channel.send("result", number=number, status="ok", samples=await running)
            await self._verdicts[number]
            while workers:
                self._witness.read_log(workers[-1].number, between_hosts=len(trial.hosts) > 1)
                self._pool.give_back(workers.pop())
        except WorkerError as error:
            said = error.error and f"{self._member.name}: {error.error}"
            self._channel.send(
                "result", number=number, status=error.status, phase=error.phase, error=said, component=error.component
            )
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            self._channel.send("result", number=number, status="error", phase="device", error=repr(error))
        finally:
            for worker in workers:  # an error on any rank spoils them all
                self._pool.retire(worker)
                self._witness.read_log(worker.number, between_hosts=len(order["trial"]["hosts"]) > 1)

    async def _meet(self, number: int, port: int | None) -> list[Place]:
        """Say where this host waits, and learn where the trial's first two hosts do."""
        self._channel.send("prepared", number=number, place=(self._job["address"], port))
        return await self._meetings[number]

    async def _perftest(self, number: int, trial: Trial) -> list[Json]:
        rail, position = self._member.rail(trial.rail or ""), trial.hosts.index(self._member.name)
        timeout_s = self._settings.phase_timeout_s("large message", gpus=True, ranks=2, size_bytes=0)
        with closing(Perftest(rail, self._job["gid_indexes"].get(rail.label), timeout_s)) as perftest:
            places = await self._meet(number, await perftest.serve())
            return await perftest.measure(position, *places[1 - position])

    async def _run(self, number: int, trial: Trial, order: Json, workers: list[Worker]) -> list[Json]:
        rail = self._member.rail(trial.rail) if trial.rail else None
        devices, alone = self._devices(trial.test, rail), trial.test in DEVICE_TESTS
        ranks_by_host = [len(devices)] if alone else [int(count) for count in order["ranks_by_host"]]
        first_rank = sum(ranks_by_host[: trial.hosts.index(self._member.name)])
        deadlines = {
            phase: self._settings.phase_timeout_s(
                phase, gpus=bool(self._gpus), ranks=sum(ranks_by_host), size_bytes=max(trial.sizes_bytes)
            )
            for phase in PHASES
        }
        for local_rank, device in enumerate(devices):
            workers.append(await self._pool.take(device, self._job["rail_env"][rail.label] if rail else {}))
            workers[-1].send(
                do="trial",
                test=TESTS[TESTS.index(trial.test)],
                sizes_bytes=trial.sizes_bytes,
                device=device,
                rank=first_rank + local_rank,
                ranks_by_host=ranks_by_host,
                address=self._job["address"],
                options=self._options(trial.test),
            )
        parts = [None if not alone else "cpu" if device is None else self._gpus[device] for device in devices]
        prepared = await _all(_answer(worker, deadlines, part) for worker, part in zip(workers, parts))
        (address, port), *__ = await self._meet(number, prepared[0]["store_port"])
        before = self._witness.bytes_sent(rail) if rail else None
        for worker in workers:
            worker.send(address=address, port=port)
        results = await _all(_answer(worker, deadlines, part) for worker, part in zip(workers, parts))
        if rail:
            at_least = None if before is None else before + max(trial.sizes_bytes)
            await self._witness.check_path(rail, workers[0].number, at_least)
        return [{**item, "component": part} for result, part in zip(results, parts) for item in result["result"]]

    def _options(self, test: str) -> Json:
        settings = self._settings
        applied = self._torch and not communicator.why_not_applied(self._torch)
        chosen = communicator.options_for(test, settings.communicator) if applied else {}
        return {**settings.gradsync, "mesh": settings.mesh, "mesh_axes": settings.mesh_axes, "communicator": chosen}

    def _devices(self, test: str, rail: Rail | None) -> list[int | None]:
        """One for each local rank."""
        if rail:
            return [self._gpus.index(rail.gpu) if rail.gpu in self._gpus else 0 if self._gpus else None]
        ranks = (len(self._gpus) or 1) if test in DEVICE_TESTS else self._member.ranks
        return [local_rank if self._gpus else None for local_rank in range(ranks)]


async def _answer(worker: Worker, deadlines_s: Mapping[str, float], component: str | None) -> Json:
    try:
        return await worker.answer(deadlines_s)
    except WorkerError as error:
        error.component = component
        raise


async def _all(answers: Iterable[Awaitable[Json]]) -> list[Json]:
    """Like gather, but the first error also ends the others."""
    tasks = [asyncio.ensure_future(answer) for answer in answers]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
