"""One host's side of an attempt. It runs the command, and reports to whichever loop calls it.

Nothing here needs srun or the loop's host, so the command goes on when that host is lost.
"""

from __future__ import annotations

import asyncio
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.records import Json, Rail, from_json
from ....module_utils._core.secrecy import without_secrets
from ....module_utils._node.files import make_work_dir, write_atomically
from ....module_utils._node.ports import listening_socket
from ..._payload.coordination.channel import Channel, ChannelClosedError, listen
from ..._profiles.render import render
from .. import signals
from ..attempt_files import AttemptFiles
from ..notes import read_note, write_note
from ..orders import Orders
from .command import Command
from .environment import Rank, command_environment
from .output import Backlog, Log
from .recorder import FlightRecorder, ras_report
from .traffic import TrafficMeter

_MASTER_PORTS = (20000, 28999)  # below the ephemeral ports, so that no connection takes it before the job does
_BACKLOG_BYTES = 8 * 1024 * 1024
_MOST_BETWEEN_SAMPLES_S = 2.0
_SIGNAL_SPREAD_S = 0.3  # within which Slurm has signalled all processes of a step


class Task:
    def __init__(self, orders: Orders, number: int, host: str) -> None:
        self._orders, self._settings, self._host = orders, orders.settings, host
        self._files = AttemptFiles(orders, number)
        self._seat = read_note(self._files.seat(host)) or {}
        self._rails = [from_json(Rail, rail) for rail in self._seat["rails"]]
        self._command = Command(self._take_output)
        self._log, self._unsent = Log(), Backlog(_BACKLOG_BYTES)
        self._channel: Channel | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._term = orders.term
        self._code: int | None = None
        self._signal: int | None = None
        self._signal_s = 0.0
        self._running: asyncio.Task[None] | None = None
        self._recorder: FlightRecorder | None = None

    async def run(self, relayed_signals: int) -> None:
        self._is_over = asyncio.Event()
        self._listen_for_signals(relayed_signals)
        asyncio.get_running_loop().add_reader(sys.stdin, self._lose_the_loop)
        with tempfile.TemporaryDirectory(prefix="attempt-", dir=make_work_dir(self._settings.work_dir)) as scratch:
            self._scratch = Path(scratch)
            __, port = await listen(self._serve, "", self._settings.ports)
            with listening_socket("", self._settings.ports or _MASTER_PORTS) as free:
                write_note(self._files.door(self._host), {"port": port, "master_port": free.getsockname()[1]})
            watching = asyncio.create_task(self._watch_while_alone())
            await self._is_over.wait()
            watching.cancel()
            await self._command.end()
            if self._recorder:
                self._recorder.remove_pipes()
            self._send("ended")
            self._leave_unsent_output()

    # The loop's orders

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = Channel(reader, writer, leader=True, timeout_s=self._settings.host_timeout_s / 2)
        try:
            await channel.handshake(self._orders.secret)
            term = (await channel.receive())["term"]
            if term < self._term:  # a standby has taken over from the caller
                return
            self._term, self._channel, self._writer = term, channel, writer
            channel.send("welcome")
            self._send_backlog()
            self._send_state()
            while self._channel is channel:
                await self._obey(await channel.receive())
        except ChannelClosedError:
            pass
        finally:
            if self._channel is channel:
                self._channel = self._writer = None
            channel.close()
            writer.transport.abort()

    async def _obey(self, order: Json) -> None:
        if order["kind"] == "start" and not self._running:
            self._running = asyncio.create_task(self._run_command(int(order["master_port"])))
            self._running.add_done_callback(self._end_if_failed)
        elif order["kind"] == "signal" and order["number"] in signals.PASSED_ON:
            self._take_signal(order["number"])
        elif order["kind"] == "collect":
            await self._collect(self._log.text(), asks_ras=order["asks_ras"])
        elif order["kind"] == "end":
            self._is_over.set()

    async def _run_command(self, master_port: int) -> None:
        if self._signal and self._signal in signals.ENDING:
            self._code = -self._signal
            self._send_state()
            return
        seat, settings = self._seat, self._settings
        rank = Rank(seat["node_rank"], seat["nodes"], seat["ranks_per_host"], seat["master_address"], master_port)
        env = command_environment(os.environ, render(settings.profile, seat["facts"], self._rails, settings.env), rank)
        self._recorder = FlightRecorder(env, self._scratch, seat["torch_version"])
        metering = asyncio.create_task(self._meter(TrafficMeter(seat["facts"], self._rails, master_port=master_port)))
        self._code = await self._command.run(self._orders.command, env)
        metering.cancel()
        self._send_state()

    def _end_if_failed(self, running: asyncio.Task[None]) -> None:
        if error := running.exception():
            print(f"{self._host}: the guard cannot run the command: {error}", file=sys.stderr, flush=True)
            self._is_over.set()

    async def _meter(self, meter: TrafficMeter) -> None:
        while True:
            await asyncio.sleep(min(_MOST_BETWEEN_SAMPLES_S, self._orders.stall_s / 5))
            if meter.has_moved():
                self._send("traffic")

    async def _collect(self, log: str, *, asks_ras: bool) -> None:
        def write() -> None:
            self._write_evidence(self._files.log(self._host), log)
            if self._recorder:
                self._recorder.collect(self._files.dumps)
            if asks_ras and (report := ras_report()):
                self._write_evidence(self._files.ras_report, report)

        try:
            await asyncio.to_thread(write)
        except OSError as error:
            print(f"{self._host}: the guard cannot keep the evidence: {error}", file=sys.stderr, flush=True)
        self._send("collected")

    def _write_evidence(self, path: Path, text: str) -> None:
        write_atomically(path, without_secrets(text, self._orders.secrets).encode(errors="replace"))

    # What the loop is told

    def _send(self, kind: str, **details: object) -> None:
        if self._channel:
            self._channel.send(kind, **details)

    def _send_state(self) -> None:
        if self._signal:
            self._send("signalled", number=self._signal, ago_s=time.monotonic() - self._signal_s)
        if self._code is not None:
            self._send("exited", code=self._code)

    def _send_backlog(self) -> None:
        while self._channel and self._unsent.chunks:
            descriptor, chunk = self._unsent.take()
            self._send("output", descriptor=descriptor, bytes=chunk.decode("latin-1"))

    async def _take_output(self, descriptor: int, chunk: bytes) -> None:
        self._log.add(descriptor, chunk)
        self._unsent.add(descriptor, chunk)
        self._send_backlog()
        if self._writer:
            with suppress(OSError):
                await self._writer.drain()

    def _leave_unsent_output(self) -> None:
        """The loop may be gone before the job has said that it saved."""
        if self._unsent.chunks:
            with suppress(OSError), open(self._orders.open_output(), "ab") as stream:
                stream.writelines(chunk for __, chunk in self._unsent.chunks)

    # Signals, and the end of a task that no loop calls

    def _listen_for_signals(self, relayed: int) -> None:
        loop = asyncio.get_running_loop()

        def read_relayed() -> None:
            numbers = os.read(relayed, 64)
            if not numbers:  # the outer process was killed
                loop.remove_reader(relayed)
                self._is_over.set()
            for number in numbers:
                loop.call_later(_SIGNAL_SPREAD_S, self._take_signal, number)

        loop.add_reader(relayed, read_relayed)
        for number in signals.PASSED_ON:
            loop.add_signal_handler(number, self._note_signal, number)

    def _note_signal(self, number: int) -> None:
        self._command.note_signal(number)
        self._take_signal(number)

    def _take_signal(self, number: int) -> None:
        if self._signal not in signals.ENDING:
            self._signal, self._signal_s = int(number), time.monotonic()
        self._send_state()
        self._command.pass_on(number)

    def _lose_the_loop(self) -> None:
        """Standard input ends when the loop's process does, but not when its host is lost."""
        loop = asyncio.get_running_loop()
        loop.remove_reader(sys.stdin)
        loop.call_later(self._settings.host_timeout_s / 5, self._end_unless_saving)

    def _end_unless_saving(self) -> None:
        if self._signal not in signals.ENDING:
            self._is_over.set()

    async def _watch_while_alone(self) -> None:
        """A host that was frozen or cut off must not go on beside the next attempt."""
        while True:
            await asyncio.sleep(1)
            if self._channel:
                continue
            has_saved = self._signal in signals.ENDING and self._code is not None
            if has_saved or not await asyncio.to_thread(read_note, self._files.door(self._host)):
                self._is_over.set()
