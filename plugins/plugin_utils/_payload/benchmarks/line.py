"""A worker's line to its runner. It needs no torch, so that a failure to import torch can be told."""

from __future__ import annotations

import json
import socket
from dataclasses import dataclass
from typing import Any, TextIO

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json


class WrongValuesError(PreflightError):
    """Data did not arrive, or add up, as it was sent."""


@dataclass(frozen=True)
class Order:
    """One rank's part in a trial."""

    test: str
    sizes_bytes: tuple[int, ...]
    device: int | None  # torch's number of its GPU
    pci: str | None
    env: dict[str, str]  # NCCL reads these with the process's first communicator
    rank: int
    ranks_by_host: tuple[int, ...]
    address: str  # on which rank 0 waits for the others
    options: Json
    ports: tuple[int, ...] = ()  # the first and the last that it may wait on
    in_turns: bool = False  # whether it measures only when it is told to


@dataclass(frozen=True)
class Turn:
    """The order to measure once more, on the connections that are open."""

    start_s: float  # on the host's monotonic clock
    senders: tuple[int, ...]  # on a rail, by rank
    turn_s: float  # for how long they send


class Line:
    def __init__(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        self._incoming: TextIO = connection.makefile("r")
        self._outgoing: TextIO = connection.makefile("w")

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self._outgoing, flush=True)

    def receive(self) -> Json:
        """Empty once the runner has gone."""
        return dict(json.loads(self._incoming.readline() or "{}"))

    def wait_for(self, what: str) -> None:
        """Until the runner says so: to have the `host` to itself, or for the host to be `quiet`."""
        self.send(waits_for=what)
        self.receive()
