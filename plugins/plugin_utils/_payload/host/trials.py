"""One host's part in its group's trials: it starts the ranks, holds them to their deadlines, and reports."""

from __future__ import annotations

import asyncio
import ipaddress
import time
import traceback
from collections.abc import Coroutine
from contextlib import closing, nullcontext
from typing import NamedTuple

from ....module_utils._core import communicator
from ....module_utils._core.facts import Torch
from ....module_utils._core.job import Environment, Job
from ....module_utils._core.records import Json, Rail, Trial, from_json
from ....module_utils._core.settings import PHASES, Settings
from ....module_utils._core.soak import SOAK
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.suite import MOST_IN_AN_ALLTOALL, SPECS
from ..benchmarks.line import Order, Turn
from ..coordination.channel import Channel
from .link_watch import LinkWatch
from .load import Load
from .local_ranks import LocalRanks
from .perftest import RailPerftest, why_unusable
from .pool import Pool, Worker, WorkerError
from .programs import Programs
from .questions import Questions
from .traffic_evidence import TrafficEvidence

_PERFTEST_TIMEOUT_S = 20.0
_DIRECT_ALLGATHER = "RCCL_DIRECT_ALLGATHER_THRESHOLD"


class _Endpoint(NamedTuple):
    address: str
    ports: list[int]  # one for each process that waits there


def _message_bytes(result: Json) -> int:
    """Each end of a rail has sent at least one such message, if only to warm up."""
    return int(result.get("size_bytes") or result["samples"][0]["size_bytes"])


