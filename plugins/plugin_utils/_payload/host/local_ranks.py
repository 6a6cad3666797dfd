"""One host's workers in one trial: give them their orders, and hold them to their deadlines."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ....module_utils._core.records import Json
from ..benchmarks.line import Order, Turn
from .pool import Pool, Worker, WorkerError

T = TypeVar("T")


@dataclass(frozen=True)
class _LocalRank:
    worker: Worker
    component: str | None  # its device, in a device test


class LocalRanks:
    """The workers that a trial has taken from the pool."""

    def __init__(self, pool: Pool, deadlines_s: Mapping[str, float]) -> None:
        self._pool, self._deadlines_s = pool, deadlines_s
        self._ranks: list[_LocalRank] = []
        self._host = asyncio.Lock()

    @property
    def workers(self) -> list[Worker]:
        return [rank.worker for rank in self._ranks]

    def add(self, worker: Worker, order: Order, component: str | None) -> None:
        self._ranks.append(_LocalRank(worker, component))
        worker.send(do="trial", **vars(order))

    async def prepared(self) -> int | None:
        """Wait until all have their device. Returns the port of the trial's store, if it is on this host."""
        answers = await all_or_first_error(self._answer(rank) for rank in self._ranks)
        port: int | None = answers[0]["store_port"]
        return port

    async def start(self, address: str, port: int) -> Json:
        """A trial that takes turns only connects. Any other also measures."""
        return await self._order(address=address, port=port)

    async def take_turn(self, turn: Turn) -> Json:
        return await self._order(**vars(turn))

    async def end(self) -> None:
        await self._order(do="end")

    async def _order(self, **order: Any) -> Json:
        """Returns the first rank's result, with the samples of all."""
        for worker in self.workers:
            worker.send(**order)
        results = await all_or_first_error(self._result(rank) for rank in self._ranks)
        samples = []
        for rank, result in zip(self._ranks, results):
            samples += [{**item, "component": rank.component} for item in result.get("samples", ())]
        return {**results[0], "samples": samples}

    async def _result(self, rank: _LocalRank) -> Json:
        while True:
            message = await self._answer(rank)
            if "result" in message:
                return dict(message["result"])
            if message["waits_for"] == "quiet":
                await self._pool.quiet()
                rank.worker.send(go=True)
            else:
                async with self._host:
                    rank.worker.send(go=True)
                    await self._answer(rank)  # that the host is free again

    async def _answer(self, rank: _LocalRank) -> Json:
        try:
            return await rank.worker.answer(self._deadlines_s)
        except WorkerError as error:
            error.component, error.worker = rank.component, rank.worker.number
            raise


async def all_or_first_error(answers: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but the first error also ends the others."""
    tasks = [asyncio.ensure_future(answer) for answer in answers]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
