"""The leader's side of a round's turns: connect the trials once, and start the transfers of each turn together."""

from __future__ import annotations

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

from ....module_utils._core.records import Json, Measurement
from ..._diagnosis.search.turns import Transfer, Turns
from .roster import Roster
from .trial_control import TrialControl

# A turn starts once its order can have reached every worker. The leader sends to one host after another.
_TO_REACH_A_WORKER_S = 0.01
_TO_TELL_A_HOST_S = 0.0001


class TurnTaking:
    def __init__(self, roster: Roster, turns: Turns, controls: Sequence[TrialControl], *, own_host: str) -> None:
        self._roster, self._turns, self._own_host = roster, turns, own_host
        self._controls = {control.trial: control for control in controls}

    async def run(self) -> list[Measurement]:
        connected = await self._connect()
        # One length for all, so that no pair has the network to itself after the others have stopped.
        turn_s = statistics.median([control.turn_s for control in connected if control.turn_s] or [0])
        # In a thread, because choosing among thousands of trials must not hold up the heartbeats.
        while transfers := await asyncio.to_thread(self._turns.next_turn):
            for transfer, measured in zip(transfers, await self._take_turn(transfers, turn_s)):
                self._turns.take(transfer, measured)
        await self._end([control for control in connected if not control.failure])
        return await asyncio.to_thread(self._turns.measurements)

    async def _connect(self) -> list[TrialControl]:
        controls = [control for control in self._controls.values() if control.stays_connected]
        await asyncio.gather(*(control.connect() for control in controls))
        self._take_failures(controls)
        return [control for control in controls if not control.failure]

    async def _end(self, controls: Sequence[TrialControl]) -> None:
        await asyncio.gather(*(control.end() for control in controls))
        self._take_failures(controls)  # a worker may have died while it waited

    def _take_failures(self, controls: Sequence[TrialControl]) -> None:
        for control in controls:
            if control.failure:
                self._turns.take(Transfer(control.trial), [control.failure])

    async def _take_turn(self, transfers: Sequence[Transfer], turn_s: float) -> list[list[Measurement]]:
        outcomes = []
        by_host: dict[str, list[Json]] = defaultdict(list)
        for trial, senders in transfers:
            control = self._controls[trial]
            if not control.stays_connected:
                outcomes.append(asyncio.create_task(control.conduct()))
                continue
            outcomes.append(asyncio.create_task(control.outcome_of_turn()))
            order = {"number": control.number, "senders": [trial.hosts.index(host) for host in senders]}
            for host in trial.hosts:
                by_host[host].append(order)
        await asyncio.sleep(0)  # those tasks begin now, and not while our own runner has yet to read its order
        self._start_together(by_host, turn_s)
        return await asyncio.gather(*outcomes)

    def _start_together(self, by_host: dict[str, list[Json]], turn_s: float) -> None:
        """Each host is told how long it is until the start, so the hosts' clocks need not agree."""
        start_s = time.monotonic() + _TO_REACH_A_WORKER_S + _TO_TELL_A_HOST_S * len(by_host)
        # Our own runner shares this thread, and reads its order only after all are sent.
        for host in sorted(by_host, key=lambda host: host == self._own_host):
            wait_s = start_s - time.monotonic()
            self._roster.joined[host].send("turn", transfers=by_host[host], wait_s=wait_s, turn_s=turn_s)
