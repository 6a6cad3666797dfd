"""One runner of each node group leads: it hands out rounds, waits for each to end, and plans the next."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Sequence

from ....module_utils._core.job import Brief
from ....module_utils._core.records import Json, Measurement, Trial, without_nones
from ....module_utils._core.settings import RunSettings
from ..._diagnosis.search.planner import Investigation
from ..._diagnosis.search.rounds import chains
from ..._diagnosis.search.soak_log import new_soak
from ..._diagnosis.search.tuning import Tuning
from ..._diagnosis.search.turns import Turns, takes_turns
from ..._diagnosis.verdict.startup import startup_findings
from .channel import listen
from .reachability import find_unreached, tell_of_nvlink_domains, trace_rails
from .roster import Record, Roster
from .round_progress import RoundProgress
from .route_tracing import trace_routes
from .soaking import Soaking
from .trial_control import TrialControl
from .turn_taking import TurnTaking


class Leader:
    def __init__(self, brief: Brief, settings: RunSettings, *, secret: str, host: str, record: Record) -> None:
        self.all_launched = False  # once it is set, a runner that has not joined is not waited for
        self.may_be_cut_off = True  # unless other groups can show that its own link works
        self._host, self._settings, self._record = host, settings, record
        self._group = brief.group
        self._investigation = Investigation(brief.group, settings)
        self._ranks = {member.name: member.ranks for member in self._group.members}
        self._specs = {spec.name: spec for spec in settings.specs}
        self._measurements = list(brief.measurements)
        self._roster = Roster(brief.expected, secret=secret, timeout_s=settings.host_timeout_s, record=record)
        self._earlier_soak = brief.soak
        self.is_soaking = False
        self._dropped: set[str] = set()
        self._tuning: Tuning | None = None
        self._progress = RoundProgress(brief.group, settings)

    async def listen(self, address: str, ports: Sequence[int]) -> int:
        return (await listen(self._roster.welcome, address, ports))[1]

    async def lead(self) -> None:
        roster = self._roster
        while roster.starting() or not (self.all_launched or roster.joined.keys() == roster.expected):
            await asyncio.sleep(0.05)
        self._leave_out_unfit()
        await find_unreached(roster)
        if not self._measurements:
            await trace_rails(roster, self._group, self._settings.ports)
        self._leave_out_unfit()
        await tell_of_nvlink_domains(roster, self._group)
        self._group = await trace_routes(roster, self._group)
        self._investigation = Investigation(self._group, self._settings)
        number = max((item.round for item in self._measurements), default=0)
        while not self._is_cut_off():
            self._tell_of_lost()
            present = set(roster.ready)
            # In a thread, because planning for thousands of hosts must not hold up the heartbeats.
            trials = await asyncio.to_thread(self._plan, present)
            if trials:
                number += 1
                await self._run_round(number, trials)
            elif present == roster.ready:
                if self._settings.soak and not await self._soak():
                    break
                await self._wrap_up()
                self._tell_of_lost()
                self._record({"event": "done"})
                return
        self._record({"event": "cut_off"})

    def dismiss(self) -> None:
        """Runners end when their connection does."""
        for channel in self._roster.joined.values():
            channel.close()

    def _plan(self, present: set[str]) -> list[Trial]:
        if self._earlier_soak:
            return []
        trials = self._investigation.update(present, self._measurements).next_round()
        if trials or not self._settings.tune:
            return trials
        self._tuning = Tuning(self._group, self._settings, self._measurements, self._investigation.survivors)
        return self._tuning.next_round()

    def _is_cut_off(self) -> bool:
        """Losing everybody else says more about the leader than about them."""
        others = self._roster.joined.keys() - self._dropped - {self._host}
        return self.may_be_cut_off and len(others) > 1 and others <= self._roster.lost.keys()

    def _leave_out_unfit(self) -> None:
        """By the rules from which the judge will give their verdicts."""
        for item in startup_findings(self._roster.startups):
            for host in item.hosts:
                self._roster.ready.discard(host)
                if host not in self._dropped:
                    self._drop("left_out", host, item.check)

    def _tell_of_lost(self) -> None:
        for host in self._roster.lost.keys() - self._dropped:
            self._drop("lost", host, self._roster.lost[host])

    def _drop(self, event: str, host: str, why: str) -> None:
        self._record({"event": event, "host": host, "why": why})
        self._dropped.add(host)

    async def _wrap_up(self) -> None:
        for host, answer in (await self.ask("wrap_up", self._roster.ready)).items():
            if answer.get("after"):
                self._record({"event": "after", "host": host, "after": answer["after"]})

    async def _soak(self) -> bool:
        """Returns whether it came to its end."""
        self.is_soaking = True
        tests = self._investigation
        soak = self._earlier_soak or new_soak(tests.hosts, tests.survivors, self._settings.soak)
        return await Soaking(self, self._group, self._settings, soak, self._record).hold()

    def present(self) -> set[str] | None:
        """None where this leader is the one that is gone."""
        if self._is_cut_off():
            return None
        self._tell_of_lost()
        return self._roster.ready

    def now_s(self) -> float:
        return time.monotonic()

    async def ask(self, kind: str, hosts: Collection[str], **details: float) -> dict[str, Json]:
        return await self._roster.ask(kind, dict.fromkeys(hosts, details))

    async def measure(self, number: int, trials: Sequence[Trial]) -> list[Measurement]:
        by_themselves = [trial for trial in trials if not takes_turns(trial)]
        running = [self._run_chain(number, chain) for chain in chains(by_themselves)]
        if in_turns := [trial for trial in trials if takes_turns(trial)]:
            running.append(self._run_in_turns(number, in_turns))
        return [item for measurements in await asyncio.gather(*running) for item in measurements]

    async def _run_round(self, number: int, trials: Sequence[Trial]) -> None:
        if self._tuning and trials[0].environment:
            self._record(self._progress.of_tuning(self._tuning, trials, self.now_s()))
        else:
            self._record(self._progress.of_a_round(number, trials, self.now_s()))
        new = await self.measure(number, trials)
        self._measurements += new
        self._record({"event": "measured", "measurements": [without_nones(item) for item in new]})

    async def _run_in_turns(self, number: int, trials: Sequence[Trial]) -> list[Measurement]:
        turns = await asyncio.to_thread(Turns, trials, self._specs)
        controls = [self._control(number, trial) for trial in trials]
        return await TurnTaking(self._roster, turns, controls, own_host=self._host).run()

    async def _run_chain(self, number: int, chain: Sequence[Trial]) -> list[Measurement]:
        """A failure ends the chain: what hangs in one test would use up the deadline of each."""
        measured: list[Measurement] = []
        for trial in chain:
            measured += await self._control(number, trial).conduct()
            if any(item.failed for item in measured):
                break
        return measured

    def _control(self, number: int, trial: Trial) -> TrialControl:
        ranks = {host: 1 if trial.rail else self._ranks[host] for host in trial.hosts}
        blank = Measurement(
            trial.test,
            trial.hosts,
            trial.rail,
            ranks=sum(ranks.values()),
            group=self._group.name,
            round=number,
            purpose=trial.purpose,
            environment=trial.environment,
            **(payload.marks if (payload := self._settings.payloads_by_name.get(trial.test)) else {}),
        )
        return TrialControl(self._roster, trial, self._settings.spec(trial.test), ranks, blank)
