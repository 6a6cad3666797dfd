"""One host's part in its group's trials: it starts the ranks, holds them to their deadlines, and reports."""

from __future__ import annotations

import asyncio
import ipaddress
from contextlib import closing

from ...module_utils._core import communicator
from ...module_utils._core.records import Json, Member, Rail, Trial, from_json
from ...module_utils._core.settings import PHASES, Settings
from ...module_utils._core.suite import DEVICE_TESTS, TESTS
from .channel import Channel
from .local_ranks import LocalRanks
from .perftest import RailPerftest
from .pool import Pool, WorkerError
from .witness import Witness

Place = tuple[str, list[int]]  # an address, and a port for each process that waits there
_PERFTEST_TIMEOUT_S = 20.0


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
            places = [
                (str(ipaddress.ip_address(address)), [int(port or 0) for port in ports])
                for address, *ports in message["places"]
            ]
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
        try:
            trial = from_json(Trial, order["trial"])
            if trial.test == "rdma":
                await self._report(number, await self._perftest(number, trial))
            else:
                await self._run(number, trial, [int(count) for count in order["ranks_by_host"]])
        except WorkerError as error:
            said = error.error and f"{self._member.name}: {error.error}"
            self._channel.send(
                "result", number=number, status=error.status, phase=error.phase, error=said, component=error.component
            )
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            self._channel.send("result", number=number, status="error", phase="device", error=repr(error))

    async def _meet(self, number: int, *ports: int | None) -> list[Place]:
        """Say where this host waits, and learn where the trial's first two hosts do."""
        self._channel.send("prepared", number=number, place=(self._job["address"], *ports))
        return await self._meetings[number]

    async def _report(self, number: int, samples: list[Json]) -> None:
        """Returns once the trial has gone well on every host."""
        self._channel.send("result", number=number, status="ok", samples=samples)
        await self._verdicts[number]

    async def _perftest(self, number: int, trial: Trial) -> list[Json]:
        rail, position = self._member.rail(trial.rail or ""), trial.hosts.index(self._member.name)
        timeout_s = self._settings.transfer_timeout_s or _PERFTEST_TIMEOUT_S
        with closing(RailPerftest(rail, self._job, timeout_s)) as perftest:
            places = await self._meet(number, *await perftest.serve())
            return await perftest.measure(position, *places[1 - position])

    async def _run(self, number: int, trial: Trial, ranks_by_host: list[int]) -> None:
        rail = self._member.rail(trial.rail) if trial.rail else None
        if trial.test in DEVICE_TESTS:
            ranks_by_host = [len(self._devices(trial.test, rail))]
        ranks = LocalRanks(self._pool, self._deadlines_s(trial, sum(ranks_by_host)))
        went_well = False
        try:
            await self._start(ranks, trial, rail, ranks_by_host)
            (address, (port,)), *__ = await self._meet(number, await ranks.prepared())
            before = self._witness.bytes_sent(rail) if rail else None
            samples = await ranks.measure(address, port)
            if rail:
                at_least = None if before is None else before + samples[0]["size_bytes"]
                await self._witness.check_path(rail, ranks.workers[0].number, at_least)
            await self._report(number, samples)
            went_well = True
        except WorkerError as error:
            error.error = self._witness.explain(error, [worker.number for worker in ranks.workers])
            raise
        finally:
            for worker in ranks.workers:
                self._witness.read_log(worker.number, between_hosts=len(trial.hosts) > 1)
                if went_well and not self._uses_nccl(trial):
                    self._pool.give_back(worker)
                else:  # an error on any rank spoils them all
                    self._pool.retire(worker)

    def _uses_nccl(self, trial: Trial) -> bool:
        return bool(self._gpus) and trial.test not in DEVICE_TESTS

    def _deadlines_s(self, trial: Trial, ranks: int) -> dict[str, float]:
        return {
            phase: self._settings.phase_timeout_s(
                phase, gpus=bool(self._gpus), ranks=ranks, size_bytes=max(trial.sizes_bytes), retry=trial.is_retry
            )
            for phase in PHASES
        }

    async def _start(self, ranks: LocalRanks, trial: Trial, rail: Rail | None, ranks_by_host: list[int]) -> None:
        overlay = self._job["rail_env"][rail.label] if rail else {}
        first_rank = sum(ranks_by_host[: trial.hosts.index(self._member.name)])
        devices = self._devices(trial.test, rail)
        for local_rank, device in enumerate(devices):
            gpu = None if device is None else self._gpus[device]
            if gpu:  # a retry must not get the buffers that the first try left in torch's caches
                worker = await self._pool.take(device, {}, unused=trial.is_retry)
            else:
                worker = await self._pool.take(None, overlay)
            order = {
                "test": TESTS[TESTS.index(trial.test)],
                "sizes_bytes": trial.sizes_bytes,
                "device": device,
                "pci": gpu,
                "env": overlay,
                "rank": first_rank + local_rank,
                "ranks_by_host": ranks_by_host,
                "address": self._job["address"],
                "options": self._options(trial.test, rail),
            }
            ranks.add(worker, order, (gpu or "cpu") if trial.test in DEVICE_TESTS else None)
        if self._uses_nccl(trial):
            await self._pool.keep_spares(device for device in devices if device is not None)

    def _options(self, test: str, rail: Rail | None) -> Json:
        settings = self._settings
        applied = self._torch and not communicator.why_not_applied(self._torch)
        return {
            **settings.gradsync,
            "mesh": settings.mesh,
            "mesh_axes": settings.mesh_axes,
            "communicator": communicator.options_for(test, settings.communicator) if applied else {},
            "may_shrink": bool(self._gpus) and settings.sizes_may_shrink(test),
            "sockets": rail is not None and not self._witness.goes_by_rdma(rail),
        }

    def _devices(self, test: str, rail: Rail | None) -> list[int | None]:
        """One for each local rank."""
        if rail:
            return [self._gpus.index(rail.gpu) if rail.gpu in self._gpus else 0 if self._gpus else None]
        ranks = (len(self._gpus) or 1) if test in DEVICE_TESTS else self._member.ranks
        return [local_rank if self._gpus else None for local_rank in range(ranks)]
