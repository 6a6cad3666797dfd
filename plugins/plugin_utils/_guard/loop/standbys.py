"""The loop's standbys: idle steps on other hosts, one of which goes on with the loop when its host is lost."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..clock import Clock
from ..host.standby import BEAT_S, is_taken_over, ticket_of
from ..notes import write_note
from ..orders import STANDBY
from .allocation import Allocation, Step

_COUNT = 2  # one may be lost together with the loop


@dataclass
class _Standby:
    step: Step
    heard_s: float


class Standbys:
    def __init__(self, allocation: Allocation) -> None:
        self._allocation, self._orders = allocation, allocation.orders
        self._candidates: list[str] = []
        self._by_host: dict[str, _Standby] = {}
        self._clock = Clock()

    def choose_among(self, hosts: Sequence[str]) -> None:
        """The last and the middle host come first, since they are least likely to share a rack with the first."""
        others = [host for host in hosts if host != os.environ.get("SLURMD_NODENAME")]
        self._candidates = list(dict.fromkeys([*others[-1:], *others[len(others) // 2 :], *others]))

    async def keep(self) -> None:
        """Returns when one of them has taken over, because this host seemed to be lost."""
        beating = asyncio.create_task(self._beat())
        try:
            while not await asyncio.to_thread(is_taken_over, self._orders):
                for host, standby in list(self._by_host.items()):
                    is_silent = self._clock.now_s() - standby.heard_s > self._orders.settings.join_timeout_s
                    if standby.step.has_ended or is_silent or host not in self._candidates:
                        await self._drop(host)
                for host in self._candidates:
                    if len(self._by_host) < _COUNT and host not in self._by_host:
                        with suppress(OSError):  # a full disk must not end the job
                            await self._start(host)
                await asyncio.sleep(BEAT_S)
        finally:
            beating.cancel()

    async def dismiss(self) -> None:
        await asyncio.gather(*map(self._drop, list(self._by_host)))

    async def _beat(self) -> None:
        while True:
            self._clock.now_s()
            for standby in self._by_host.values():
                standby.step.send_line()
            await asyncio.sleep(BEAT_S)

    async def _start(self, host: str) -> None:
        await asyncio.to_thread(write_note, ticket_of(self._orders, host), {})
        label = f"{STANDBY}-{self._orders.term}-{host}"
        step = await self._allocation.start(label, [host], self._allocation.own_command(STANDBY), uses_gpus=False)
        standby = self._by_host[host] = _Standby(step, self._clock.now_s())

        def hear(__: bytes) -> None:
            standby.heard_s = self._clock.now_s()

        step.on_output = hear

    async def _drop(self, host: str) -> None:
        """Without its ticket it cannot take over, should it only be slow."""
        with suppress(OSError):
            await asyncio.to_thread(ticket_of(self._orders, host).unlink)
        if host in self._candidates:
            self._candidates.remove(host)
        step = self._by_host.pop(host).step
        step.close_input()
        await step.end()
