"""The coordinator's connections to the hosts' agents."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field

from ...module_utils._core.records import Json
from ...module_utils._node.launch import refusal
from .._payload.channel import Channel, ChannelClosedError


@dataclass
class Guest:
    channel: Channel
    tasks: int
    switch: str | None
    inbox: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    gone: bool = False


class Reception:
    def __init__(self, *, secret: str, timeout_s: float) -> None:
        self.guests: dict[str, Guest] = {}
        self._secret, self._timeout_s = secret, timeout_s
        self._is_open, self._last_arrival = True, time.monotonic()

    @property
    def tasks(self) -> int:
        return sum(guest.tasks for guest in self.guests.values())

    async def welcome(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel, guest = Channel(reader, writer, leader=True, timeout_s=self._timeout_s), None
        try:
            await channel.handshake(self._secret)
            hello = await channel.receive()
            if self._is_open and "tasks" in hello:
                name = hello["host"] if hello["host"] not in self.guests else f"{hello['host']}#{hello['rank']}"
                guest = self.guests[name] = Guest(channel, hello["tasks"], hello["switch"])
                self._last_arrival = time.monotonic()
                channel.send("welcome")
                while True:
                    guest.inbox.put_nowait({**await channel.receive(), "heard_s": time.time()})
        except ChannelClosedError as error:
            if guest:
                guest.gone = True
                guest.inbox.put_nowait(refusal("host.lost", f"Its task stopped answering: {error}"))
        finally:
            channel.close()

    async def wait_for_all(self, tasks: int, *, patience_s: float) -> None:
        while self.tasks < tasks and time.monotonic() - self._last_arrival < patience_s:
            await asyncio.sleep(0.05)
        self._is_open = False

    async def dismiss(self, *, passed: bool) -> None:
        """Each agent hangs up once it has heard. Were we to go first, some might not."""
        for guest in self.guests.values():
            guest.channel.send("verdict", passed=passed)
        deadline = time.monotonic() + self._timeout_s
        while not all(guest.gone for guest in self.guests.values()) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
