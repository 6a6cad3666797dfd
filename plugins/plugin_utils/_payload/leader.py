"""One runner of each node group leads: it hands out rounds, waits for each to end, and plans the next."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ...module_utils._core.records import Group, Json, Measurement, Trial, from_json
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import counted, listing
from .._diagnosis.planner import Investigation
from .logbook import Logbook
from .referee import conduct
from .roster import Roster

LEASE_S = 20.0  # without a sign of the controller for this long, the leader ends the run


class Leader:
    def __init__(self, job: Json) -> None:
        self._host = job["member"]["name"]
        self._group = Group.load(job["lead"]["group"])
        self._settings = Settings(**job["settings"])
        self._measurements = [from_json(Measurement, item) for item in job["lead"]["measurements"]]
        self._logbook = Logbook(Path.cwd())
        self._roster = Roster(
            job["lead"]["expected"],
            secret=job["secret"],
            timeout_s=self._settings.host_timeout_s,
            logbook=self._logbook,
        )
        self._all_launched = False
        self._numbers = itertools.count()
        self._named: set[str] = set()

    async def listen(self, address: str) -> int:
        server = await asyncio.start_server(self._roster.welcome, address, self._settings.port, backlog=1024)
        return int(server.sockets[0].getsockname()[1])

    async def lead(self) -> None:
        """Returns when all is measured, or when the controller says stop or is gone."""
        tasks = [asyncio.create_task(self._measure()), asyncio.create_task(self._heed_controller())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _heed_controller(self) -> None:
        last: Json = {}
        heard_at = time.monotonic()
        while time.monotonic() - heard_at < max(LEASE_S, 2 * self._settings.host_timeout_s):
            orders = self._logbook.orders()
            if orders != last:
                last, heard_at = orders, time.monotonic()
                self._all_launched = orders["all_launched"]
                if orders["stop"]:
                    return
            await asyncio.sleep(0.1)

    async def _measure(self) -> None:
        roster = self._roster
        while roster.starting() or not (self._all_launched or roster.joined.keys() == roster.expected):
            await asyncio.sleep(0.05)
        self._name_unfit()
        number = max((item.round for item in self._measurements), default=0)
        while not self._is_cut_off():
            self._name_lost()
            present = set(roster.ready)
            # In a thread, because planning for thousands of hosts must not hold up the heartbeats.
            trials = await asyncio.to_thread(self._plan, present)
            if trials:
                number += 1
                await self._run_round(number, trials)
            elif present == roster.ready:
                self._logbook.write("done")
                return
        self._logbook.write("cut_off")

    def _plan(self, present: set[str]) -> list[Trial]:
        return Investigation(self._group, self._settings, present, self._measurements).next_round()

    def _is_cut_off(self) -> bool:
        """Losing everybody else says more about the leader than about them."""
        others = self._roster.joined.keys() - self._roster.unfit.keys() - self._named - {self._host}
        return len(others) > 1 and others <= self._roster.lost.keys()

    def _name_unfit(self) -> None:
        unfit = self._roster.unfit
        # GPUs that fail on every host of a group point to the driver or the torch build, not to hardware.
        everywhere = len(unfit) > 1 and not self._roster.ready and not self._measurements
        for host, why in unfit.items():
            check = "setup.python" if everywhere else why["check"]
            self._logbook.write("problem", host=host, check=check, message=why["message"], component=why["component"])

    def _name_lost(self) -> None:
        for host in self._roster.lost.keys() - self._named:
            message = f"Its runner stopped answering: {self._roster.lost[host]}."
            self._logbook.write("problem", host=host, check="host.lost", message=message, component=None)
            self._named.add(host)

    async def _run_round(self, number: int, trials: Sequence[Trial]) -> None:
        self._logbook.write("round", number=number, text=_describe(trials))
        per_host = {member.name: member.ranks for member in self._group.members}
        running = []
        for trial in trials:
            ranks = {host: 1 if trial.rail else per_host[host] for host in trial.hosts}
            blank = Measurement(
                trial.test, trial.hosts, trial.rail,
                ranks=sum(ranks.values()), group=self._group.name, round=number, purpose=trial.purpose,
            )  # fmt: skip
            running.append(conduct(self._roster, next(self._numbers), trial, ranks, blank))
        new = [item for measurements in await asyncio.gather(*running) for item in measurements]
        self._measurements += new
        self._logbook.write("measured", measurements=[asdict(item) for item in new])


def _describe(trials: Sequence[Trial]) -> str:
    purposes = Counter(trial.purpose for trial in trials)
    lanes = listing(trial.rail or trial.test for trial in trials)
    hosts = {host for trial in trials for host in trial.hosts}
    on = listing(hosts) if len(hosts) <= 4 else counted(len(hosts), "host")
    return f"{lanes} on {on} ({', '.join(f'{count} {purpose}' for purpose, count in purposes.items())})"
