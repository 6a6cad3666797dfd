"""guard.json: all that the guard knows of a job. A standby that takes over goes on from it."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from ...module_utils._core.records import Json

SCHEMA = 1
FILE = "guard.json"
# How an attempt ended.
SUCCEEDED, FAILED, STALLED, HOST_LOST, SIGNALLED = "succeeded", "failed", "stalled", "host_lost", "signalled"
# Why a host is left out.
BAD, LOST, NAMED = "bad", "lost", "named"


def now() -> str:
    return as_time(datetime.now().timestamp())


def as_time(timestamp_s: float) -> str:
    return datetime.fromtimestamp(timestamp_s).astimezone().isoformat(timespec="milliseconds")


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


@dataclass
class Attempt:
    """docs/guard.md explains the fields."""

    number: int
    hosts: list[str]
    run: str
    ranks_per_host: int
    started: str
    sees_traffic: bool = True
    worked_until: str | None = None
    finished: str | None = None
    ended: str | None = None
    cause: str | None = None
    blame: str | None = None
    suspect: str | None = None
    signature: str | None = None
    traceback: str | None = None
    evidence: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    dumps: str | None = None
    retest: str | None = None
    did_not_pass: list[str] = field(default_factory=list)
    named: str | None = None
    decision: str | None = None
    used_restart: bool = False
    lost_s: float | None = None


@dataclass
class LeftOut:
    host: str
    reason: str
    why: str
    run: str | None = None


@dataclass
class Event:
    time: str
    text: str


@dataclass
class Record:
    job: str
    command: list[str]
    hosts: list[str]  # the whole allocation, as it began
    needed: int
    restarts: int
    stall_s: float
    started: str
    finished: str | None = None
    exit_code: int | None = None
    result: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    @property
    def restarts_left(self) -> int:
        return self.restarts - sum(attempt.used_restart for attempt in self.attempts)

    @property
    def times_named(self) -> Counter[str]:
        return Counter(attempt.named for attempt in self.attempts if attempt.named)

    @property
    def hosts_left_out(self) -> list[str]:
        """A bad host that is then switched off for its repair has two entries."""
        return list(dict.fromkeys(item.host for item in self.left_out))

    def left_out_for(self, *reasons: str) -> dict[str, str]:
        """By host, why."""
        return {item.host: item.why for item in self.left_out if item.reason in reasons}

    def take_back(self, hosts: set[str], reason: str) -> None:
        self.left_out = [item for item in self.left_out if item.reason != reason or item.host not in hosts]

    def to_text(self) -> str:
        return json.dumps({"schema": SCHEMA, **vars(self)}, default=vars, indent=1) + "\n"

    @classmethod
    def load(cls, folder: Path) -> Record:
        stored = json.loads((folder / FILE).read_bytes())
        for name, kind in (("attempts", Attempt), ("left_out", LeftOut), ("events", Event)):
            stored[name] = [kind(**_known_to(kind, item)) for item in stored[name]]
        return cls(**_known_to(cls, stored))


def _known_to(kind: Any, stored: Json) -> Json:
    """A later release may have added fields."""
    return {item.name: stored[item.name] for item in fields(kind) if item.name in stored}