class HostTrials:
    def __init__(
        self, job: Job, settings: Settings, pool: Pool, channel: Channel, torch: Torch | None, links: LinkWatch
    ) -> None:
        self._job, self._settings, self._pool, self._channel, self._torch = job, settings, pool, channel, torch
        self._gpus = torch["gpus"] if torch else []
        self._member = job.member
        self._evidence = TrafficEvidence(job)
        self._questions = Questions(job, settings, Load(job, settings, pool, self._gpus), self._evidence, links)
        self._programs = Programs(job, settings, self._gpus)
        self._orders: dict[int, asyncio.Queue[Json]] = {}  # by trial, what the leader has said since `prepare`
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def handle(self, message: Json) -> None:
        if message["kind"] == "turn":
            start_s = time.monotonic() + float(message["wait_s"])
            for transfer in message["transfers"]:
                turn = Turn(start_s, tuple(map(int, transfer["senders"])), float(message["turn_s"]))
                self._pass_on(transfer["number"], {"turn": turn})
            return
        number = message["number"]
        if message["kind"] == "prepare":
            self._orders[number] = asyncio.Queue()
            self._begin(number, self._take_part(number, message))
        elif message["kind"] in ("go", "end"):
            self._pass_on(number, message)
        elif message["kind"] == "abort":
            self._evidence.failed_trials += 1
            if number in self._tasks:
                self._tasks[number].cancel()
            self._channel.send("aborted", number=number)
        else:
            self._begin(number, self._answer(number, message))

    def _pass_on(self, number: int, order: Json) -> None:
        if number in self._orders:  # or it has failed here, and the leader has yet to hear of that
            self._orders[number].put_nowait(order)

    def _begin(self, number: int, work: Coroutine[None, None, None]) -> None:
        def forget(__: object) -> None:
            del self._tasks[number]
            self._orders.pop(number, None)

        self._tasks[number] = asyncio.create_task(work)
        self._tasks[number].add_done_callback(forget)

    async def _answer(self, number: int, question: Json) -> None:
        try:
            self._channel.send("answer", number=number, **await self._questions.answer(question))
        except Exception as error:  # the leader would wait for ever; now it takes this host for lost
            traceback.print_exc()
            self._channel.send("failed", why=repr(error))

    async def _take_part(self, number: int, order: Json) -> None:
        try:
            trial = from_json(Trial, order["trial"])
            spec, ranks_by_host = self._settings.spec(trial.test), [int(count) for count in order["ranks_by_host"]]
            if spec.by_perftest:
                await self._report(number, {"samples": await self._perftest(number, trial)})
            elif spec.launch:
                await self._run_payload(number, trial, ranks_by_host)
            else:
                await self._run(number, trial, ranks_by_host, in_turns=bool(order["in_turns"]))
            self._channel.send("result", number=number, status="ok")  # it has ended
        except WorkerError as error:
            said = error.error and f"{self._member.name}: {error.error}"
            self._channel.send(
                "result",
                number=number,
                status=error.status,
                phase=error.phase,
                error=said,
                component=error.component,
                output=error.output,
            )
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            self._channel.send("result", number=number, status="error", phase="device", error=repr(error))

    async def _meet(self, number: int, *ports: int | None) -> list[_Endpoint]:
        """Say where this host waits, and learn where the trial's first two hosts do. Its first host learns of all."""
        self._channel.send("prepared", number=number, endpoint=(self._job.hardware.address, *ports))
        go = await self._orders[number].get()
        return [
            _Endpoint(str(ipaddress.ip_address(address)), [int(port or 0) for port in ports])
            for address, *ports in go["endpoints"]
        ]

    async def _report(self, number: int, result: Json) -> Turn | None:
        """Returns once that step has gone well on every host: with the trial's next turn, or None at its end."""
        self._channel.send("result", number=number, status="ok", **result)
        return (await self._orders[number].get()).get("turn")

    async def _perftest(self, number: int, trial: Trial) -> list[Json]:
        rail, position = self._member.rail(trial.rail or ""), trial.hosts.index(self._member.name)
        timeout_s = self._settings.transfer_timeout_s or _PERFTEST_TIMEOUT_S
        if reason := await asyncio.to_thread(why_unusable, self._job, rail, timeout_s):
            await self._meet(number)
            # It is about this host alone, and about no rail.
            return [{"size_bytes": 0, "status": "skipped", "error": reason, "hop": (position,), "rail": None}]
        with closing(RailPerftest(rail, self._job, timeout_s, self._settings.ports)) as perftest:
            endpoints = await self._meet(number, *await perftest.serve())
            partner = endpoints[1 - position]
            if not partner.ports:  # its perftest is unusable
                return []
            return await perftest.measure(position, *partner)

    async def _run_payload(self, number: int, trial: Trial, ranks_by_host: list[int]) -> None:
        payload, programs = self._settings.payloads_by_name[trial.test], self._programs
        command = await asyncio.to_thread(programs.command, payload, self._environment(trial), trial.is_retry)
        with programs.expecting_mpirun(command) if payload.launch == "mpi" else nullcontext():
            endpoints = await self._meet(number, programs.free_port() if payload.launch == "ranks" else None)
            if payload.launch == "ranks":
                address, (port,) = endpoints[0]
                samples = await programs.as_ranks(command, trial, ranks_by_host, address, port)
            elif payload.launch != "mpi":
                samples = await programs.on_each_device(payload, command)
            elif trial.hosts[0] == self._member.name:
                samples = await programs.mpirun(command, trial, ranks_by_host, [each.address for each in endpoints])
            else:
                samples = []
            await self._report(number, {"samples": samples})

    def _environment(self, trial: Trial) -> Environment:
        """The leader only names its parts: nothing that another host sends is used as an environment."""
        merged: dict[str, str | None] = {}
        for name in trial.environment.split("+") if trial.environment else ():
            if name not in self._job.environments:
                raise WorkerError("error", "device", f"it was given no environment named '{name}'")
            merged.update(self._job.environments[name])
        return merged

    async def _run(self, number: int, trial: Trial, ranks_by_host: list[int], *, in_turns: bool) -> None:
        rail = self._member.rail(trial.rail) if trial.rail else None
        if SPECS[trial.test].kind is Kind.DEVICE:
            ranks_by_host = [len(self._devices(SPECS[trial.test], rail))]
        ranks = LocalRanks(self._pool, self._deadlines_s(trial, sum(ranks_by_host)))
        went_well = False
        try:
            await self._start(ranks, trial, rail, ranks_by_host, in_turns=in_turns)
            (address, (port,)), *__ = await self._meet(number, await ranks.prepared())
            before = self._evidence.bytes_sent(rail) if rail else None
            result = await ranks.start(address, port)
            if rail:
                at_least = None if before is None else before + _message_bytes(result)
                await self._evidence.check_path(rail, ranks.workers[0].number, at_least)
            if trial.environment is not None and self._uses_nccl(trial):
                workers = [worker.number for worker in ranks.workers]
                read = self._evidence.check_variant(
                    workers, self._environment(trial), between_hosts=len(trial.hosts) > 1
                )
                result["samples"] = [{**sample, "settings_read": read} for sample in result["samples"]]
            while turn := await self._report(number, result):
                result = await ranks.take_turn(turn)
            await ranks.end()
            went_well = True
        except WorkerError as error:
            error.error = self._evidence.explain(error, [worker.number for worker in ranks.workers])
            raise
        finally:
            for worker in ranks.workers:
                if trial.environment is None:
                    self._evidence.read_log(worker.number, trial)
                if went_well and self._may_serve_again(trial):
                    self._pool.give_back(worker)
                else:  # an error on any rank spoils them all
                    self._pool.retire(worker, keep_logs=not went_well or trial.purpose != SOAK)

    def _uses_nccl(self, trial: Trial) -> bool:
        return bool(self._gpus) and SPECS[trial.test].makes_communicator

    def _may_serve_again(self, trial: Trial) -> bool:
        return trial.environment is None and not self._uses_nccl(trial)

    def _deadlines_s(self, trial: Trial, ranks: int) -> dict[str, float]:
        return {
            phase: self._settings.phase_timeout_s(
                phase, gpus=bool(self._gpus), ranks=ranks, size_bytes=max(trial.sizes_bytes), retry=trial.is_retry
            )
            for phase in PHASES
        }

    async def _start(
        self, ranks: LocalRanks, trial: Trial, rail: Rail | None, ranks_by_host: list[int], *, in_turns: bool
    ) -> None:
        spec = SPECS[trial.test]
        overlay = dict(self._job.profile.rail_env[rail.label]) if rail else self._without_direct_allgather(trial)
        first_rank = sum(ranks_by_host[: trial.hosts.index(self._member.name)])
        devices = self._devices(spec, rail)
        for local_rank, device in enumerate(devices):
            gpu = None if device is None else self._gpus[device]
            order = Order(
                test=spec.name,
                sizes_bytes=trial.sizes_bytes,
                device=device,
                pci=gpu,
                env=overlay,
                rank=first_rank + local_rank,
                ranks_by_host=tuple(ranks_by_host),
                address=self._job.hardware.address,
                ports=self._settings.ports,
                options={**self._options(spec, rail), "hold_s": trial.hold_s},
                in_turns=in_turns,
            )
            component = (gpu or "cpu") if spec.kind is Kind.DEVICE else None
            ranks.add(await self._worker_for(trial, device, overlay), order, component)
        if self._uses_nccl(trial):
            await self._pool.keep_spares(device for device in devices if device is not None)

    def _without_direct_allgather(self, trial: Trial) -> dict[str, str]:
        """RCCL turns a small all-gather into an all-to-all, however many the hosts. DDP and a mesh gather too."""
        profile = self._job.profile
        if profile.library != "rccl" or len(trial.hosts) <= profile.alltoall.get("hosts", MOST_IN_AN_ALLTOALL):
            return {}
        if _DIRECT_ALLGATHER in profile.env or _DIRECT_ALLGATHER in self._environment(trial):
            return {}
        return {_DIRECT_ALLGATHER: "-1"}  # RCCL 7.2 replaces any other value with its own

    async def _worker_for(self, trial: Trial, device: int | None, overlay: dict[str, str]) -> Worker:
        if trial.environment is not None:
            return await self._pool.take_under(trial.environment, {**self._environment(trial), **overlay})
        if device is None:
            return await self._pool.take(None, overlay)
        # A retry must not get the buffers that the first try left in torch's caches.
        return await self._pool.take(device, {}, unused=trial.is_retry)

    def _options(self, spec: Spec, rail: Rail | None) -> Json:
        settings = self._settings
        applied = self._torch and not communicator.why_not_applied(self._torch)
        return {
            **settings.gradsync,
            "mesh": settings.mesh,
            "mesh_axes": settings.mesh_axes,
            "communicator": communicator.options_for(spec, settings.communicator) if applied else {},
            "may_shrink": bool(self._gpus) and not settings.has_chosen_sizes(spec),
            "sockets": rail is not None and not self._evidence.goes_by_rdma(rail),
        }

    def _devices(self, spec: Spec, rail: Rail | None) -> list[int | None]:
        """One for each local rank."""
        if not self._gpus:
            return [None] * (1 if rail or spec.kind is Kind.DEVICE else self._member.ranks)
        if rail:
            return [self._gpus.index(rail.gpu) if rail.gpu in self._gpus else 0]
        return list(range(len(self._gpus) if spec.kind is Kind.DEVICE else self._member.ranks))
