"""The leader's side of a soak: cycles under load, and between them the usual search where something is in doubt."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from typing import Protocol

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.records import Finding, Group, Json, Measurement, Trial, without_nones
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.soak import Episode, Soak
from ....module_utils._core.suite import SPECS
from ....module_utils._core.text import counted, duration, listing
from ..._diagnosis.search.soak_log import SoakLog
from ..._diagnosis.verdict.soak_findings import episode_findings, investigation_of
from ..._diagnosis.verdict.traffic_findings import traffic_findings
from .roster import Record

# Of the time so far, for searches that find nothing, and for payloads. The load is off during both.
_MOST_IDLE_SHARE = 0.04
_LEAST_PARTNERS = 4
_PROGRESS_LINES, _MOST_SILENCE_S = 20, 600


class Crew(Protocol):
    """The hosts, as their leader commands them."""

    def present(self) -> set[str] | None: ...

    def now_s(self) -> float: ...

    async def ask(self, kind: str, hosts: Collection[str], **details: float) -> dict[str, Json]: ...

    async def measure(self, number: int, trials: Sequence[Trial]) -> list[Measurement]: ...


class Soaking:
    def __init__(self, crew: Crew, group: Group, settings: RunSettings, soak: Soak, record: Record) -> None:
        """`soak` is new, or what the leader before has left."""
        self._crew, self._group, self._settings, self._record = crew, group, settings, record
        self._soak, self._log = soak, SoakLog(group, settings, soak)
        self._loaded: set[str] = set()
        self._known: set[tuple[object, ...]] = set()  # what the episodes have found
        self._counted_to_s = self._next_line_s = 0.0

    async def hold(self) -> bool:
        """Returns whether it came to its end."""
        self._soak["leaders"] += 1
        for episode in self._soak["episodes"]:
            self._known.update(map(_identity, episode_findings(self._group, self._settings, episode)))
        await self._load(self._hosts())
        self._counted_to_s = self._crew.now_s()
        while self._log.left_s and self._hosts():
            self._publish()
            await self._cycle()
        await self._load(())
        if self._hosts() and not self._soak["is_done"]:
            await self._last_search()
        if self._crew.present() is None:
            return False
        self._soak["is_done"] = True
        self._publish()
        return True

    def _hosts(self) -> list[str]:
        return self._log.still_in(self._crew.present() or set())

    def _publish(self) -> None:
        soak = self._soak
        self._record({"event": "soaked", "soak": soak})
        if soak["elapsed_s"] >= self._next_line_s and not soak["is_done"]:
            self._next_line_s = soak["elapsed_s"] + min(_MOST_SILENCE_S, soak["planned_s"] / _PROGRESS_LINES)
            under_load = counted(len(self._hosts()), "host")
            done = f"{duration(soak['elapsed_s'])} of {duration(soak['planned_s'])} done"
            text = f"{done}, on {under_load}; {duration(self._log.left_s)} left"
            self._record({"event": "soaking", "text": text, "share": soak["elapsed_s"] / soak["planned_s"]})

    def _say(self, text: str) -> None:
        self._record({"event": "soaking", "text": text})

    async def _load(self, hosts: Collection[str]) -> None:
        """These, and no others."""
        stopping, starting = self._loaded - set(hosts), set(hosts) - self._loaded
        self._loaded = set(hosts)
        await asyncio.gather(self._crew.ask("unload", stopping), self._crew.ask("load", starting))

    def _count_time(self, hosts: Collection[str]) -> float:
        before_s, self._counted_to_s = self._counted_to_s, self._crew.now_s()
        self._log.pass_time(hosts, self._counted_to_s - before_s)
        return self._counted_to_s - before_s

    async def _cycle(self) -> None:
        hosts = self._hosts()
        await self._load(hosts)
        trials = self._log.next_trials(hosts)
        measured = await self._crew.measure(0, trials)
        # Each host answers once the cycle has had its time, which trials that fail at once do not give it.
        wait_s = max(0, self._counted_to_s + self._log.cycle_s - self._crew.now_s())
        readings = await self._crew.ask("read", hosts, wait_s=wait_s)
        self._count_time(hosts)
        self._log.take_readings(readings)
        doubted = self._log.take_traffic(measured)
        for host, reading in readings.items():
            if reading.get("after"):
                self._record({"event": "after", "host": host, "after": reading["after"]})
        await self._follow_up(doubted, [item for item in measured if item.failed and item.ran])
        if self._log.left_s and self._can_afford(self._soak["payload_s"]):
            await self._run_payloads()
        if aside := [host for host in hosts if self._soak["hosts"][host]["is_set_aside"]]:
            self._say(f"{listing(aside)} set aside after {duration(self._soak['elapsed_s'])}")

    def _can_afford(self, spent_s: float) -> bool:
        return spent_s <= _MOST_IDLE_SHARE * self._soak["elapsed_s"]

    async def _follow_up(self, doubted: set[str], failures: Sequence[Measurement]) -> None:
        """With a few hosts that are in no doubt as partners. The others keep their GPUs' load."""
        hosts, spec = self._hosts(), self._settings.rail_test
        doubted = (doubted | {host for item in failures for host in item.hosts}) & set(hosts)
        is_due = self._can_afford(self._soak["idle_search_s"]) or any(item.status == "wrong" for item in failures)
        if not doubted or not spec or not is_due:
            return
        chosen = doubted | self._partners_for(doubted, hosts)
        await self._load(set(hosts) - chosen)
        found = await self._search([host for host in hosts if host in chosen], [spec.name], failures)
        took_s = self._count_time(hosts)
        self._soak["idle_search_s"] += 0 if found else took_s

    def _partners_for(self, doubted: set[str], hosts: Sequence[str]) -> set[str]:
        """The nearest in the fabric, or else in the inventory, which are the likeliest to share a leaf."""
        hosts = self._group.topology.in_order(hosts)
        places = [at for at, host in enumerate(hosts) if host in doubted]
        partners: set[str] = set()
        for step in range(1, _LEAST_PARTNERS + 1):
            partners.update(hosts[(at + way * step) % len(hosts)] for at in places for way in (1, -1))
            if len(partners - doubted) >= max(_LEAST_PARTNERS, len(doubted)):
                break
        return partners

    async def _run_payloads(self) -> None:
        """They get the GPUs to themselves, or their figures could not be judged."""
        chosen = self._settings.chosen_tests
        names = [name for name, payload in self._settings.payloads_by_name.items() if payload.soak and name in chosen]
        if names and (hosts := self._hosts()):
            await self._load(())
            await self._search(hosts, names)
            await self._load(self._hosts())
            self._soak["payload_s"] += self._count_time(hosts)

    async def _last_search(self) -> None:
        """While all is still hot. It confirms what began too late for two cycles to show it."""
        self._say("the time is up; testing once more")
        await self._search(self._hosts(), [spec.name for spec in SPECS.values() if spec.in_soak], is_last=True)

    async def _search(
        self, hosts: list[str], tests: list[str], failures: Sequence[Measurement] = (), *, is_last: bool = False
    ) -> bool:
        """Returns whether it found a fault that was not known."""
        episode = Episode(at_s=round(self._soak["elapsed_s"], 1), hosts=hosts, tests=tests, measurements=[])
        investigation = investigation_of(self._group, self._settings, episode)
        measured, number = [item for item in failures if set(item.hosts) <= set(hosts)], 0
        while True:
            present = set(hosts) & (self._crew.present() or set())
            trials = await asyncio.to_thread(investigation.update(present, measured).next_round)
            if not trials:
                break
            number += 1
            measured += await self._crew.measure(number, trials)
        if is_last and investigation.job_rails:
            rails = investigation.job_rails.rails
            self._soak["last_speeds"] = {label: rail.speed for label, rail in rails.items()}
        faults = [item for item in traffic_findings(investigation, measured) if item.severity == "fail"]
        if not self._take_faults(faults):
            return False
        episode["hosts"], episode["measurements"] = investigation.hosts, list(map(without_nones, measured))
        self._soak["episodes"].append(episode)
        return True

    def _take_faults(self, faults: Sequence[Finding]) -> bool:
        """Returns whether any is new."""
        new = [item for item in faults if _identity(item) not in self._known]
        self._known.update(map(_identity, new))
        for item in new:
            if item.check == "rail.failed" and item.component:
                self._soak["rails_out"].append(item.component)
            for host in item.hosts if CHECKS[item.check].verdict == "bad" else ():
                self._soak["hosts"][host]["is_set_aside"] = True
        return bool(new)


def _identity(item: Finding) -> tuple[object, ...]:
    return item.check, item.component, item.hosts
