"""The leader's connections to its group's runners."""

from __future__ import annotations

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Callable

from ....module_utils._core.records import Json, Startup, from_json
from .channel import Channel, ChannelClosedError

Record = Callable[[Json], None]  # takes an event to the run's journal


class Roster:
    def __init__(self, expected: Collection[str], *, secret: str, timeout_s: float, record: Record) -> None:
        self.expected = set(expected)
        self.joined: dict[str, Channel] = {}
        self.startups: dict[str, Startup] = {}
        self.listening: dict[str, tuple[str, int]] = {}  # where each takes calls, if any test crosses hosts
        self.ready: set[str] = set()  # started, and since then neither lost nor left out
        self.lost: dict[str, str] = {}  # with the reason
        self.inboxes: dict[int, asyncio.Queue[tuple[str, Json]]] = {}  # by trial
        self.numbers = itertools.count()  # of trials and questions
        self._trials_of: dict[str, set[int]] = defaultdict(set)
        self._secret, self._timeout_s, self._record = secret, timeout_s, record

    def starting(self) -> set[str]:
        return self.joined.keys() - self.startups.keys() - self.lost.keys()

    def note_startup(self, host: str, startup: Startup) -> None:
        self.startups[host] = startup
        self._record({"event": "started", "host": host, "startup": vars(startup)})

    def open_inbox(self, number: int, hosts: Collection[str]) -> asyncio.Queue[tuple[str, Json]]:
        inbox = self.inboxes[number] = asyncio.Queue()
        for host in hosts:
            self._trials_of[host].add(number)
            if host in self.lost:
                inbox.put_nowait((host, {"kind": "result", "status": "lost"}))
        return inbox

    def close_inbox(self, number: int, hosts: Collection[str]) -> None:
        del self.inboxes[number]
        for host in hosts:
            self._trials_of[host].discard(number)

    async def ask(self, kind: str, questions: Mapping[str, Json]) -> dict[str, Json]:
        """By host. One that is lost meanwhile gives no answer."""
        number, waiting, answers = next(self.numbers), set(questions), {}
        inbox = self.open_inbox(number, questions)
        for host, details in questions.items():
            self.joined[host].send(kind, number=number, **details)
        while waiting:
            host, message = await inbox.get()
            waiting.discard(host)
            if message.get("status") != "lost":
                answers[host] = message
        self.close_inbox(number, questions)
        return answers

    async def welcome(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel, host = Channel(reader, writer, leader=True, timeout_s=self._timeout_s), None
        try:
            await channel.handshake(self._secret)
            name = (await channel.receive())["host"]
            if name in self.expected and name not in self.joined:
                host, self.joined[name] = name, channel
                channel.send("welcome")
                while True:
                    self._hear(name, await channel.receive())
        except ChannelClosedError as error:
            if host:
                self.lost[host] = str(error)
                self.ready.discard(host)
                for number in self._trials_of[host]:
                    self.inboxes[number].put_nowait((host, {"kind": "result", "status": "lost"}))
        finally:
            channel.close()

    def _hear(self, host: str, message: Json) -> None:
        if message["kind"] == "started":
            self.ready.add(host)
            self.note_startup(host, from_json(Startup, message["startup"]))
            if message.get("listening"):
                self.listening[host] = tuple(message["listening"])
        elif message["kind"] == "failed":
            raise ChannelClosedError(f"it failed with {message['why']}")
        elif message["number"] in self.inboxes:
            self.inboxes[message["number"]].put_nowait((host, message))
