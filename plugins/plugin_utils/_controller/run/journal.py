"""What a run knows so far, as small files in a private folder on the controller.

Ansible runs each host's step in a process of its own, and registered results slow every later task in a large
inventory. So the steps share their findings here, and a report can be made from them at any moment.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Afterwards, Facts, Torch
from ....module_utils._core.job import Brief
from ....module_utils._core.records import (
    Finding,
    Group,
    HostRecord,
    Json,
    Measurement,
    Member,
    Rail,
    RenderedProfile,
    Startup,
    from_json,
    measurement_from_json,
)
from ....module_utils._core.settings import RunSettings, Settings, run_settings, whole_settings
from ....module_utils._core.soak import Soak
from ..._diagnosis.cluster.arrangement import Arrangement
from ..._diagnosis.cluster.layout import Inspections
from ..._diagnosis.verdict.startup import own_trouble
from ..._report.content.naming import group_name
from ..._schedulers.kubernetes.pods import Pod
from ..inputs.pushed_files import Pushed
from .progress import Progress, ProgressBook
from .shelves import Log, SharingShelf, Shelf


@dataclass(frozen=True)
class OpenRun:
    id: str
    folder: str  # of its report
    started: str
    deadline: float  # by the monotonic clock
    settings: Json  # those that were given for the whole run
    hosts: tuple[str, ...]
    secret: str
    controller_pid: int
    groups_left_out: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()  # of all groups
    scheduler: str | None = None


@dataclass(frozen=True)
class Assignment:
    """A host's part in the traffic."""

    group: str
    unnamed: Member  # without its name, so that most hosts have the same assignment

    def member(self, host: str) -> Member:
        return replace(self.unnamed, name=host)

    @classmethod
    def load(cls, data: Json) -> Assignment:
        return cls(data["group"], Member.load(data["unnamed"]))


@dataclass(frozen=True)
class Elected:
    """A group's leader."""

    host: str
    address: str
    port: int


@dataclass(frozen=True)
class Ending:
    """Of a leader."""

    how: str  # done, cut_off, stopped or lost
    trouble: str


class Fleet(NamedTuple):
    """A run's pods."""

    run: str  # their label
    namespace: str | None
    janitor: str  # its file


def _load_inspections(data: Json) -> Inspections:
    return {group: [from_json(Finding, item) for item in findings] for group, findings in data.items()}


