"""The coordinator's connections to the hosts' agents."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field

from ...module_utils._core.records import Json
from ...module_utils._node.runner_answer import failed_step
from .._payload.coordination.channel import Channel, ChannelClosedError
from .succession import Seat, successors_among


@dataclass
class Connection:
    channel: Channel
    rank: int
    tasks: int
    topology: Json  # the settings that its scheduler has told it
    address: str
    inbox: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    gone: bool = False


class AgentConnections:
    def __init__(self, *, secret: str, timeout_s: float) -> None:
        self.by_host: dict[str, Connection] = {}
        self._secret, self._timeout_s = secret, timeout_s
        self._is_open, self._last_arrival = True, time.monotonic()

    @property
    def tasks(self) -> int:
        return sum(agent.tasks for agent in self.by_host.values())

    async def welcome(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel, agent = Channel(reader, writer, leader=True, timeout_s=self._timeout_s), None
        try:
            await channel.handshake(self._secret)
            hello = await channel.receive()
            if self._is_open and "tasks" in hello:
                name = hello["host"] if hello["host"] not in self.by_host else f"{hello['host']}#{hello['rank']}"
                topology = {level: hello[level] for level in ("switch", "block") if hello[level]}
                agent = Connection(channel, hello["rank"], hello["tasks"], topology, channel.peer)
                self.by_host[name] = agent
                self._last_arrival = time.monotonic()
                channel.send("welcome")
                while True:
                    agent.inbox.put_nowait({**await channel.receive(), "heard_s": time.time()})
        except ChannelClosedError as error:
            if agent:
                agent.gone = True
                agent.inbox.put_nowait(failed_step("host.lost", f"Its task stopped answering: {error}"))
        finally:
            channel.close()

    async def wait_for_all(self, tasks: int, *, patience_s: float) -> None:
        while self.tasks < tasks and time.monotonic() - self._last_arrival < patience_s:
            await asyncio.sleep(0.05)
        self._is_open = False

    def name_successors(self, coordinator: Seat) -> None:
        others = []
        for name, agent in sorted(self.by_host.items(), key=lambda item: item[1].rank):
            if name != coordinator.host:
                others.append(Seat(name, agent.address, agent.tasks))
        successors = [vars(seat) for seat in successors_among(others)]
        for agent in self.by_host.values():
            agent.channel.send("successors", coordinator=vars(coordinator), successors=successors)

    async def dismiss(self, *, code: int, lines: list[str], last_words: str) -> None:
        """Each agent hangs up once it has heard. Were we to go first, some might not."""
        for agent in self.by_host.values():
            agent.channel.send("verdict", code=code, lines=lines, last_words=last_words)
        deadline = time.monotonic() + self._timeout_s
        while not all(agent.gone for agent in self.by_host.values()) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
