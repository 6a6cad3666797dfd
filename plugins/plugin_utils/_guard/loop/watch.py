"""The loop's side of an attempt: start it, watch it, collect its evidence, and end it."""

from __future__ import annotations

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.secrecy import without_secrets
from ....module_utils._node import sysfs
from ....module_utils._node.files import write_atomically
from ..._payload.coordination.channel import Channel, ChannelClosedError, connect
from ..attempt_files import AttemptFiles
from ..clock import TICK_S, Clock
from ..notes import read_note, write_note
from ..orders import ATTEMPT
from ..record import HOST_LOST, SIGNALLED, SUCCEEDED, Attempt, as_time
from ..rules.ending import Ending, HostState, Limits, ending_of, last_activity_s, last_traffic_s
from .allocation import Allocation, JobIsEndingError, Step
from .console import Console

_WHILE_ALL_RUN_S = 0.5  # between two looks, each of which takes a little from the job
_COLLECTING_S = 45
_ENDING_S = 20


class Watch:
    def __init__(self, allocation: Allocation, console: Console, attempt: Attempt) -> None:
        self._allocation, self._console, self._attempt = allocation, console, attempt
        self._orders, self._settings = allocation.orders, allocation.orders.settings
        self._files = AttemptFiles(self._orders, attempt.number)
        self._step: Step | None = None  # an attempt that is taken over has none: its srun was on the lost host
        self._clock = Clock()
        self.states = {host: HostState() for host in attempt.hosts}
        self._channels: dict[str, Channel] = {}
        self._missed_signals: dict[str, int] = {}  # by host that was not connected then
        self._writing: set[str] = set()
        self._doors: dict[str, Json] = {}
        self._answered: dict[str, set[str]] = {"collected": set(), "ended": set()}

    async def launch(self, report: Report) -> None:
        await asyncio.to_thread(self._write_seats, report)
        command = self._allocation.own_command(ATTEMPT, str(self._attempt.number))
        self._step = await self._allocation.start(self._files.name, self._attempt.hosts, command, uses_gpus=True)
        self._step.on_error = partial(self._console.write, 2)

    def _write_seats(self, report: Report) -> None:
        hosts = self._attempt.hosts
        self._files.notes.mkdir()
        job = {"nodes": len(hosts), "ranks_per_host": self._attempt.ranks_per_host}
        job_address = {"master_address": self._allocation.addresses[hosts[0]]}
        for rank, name in enumerate(hosts):
            host = report.hosts[name]
            torch_version = (host.record.torch or {}).get("version")
            tested = {"facts": host.record.facts, "rails": host.rails, "torch_version": torch_version}
            write_note(self._files.seat(name), {**job, **job_address, **tested, "node_rank": rank})

    def pass_on(self, number: int) -> None:
        self.tell_all("signal", number=number)
        self._missed_signals = dict.fromkeys(self.states.keys() - self._channels.keys(), number)

    def tell_all(self, kind: str, **details: object) -> None:
        for channel in self._channels.values():
            channel.send(kind, **details)

    async def run(self, on_ending: Callable[[Ending], None] = lambda ending: None) -> Ending:
        """Returns once nothing of the attempt runs any more. If this is cancelled, the attempt goes on."""
        await self._wait_for_all_tasks()
        following = [asyncio.create_task(self._follow(host)) for host in self._doors]
        try:
            ending = await self._wait_for_the_ending()
            self._note_when_the_work_stopped()
            on_ending(ending)  # before the errors that the other hosts print when they are ended
            if ending.how not in (SUCCEEDED, SIGNALLED):
                await self._collect()
            await self._end()
        finally:
            for task in following:
                task.cancel()
        return ending

    async def _wait_for_all_tasks(self) -> None:
        """One that never comes counts as killed. The next roll call finds out whether its host is lost."""
        while self._clock.now_s() < self._settings.join_timeout_s:
            await asyncio.to_thread(self._read_new_doors)
            if self._doors.keys() == self.states.keys() or (self._step and self._step.has_ended):
                break
            await asyncio.sleep(TICK_S)
        for host, state in self.states.items():
            state.is_gone = host not in self._doors
            state.output_s = self._clock.now_s()  # a stall counts from the command's start

    def _read_new_doors(self) -> None:
        present = set(sysfs.children(self._files.notes))
        for host in self.states.keys() - self._doors.keys():
            if self._files.door(host) in present and (door := read_note(self._files.door(host))):
                self._doors[host] = door

    async def _wait_for_the_ending(self) -> Ending:
        timeout_s = self._settings.host_timeout_s
        # A connection breaks after half of the timeout, and calling again gets the other half.
        limits = Limits(
            self._orders.stall_s,
            unreachable_s=timeout_s / 2,
            start_skew_s=timeout_s,
            sees_traffic=self._attempt.sees_traffic,
        )
        has_asked_slurm = False
        while True:
            for host in self._writing:  # while our own output is held up, its later messages wait unread
                self.states[host].output_s = self._clock.now_s()
            ending = ending_of(self.states, self._clock.now_s(), limits)
            if ending and ending.how == HOST_LOST and self._may_be_cut_off(ending.hosts) and not has_asked_slurm:
                with suppress(JobIsEndingError):
                    await self._allocation.hosts()
                await asyncio.sleep(limits.unreachable_s)
                has_asked_slurm = True
            elif ending:
                return ending
            else:
                has_asked_slurm = False
                all_run = all(state.code is None and state.unreachable_s is None for state in self.states.values())
                await asyncio.sleep(_WHILE_ALL_RUN_S if all_run else TICK_S)

    def _may_be_cut_off(self, lost: Collection[str]) -> bool:
        """Losing all other hosts at once says more about this one, unless Slurm's controller still answers it."""
        return self.states.keys() - {os.environ.get("SLURMD_NODENAME")} <= set(lost)

    def _note_when_the_work_stopped(self) -> None:
        """A job that waits for a dead peer may still print, so its traffic counts where it had any."""
        ago_s = self._clock.now_s() - (last_traffic_s(self.states) or last_activity_s(self.states))
        self._attempt.worked_until = as_time(time.time() - ago_s)

    async def _collect(self) -> None:
        """Before anything is ended, so that the logs hold nothing that the guard has caused."""
        with suppress(OSError):  # each host says so, if it cannot write there
            self._files.evidence.mkdir(mode=0o700, exist_ok=True)
            if self._step and self._step.errors:
                write_atomically(
                    self._files.srun_log, without_secrets(self._step.errors, self._orders.secrets).encode()
                )
        running = [host for host in self._channels if self.states[host].code is None]
        for host, channel in self._channels.items():
            channel.send("collect", asks_ras=host in running[:1])
        await self._wait_for("collected", _COLLECTING_S)

    async def _end(self) -> None:
        self.tell_all("end")
        await self._wait_for("ended", _ENDING_S)
        await asyncio.to_thread(shutil.rmtree, self._files.notes, ignore_errors=True)
        if self._step and self._answered["ended"] == self.states.keys():
            await self._step.end()
        elif self._step:
            await self._step.end(patience_s=0)

    async def _wait_for(self, answer: str, timeout_s: float) -> None:
        deadline_s = self._clock.now_s() + timeout_s
        while self._channels.keys() - self._answered[answer] and self._clock.now_s() < deadline_s:
            await asyncio.sleep(TICK_S / 4)

    # One host's connection

    async def _follow(self, host: str) -> None:
        state, address = self.states[host], self._allocation.addresses[host]
        port = int(self._doors[host]["port"])
        hello, timeout_s = {"term": self._orders.term}, self._settings.host_timeout_s / 2
        while True:
            try:
                channel = await connect(address, port, self._orders.secret, hello, timeout_s=timeout_s)
                state.unreachable_s = None
                await self._listen(host, channel)
            except ConnectionRefusedError:
                state.unreachable_s = None
                if state.code is None:
                    state.is_gone, state.exited_s = True, self._clock.now_s()
                return
            except (OSError, ChannelClosedError, asyncio.TimeoutError):
                if state.unreachable_s is None:
                    state.unreachable_s = self._clock.now_s()
            await asyncio.sleep(TICK_S)

    async def _listen(self, host: str, channel: Channel) -> None:
        self._channels[host] = channel
        try:
            if host in self._missed_signals:
                channel.send("signal", number=self._missed_signals.pop(host))
            if self._doors.keys() == self.states.keys():  # a task that runs its command already ignores this
                channel.send("start", master_port=self._doors[self._attempt.hosts[0]]["master_port"])
            while True:
                await self._hear(host, await channel.receive())
        finally:
            del self._channels[host]
            channel.close()

    async def _hear(self, host: str, message: Json) -> None:
        state, now_s = self.states[host], self._clock.now_s()
        if message["kind"] == "output":
            state.output_s = now_s
            descriptor = 2 if message["descriptor"] == 2 else 1
            self._writing.add(host)
            await asyncio.wrap_future(self._console.write(descriptor, message["bytes"].encode("latin-1")))
            self._writing.discard(host)
        elif message["kind"] == "traffic":
            state.traffic_s = now_s
        elif message["kind"] == "exited" and state.code is None:
            state.code, state.exited_s = message["code"], now_s
        elif message["kind"] == "signalled":
            state.signal, state.signal_s = message["number"], now_s - message["ago_s"]
        elif message["kind"] in self._answered:
            self._answered[message["kind"]].add(host)