class Journal:
    def __init__(self, folder: str | Path) -> None:
        self.folder = at = Path(folder)
        # About the run
        self.opened = Shelf[OpenRun](at, "run", partial(from_json, OpenRun))
        self.stopped = Shelf[str](at, "stopped")  # why
        self.group_names = Shelf[list[str]](at, "groups")
        self.inspected = Shelf[Inspections](at, "inspected", _load_inspections)  # empty once a profile has changed
        self.arranged = SharingShelf[Arrangement](at, "arranged")  # by the plan, which the judge need not repeat
        self.nodes = Shelf[list[str]](at, "nodes")  # the hosts that are reached through a pod
        self.fleet = Shelf[Fleet](at, "fleet", lambda fleet: Fleet(*fleet))
        self.earlier_sheet = Shelf[Json](at, "sheet")  # of the acceptance that it amends
        self.progress = ProgressBook(at)
        self.from_leaders = Log[Progress](at, "from-leaders", partial(from_json, Progress))
        self.shown = Shelf[int](at, "shown")  # of those lines
        self.has_callback = Shelf[bool](at, "callback")  # which then shows the summary
        self.reported = Shelf[bool](at, "reported")  # once its last report is written
        self.summary = Shelf[list[tuple[str, str]]](at, "summary")  # once it is judged
        # By entry of a payload's `push`
        self.pushed = Shelf[list[Pushed]](at, "pushed", lambda files: [Pushed(*file) for file in files])
        # By host
        self.own_settings = Shelf[Json](at, "settings")
        self.pod = Shelf[Pod](at, "pod", partial(from_json, Pod))
        self.discovered = Shelf[Json](at, "discovered")  # Ansible's facts about its interpreter
        self.facts = Shelf[Facts](at, "facts")
        self.payloads = Shelf[list[str]](at, "payloads")  # the digests of those that it has, and of pushed files
        self.rails = Shelf[list[Rail]](at, "rails", lambda rails: [from_json(Rail, rail) for rail in rails])
        self.profile = Shelf[RenderedProfile](at, "profile", partial(from_json, RenderedProfile))
        self.assignment = Shelf[Assignment](at, "assignment", Assignment.load)
        self.venv_python = Shelf[str](at, "venv")
        self.startup = Shelf[Startup](at, "startup", partial(from_json, Startup))
        self.torch = Shelf[Torch](at, "torch")
        self.left_out = Shelf[bool](at, "left-out")  # by its leader, for what its startup showed
        self.after = Shelf[Afterwards](at, "after")
        self.problem = Shelf[Finding](at, "problem", partial(from_json, Finding))
        self.cabling = Shelf[list[Json]](at, "cabling")  # its rows of the plan
        self.fails = Shelf[str](at, "fails")  # why its last task does
        self.result = Shelf[Json](at, "result")  # for the caller's playbook
        # By group
        self.group = Shelf[Group](at, "group", Group.load)
        self.measured = Log[Measurement](at, "measurements", measurement_from_json)
        self.soak = Shelf[Soak](at, "soak")
        self.attempts = Shelf[int](at, "attempt")
        self.finished = Shelf[bool](at, "finished")
        # By attempt, after the group or host
        self.all_launched = Shelf[bool](at, "all-launched")
        self.leader = Shelf[Elected](at, "leader", partial(from_json, Elected))
        self.silent = Shelf[bool](at, "silent")  # whether the leader is
        self.witnessed = Shelf[bool](at, "witnessed")  # another host has seen its leader go
        self.ended = Shelf[Ending](at, "ended", partial(from_json, Ending))
        self.launched = Shelf[bool](at, "launched")
        self.turned_away = Shelf[str](at, "turned-away")  # why it could not reach its leader

    @cached_property
    def run(self) -> OpenRun:
        return self.opened.take()

    @cached_property
    def shared(self) -> RunSettings:
        return run_settings(self.run.settings)

    def settings(self, host: str) -> Settings:
        return whole_settings(self.run.settings, self.own_settings.get(host) or {})

    def group_settings(self, group: str) -> Settings:
        return self.settings(self.group.take(group).members[0].name)

    def files_of(self, host: str) -> dict[str, list[Pushed]]:
        """By payload."""
        payloads = self.settings(host).payloads_by_name.values()
        return {each.name: [file for source in each.push for file in self.pushed.take(source)] for each in payloads}

    @property
    def report_folder(self) -> Path:
        return Path(self.run.folder)

    @property
    def payload(self) -> Path:
        return self.folder / "payload.pyz"

    def attempt(self, group: str) -> int:
        """Its runners are launched again after a leader is lost."""
        return self.attempts.get(group) or 1

    def seconds_left(self) -> float:
        return self.run.deadline - time.monotonic()

    def is_out_of_time(self) -> bool:
        if self.seconds_left() <= 0:
            self.stop(f"the run reached preflight_timeout_s ({self.shared.timeout_s:g} s)")
        return self.seconds_left() <= 0

    def stop(self, reason: str) -> None:
        if not self.stopped.has():
            self.stopped.put(value=reason)

    def put_facts(self, host: str, facts: Facts, *, heard_s: float) -> None:
        """`heard_s` is when they arrived, by our clock, with which the host's is compared."""
        facts["system"]["clock_offset_s"] = round(facts["system"].pop("time_s") - heard_s, 1)
        self.facts.put(host, value=facts)
        self.arranged.discard()

    def is_out(self, host: str) -> bool:
        return self.problem.has(host) or self.left_out.has(host)

    def add_problem(self, host: str, check: str, message: str, component: str | None = None) -> None:
        """A host's first problem stops it, and is the one that is kept."""
        if not self.is_out(host):
            self.problem.put(host, value=finding(check, host, message, component))

    def record(self, group: str, event: Json) -> Progress | None:
        """Take in what a group's leader reports. Returns any line of progress."""
        if event["event"] == "measured":
            self.measured.append(group, values=event["measurements"])
        elif event["event"] == "round":
            return Progress(self._in_group(group, event["text"]), event["stage"], event["share"])
        elif event["event"] == "soaked":
            self.soak.put(group, value=event["soak"])
        elif event["event"] == "soaking":
            text = self._in_group(group, f"soak: {event['text']}")
            return Progress(text, "soak", event["share"]) if "share" in event else Progress(text)
        elif event["event"] == "started":
            self._put_startup(event["host"], from_json(Startup, event["startup"]))
        elif event["event"] == "after":
            self.after.put(event["host"], value=event["after"])
        elif event["event"] == "left_out":
            self.left_out.put(event["host"], value=True)
            return Progress(f"{event['host']} is left out of the tests [{event['why']}]")
        elif event["event"] == "lost":
            self.add_problem(event["host"], "host.lost", f"Its runner stopped answering: {event['why']}.")
            return Progress(f"{event['host']} has stopped answering, and is left out of the tests [host.lost]")
        return None

    def _in_group(self, group: str, text: str) -> str:
        return f"{group_name(group)}, {text}" if len(self.group_names.take()) > 1 else text

    def _put_startup(self, host: str, startup: Startup) -> None:
        self.startup.put(host, value=startup)
        if startup.torch and not own_trouble(host, startup):
            self.torch.put(host, value=startup.torch)

    def leader_brief(self, name: str) -> Brief:
        group = self.group.take(name)
        expected = tuple(member.name for member in group.members if not self.is_out(member.name))
        return Brief(group, expected, tuple(self.measured.entries(name)), self.soak.get(name))

    def writes_environment_at_launch(self, host: str) -> bool:
        """That spares it a step. One that builds a venv may never get as far."""
        return self.assignment.has(host) and not self.settings(host).needs_venv and not self.shared.tune

    def takes_environment(self, host: str) -> bool:
        """A busy host's job may be using the files that an earlier run wrote."""
        return self.profile.has(host) and (self.settings(host).allow_busy or not self.facts.take(host)["busy"])

    def hosts(self, arranged: Arrangement | None = None) -> dict[str, HostRecord]:
        """They share the parts that are equal, so nobody may change them. `arranged` saves reading its facts again."""
        names = self.run.hosts
        settings, facts = self.own_settings.get_each(names), dict(arranged.facts) if arranged else {}
        facts.update(self.facts.get_each([name for name in names if name not in facts]))
        profiles, torches = self.profile.get_each(names), self.torch.get_each(names)
        startups, afterwards = self.startup.get_each(names), self.after.get_each(names)
        problems, cabling = self.problem.get_each(names), self.cabling.get_each(names)
        records = {}
        for name in names:
            records[name] = HostRecord(
                settings=settings.get(name, {}),
                facts=facts.get(name),
                profile=profiles.get(name),
                torch=torches.get(name),
                after=afterwards.get(name),
                problems=(problems[name],) if name in problems else (),
                startup=startups.get(name),
                cabling=tuple(cabling.get(name, ())),
            )
        return records

    def soaks(self) -> dict[str, Soak]:
        return {group: soak for group in self.group_names.get() or () if (soak := self.soak.get(group))}

    def measurements(self) -> list[Measurement]:
        return [item for group in self.group_names.get() or () for item in self.measured.entries(group)]
