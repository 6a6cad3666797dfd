"""What a run knows so far, as small files in a private folder on the controller.

Ansible runs each host's step in a process of its own, and registered results slow every later task in a large
inventory. So the steps share their findings here, and a report can be made from them at any moment.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils._core.checks import finding
from ...module_utils._core.records import Finding, HostRecord, Json, Measurement, from_json
from ...module_utils._core.settings import Settings
from ...module_utils._node.files import write_atomically


class Journal:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def path(self, kind: str, *about: object) -> Path:
        """Names of hosts and groups are hashed, because they may hold any character."""
        return self.folder / f"{kind}-{hashlib.sha256(json.dumps(about).encode()).hexdigest()[:24]}"

    def put(self, kind: str, *about: object, value: Any) -> None:
        write_atomically(self.path(kind, *about), json.dumps(value).encode())

    def get(self, kind: str, *about: object) -> Any:
        try:
            return json.loads(self.path(kind, *about).read_bytes())
        except FileNotFoundError:
            return None

    def append(self, kind: str, *about: object, values: Iterable[Any]) -> None:
        with self.path(kind, *about).open("ab", buffering=0) as stream:
            stream.write(json.dumps(list(values)).encode() + b"\n")

    def entries(self, kind: str, *about: object) -> list[Any]:
        path = self.path(kind, *about)
        whole_lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [value for line in whole_lines for value in json.loads(line)]

    @cached_property
    def run(self) -> Json:
        return dict(self.get("run"))

    @property
    def report_folder(self) -> Path:
        return Path(self.run["folder"])

    def seconds_left(self) -> float:
        return float(self.run["deadline"]) - time.monotonic()

    def is_out_of_time(self) -> bool:
        if self.seconds_left() <= 0:
            self.stop(f"the run reached preflight_timeout_s ({self.settings().timeout_s:g} s)")
        return self.seconds_left() <= 0

    def settings(self, host: str | None = None) -> Settings:
        return Settings(**self.run["settings"], **(self.get("settings", host) or {}))

    def put_facts(self, host: str, facts: Json, *, heard_s: float) -> None:
        """`heard_s` is when they arrived, by our clock, with which the host's is compared."""
        facts["system"]["clock_offset_s"] = round(facts["system"].pop("time_s") - heard_s, 1)
        self.put("facts", host, value=facts)

    def add_problem(self, host: str, check: str, message: str, component: str | None = None) -> None:
        """A host's first problem stops it, and is the one that is kept."""
        if not self.has_problem(host):
            self.put("problem", host, value=asdict(finding(check, host, message, component)))

    def record(self, group: str, event: Json) -> str | None:
        """Take in what a group's leader reports. Returns any line of progress."""
        if event["event"] == "measured":
            self.append("measurements", group, values=event["measurements"])
        elif event["event"] == "round":
            return f"group {group}, round {event['number']}: {event['text']}"
        elif event["event"] == "ready":
            self.put("torch", event["host"], value=event["torch"])
        elif event["event"] == "after":
            self.put("after", event["host"], value=event["after"])
        elif event["event"] == "problem":
            self.add_problem(event["host"], event["check"], event["message"], event["component"])
            return f"{event['host']} drops out: {event['check']}"
        return None

    def takes_environment(self, host: str) -> bool:
        """A busy host's job may be using the files that an earlier run wrote."""
        rendered = self.path("profile", host).exists()
        return rendered and (self.settings(host).allow_busy or not self.get("facts", host)["busy"])

    def has_problem(self, host: str) -> bool:
        return self.path("problem", host).exists()

    def stop(self, reason: str) -> None:
        if not self.get("stopped"):
            self.put("stopped", value=reason)

    def hosts(self) -> dict[str, HostRecord]:
        return {
            name: HostRecord(
                settings=self.get("settings", name) or {},
                facts=self.get("facts", name),
                profile=self.get("profile", name),
                torch=self.get("torch", name),
                after=self.get("after", name),
                problems=(from_json(Finding, problem),) if (problem := self.get("problem", name)) else (),
            )
            for name in self.get("hosts")
        }

    def measurements(self) -> list[Measurement]:
        groups = self.get("groups") or []
        return [from_json(Measurement, item) for group in groups for item in self.entries("measurements", group)]
