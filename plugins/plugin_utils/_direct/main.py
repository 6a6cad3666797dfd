"""The payload's entry under a launcher or in a pod. Each host has an agent, and one also the coordinator."""

from __future__ import annotations

import asyncio
import errno
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.settings import run_settings, split_settings, whole_settings
from ...module_utils._core.text import printable
from ...module_utils._node import host_lock
from ...module_utils._node.interfaces import find_management, read_interfaces
from ...module_utils._node.process import need_files
from .._payload.coordination.channel import Channel, ChannelClosedError, listen
from .agent import Agent
from .caller import Caller
from .exit_codes import PASSED, REFUSED
from .options import asks_to_drain, read_options
from .placement import Placement, find_placement
from .pod_gate import check_gate
from .rendezvous import Note, Rendezvous
from .siblings import hold_siblings, wait_for_first
from .succession import Seat
from .termination import leave_last_words

if TYPE_CHECKING:
    from .coordinator import Coordinator


def launch(arguments: Sequence[str]) -> NoReturn:
    try:
        values = read_options(arguments)
    except PreflightError as error:
        _refuse(str(error))
    drains = asks_to_drain(arguments)
    launch_with(values, Caller(on_refusal=_complain, drains=drains, is_an_operator=not drains))


def launch_with(values: Json, caller: Caller) -> NoReturn:
    """`values` are checked settings."""
    secret = os.environ.pop("PREFLIGHT_SECRET", None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.getpid() == 1:  # a container's first process has no default for it
        signal.signal(signal.SIGTERM, lambda *__: _refuse("it was told to end."))
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = _take_part(find_placement(os.environ), values, secret, caller)
    except PreflightError as error:
        caller.on_refusal(str(error))
        code = REFUSED
    os._exit(code)


def _take_part(place: Placement, values: Json, secret: str | None, caller: Caller) -> int:
    settings = run_settings(split_settings(values)[0])
    check_gate(place, settings, drains=caller.drains)
    if place.local_rank:
        wait_for_first(place, timeout_s=settings.join_timeout_s)
        return PASSED
    try:
        with hold_siblings(place):
            # Not asyncio.run, which would wait for a probe that hangs.
            return asyncio.new_event_loop().run_until_complete(_Launch(place, values, secret, caller).run())
    except (PreflightError, OSError) as error:
        raise PreflightError(f"{place.host}: {error}") from None


def _complain(complaint: str) -> None:
    print(f"Preflight FAILED: {printable(complaint)}", file=sys.stderr, flush=True)
    leave_last_words(f"Preflight FAILED: {printable(complaint)}")


def _refuse(complaint: str) -> NoReturn:
    _complain(complaint)
    os._exit(REFUSED)


class _Launch:
    def __init__(self, place: Placement, values: Json, secret: str | None, caller: Caller) -> None:
        self._caller = caller
        self._place, self._values, self._settings = place, values, whole_settings(*split_settings(values))
        self._rendezvous = Rendezvous(place, self._settings, secret)
        self._agent = Agent(place, values)
        self._coordinating: asyncio.Task[int] | None = None

    async def run(self) -> int:
        channel, note = await self._join()
        while True:
            address = channel.address
            try:
                return await self._see_through(channel, note)
            except ChannelClosedError as error:
                found = await self._find_successor(note, address)
                if not found:
                    raise PreflightError(f"{note.host}, which led the run, is lost: {error}.") from None
                channel, note = found

    async def _see_through(self, channel: Channel, note: Note) -> int:
        serving = asyncio.create_task(self._serve(channel, note))
        try:
            return await (self._coordinating or serving)
        finally:
            serving.add_done_callback(lambda task: task.exception())
            if self._coordinating:
                self._rendezvous.close()

    async def _serve(self, channel: Channel, note: Note) -> int:
        try:
            return await self._agent.serve(channel, note)
        finally:
            channel.close()

    async def _find_successor(self, old: Note, own_address: str) -> tuple[Channel, Note] | None:
        succession, patience_s = self._agent.succession, 2 * self._settings.host_timeout_s
        if succession.successors:
            await _wait_for_the_old_runner(patience_s)
        while seat := succession.advance():
            note = Note(seat.host, seat.address, old.port, old.secret)
            if seat.host == self._place.host:
                coordinator = self._new_coordinator(old.secret, own_address, lost=list(succession.lost))
                await listen(coordinator.agents.welcome, own_address, (old.port,))
                self._coordinating = asyncio.create_task(coordinator.run())
            deadline = time.monotonic() + patience_s
            while time.monotonic() < deadline:
                with suppress(OSError, ChannelClosedError, asyncio.TimeoutError):
                    return await self._agent.call(note), note
                await asyncio.sleep(0.1)
        return None

    async def _join(self) -> tuple[Channel, Note]:
        started, settings = time.monotonic(), self._settings
        trouble = f"the first host left no note in {self._rendezvous.folder}, which all hosts must share"
        own = await self._coordinate() if self._place.rank == 0 else None
        while (waited_s := time.monotonic() - started) < settings.join_timeout_s:
            note = own or self._rendezvous.find()
            if not note and self._rendezvous.has_deputies and waited_s > min(10, settings.join_timeout_s / 2):
                note = own = await self._coordinate()
            if not note:
                await asyncio.sleep(0.1)
                continue
            try:
                return await self._agent.call(note), note
            except (OSError, ChannelClosedError, asyncio.TimeoutError) as error:
                trouble = f"{note.host}, which leads the run, does not answer on port {note.port}"
                trouble += f" ({str(error) or 'timed out'}), or has another PREFLIGHT_SECRET"
                if isinstance(error, ConnectionRefusedError) or getattr(error, "errno", None) == errno.EHOSTUNREACH:
                    self._rendezvous.forget()
            await asyncio.sleep(0.1)
        raise PreflightError(f"after {settings.join_timeout_s:g} s, {trouble}.")

    async def _coordinate(self) -> Note | None:
        """Become the coordinator, unless another host has."""
        root, rendezvous = Path("/"), self._rendezvous
        found = find_management(root, read_interfaces(root), self._settings.management_interface, None)
        address = found["address"] if found else "127.0.0.1"
        # The job's name for this host may stand for any of its addresses.
        listen_on = "" if rendezvous.known else address
        coordinator = self._new_coordinator(rendezvous.secret, listen_on)
        server, port = await listen(coordinator.agents.welcome, listen_on, rendezvous.ports)
        if not rendezvous.announce(address, port):
            server.close()
            return None
        self._coordinating = asyncio.create_task(coordinator.run())
        return Note(self._place.host, address, port, rendezvous.secret)

    def _new_coordinator(self, secret: str, address: str, *, lost: Sequence[Seat] = ()) -> Coordinator:
        from .coordinator import Coordinator  # with all of the diagnosis, which the other hosts can spare

        need_files(2 * self._place.tasks // self._place.local_tasks)
        return Coordinator(self._place, self._values, secret=secret, address=address, caller=self._caller, lost=lost)


async def _wait_for_the_old_runner(patience_s: float) -> None:
    """It ends when it notices the loss too. Until then, an inspection would find this host busy."""
    deadline = time.monotonic() + patience_s
    while host_lock.is_held(Path("/")) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
