"""Whom a recheck tests, and against whom. All of it comes from the stored runs."""

from __future__ import annotations

import json
import os.path
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.inheritance import inheritable
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.retest import Retest, retest_of, retest_of_an_unknown_fault
from ....module_utils._core.text import counted, natural
from ..._report.storage.runs import is_a_copy, reached_nobody
from ..._report.storage.stored import load_report, reading, report_path
from ..._schedulers.policy import Mark, Standing, node_named
from ..run.next_steps import PARTNERS

_MOST_RUNS = 100
_OUR_VENVS = "/gpufleet-preflight/"  # one of those is built again where a repair has lost it
_LATELY_DAYS = 14
_PLACE = ("block", "switch")  # the settings that say where a host stands, the widest first


@dataclass(frozen=True)
class Seen:
    """A host in one stored run. One that no run has reached has no `path`."""

    name: str
    hostname: str
    verdict: str = "untested"
    group: str = ""
    run: str = ""
    path: Path | None = None
    started_s: float = 0
    scheduler: str | None = None
    settings: Json = field(default_factory=dict)
    retest: Retest = field(default_factory=Retest)  # for a good host it asks nothing
    was_reached: bool = False
    was_only_inspected: bool = False  # and good, which says little

    def node_in(self, nodes: Mapping[str, Standing]) -> str | None:
        return node_named((self.name, self.hostname), nodes)

    def goes_by(self, name: str) -> bool:
        """A host may be named as its node."""
        return name in (self.name, self.hostname, self.name.partition(".")[0], self.hostname.partition(".")[0])


class Records:
    """A large run takes seconds to read, so each is read only when it can say something."""

    def __init__(self, folders: Sequence[Path], first: Path | None = None) -> None:
        """The newest folder first. `first` is the user's choice, and so must be readable."""
        self._read: dict[Path, list[Seen]] = {first: _hosts_in(load_report(first), first)} if first else {}
        self._paths = [*self._read, *folders[:_MOST_RUNS]]
        self.unreadable: list[str] = []

    def _hosts(self, path: Path) -> list[Seen]:
        """Those of which the run said anything."""
        return [seen for seen in self._also_the_inspected(path) if not seen.was_only_inspected]

    def _also_the_inspected(self, path: Path) -> list[Seen]:
        if path not in self._read:
            try:
                report = load_report(path)
                self._read[path] = [] if is_a_copy(report.run, path) else _hosts_in(report, path)
            except PreflightError as error:
                self._read[path] = []
                self.unreadable.append(f"A stored run is left out: {error}")
        return self._read[path]

    def last(self, name: str, nodes: Mapping[str, Standing]) -> Seen | None:
        """In the last run that reached it, which may know a node only by its host name."""
        names = {name}
        if node := node_named([name], nodes):
            names |= {node, nodes[node].hostname or node}
        for path in self._paths:
            if path in self._read or any(_may_name(report_path(path), each) for each in names):
                for seen in self._hosts(path):
                    if not seen.was_reached or not any(map(seen.goes_by, names)):
                        continue
                    if node is None or seen.name == name or seen.node_in(nodes) == node:
                        return seen
        return None

    def of(self, name: str, nodes: Mapping[str, Standing]) -> Seen | None:
        """In the last run that found it bad, or else in the last that reached it."""
        last = self.last(name, nodes)
        bad = self._last_bad(last.name) if last else None
        if not bad:
            return last
        node = bad.node_in(nodes)
        mark = nodes[node].mark if node else None
        return last if mark and _was_closed_before(bad, mark) else bad

    def like_its_neighbour(self, name: str) -> Seen:
        """For a host that no run has reached: the group and settings of the good host with the most similar name."""
        for hosts in self._recent_runs(self._hosts):
            if good := [seen for seen in hosts if seen.verdict == "good"]:
                like = max(good, key=lambda seen: likeness(name, seen.name))
                settings = {key: value for key, value in like.settings.items() if key not in _PLACE}
                return Seen(name, name, group=like.group, scheduler=like.scheduler, settings=settings)
        return Seen(name, name)

    def retest_without_a_finding(self, name: str, nodes: Mapping[str, Standing]) -> Retest:
        last = self.last(name, nodes)
        if last and last.path:
            return retest_of_an_unknown_fault(load_report(last.path), last.name)
        return retest_of_an_unknown_fault(None, name)

    def newest(self) -> list[Seen]:
        """The hosts of the last run that said anything."""
        return next(filter(None, map(self._hosts, self._paths)), [])

    def _last_bad(self, name: str) -> Seen | None:
        for path in self._paths:
            if path in self._read or _may_name(path / "bad_hosts.txt", f"{name}\n"):
                for seen in self._hosts(path):
                    if (seen.name, seen.verdict) == (name, "bad"):
                        return seen
        return None

    @property
    def scheduler(self) -> str | None:
        """That of the last run with a bad host, or else of the last run."""
        for path in self._paths:
            if path in self._read or _may_name(report_path(path), '"verdict": "bad"'):
                for seen in self._hosts(path):
                    if seen.verdict == "bad":
                        return seen.scheduler
        return next((seen.scheduler for seen in self.newest()), None)

    def had_peers(self, targets: Sequence[Seen]) -> bool:
        names, group = {seen.name for seen in targets}, targets[0].group
        return any(seen.group == group and seen.name not in names for path in self._read for seen in self._hosts(path))

    def partners(
        self, targets: Sequence[Seen], is_free: Callable[[Seen], bool], *, to_inspect: bool, at_least: int = 0
    ) -> list[Seen]:
        """For hosts of one group: from the newest runs that have enough, and those of their blocks and leaves first.

        `to_inspect` says that they will only be compared with the targets, for which a good inspection is enough.
        """
        wanted = max(PARTNERS, len(targets) // 2, at_least)
        places = {(key, seen.settings.get(key)) for seen in targets for key in _PLACE}
        known, fit = {seen.name for seen in targets}, []
        for hosts in self._recent_runs(self._also_the_inspected if to_inspect else self._hosts):
            for seen in hosts:
                if seen.name not in known and (seen.group, seen.verdict) == (targets[0].group, "good"):
                    fit += [seen] if is_free(seen) else []
                known.add(seen.name)  # a host's last word counts
            if len(fit) >= wanted:
                break

        def distance(seen: Seen) -> list[bool]:
            return [(key, seen.settings.get(key)) not in places for key in _PLACE]

        fit.sort(key=lambda seen: (distance(seen), -seen.started_s, natural(seen.name)))
        return fit[:wanted]

    def _recent_runs(self, read: Callable[[Path], list[Seen]]) -> Iterator[list[Seen]]:
        for number, path in enumerate(self._paths):
            hosts = read(path)
            if not hosts or time.time() - hosts[0].started_s <= _LATELY_DAYS * 86400:
                yield hosts
            elif number:  # the first may be the user's choice, and of any age
                return


def _was_closed_before(bad: Seen, mark: Mark) -> bool:
    """The host was back in service after that run, and has been drained for something else since."""
    is_older = mark.first_s is not None and bad.started_s < mark.first_s
    return is_older and set(bad.retest.faults).isdisjoint(mark.retest.faults)


def likeness(name: str, other: str) -> int:
    """Hosts of one kind usually share the start of their names."""
    return len(os.path.commonprefix([name, other]))  # noqa: RUF071


def _may_name(file: Path, text: str) -> bool:
    """A look at the bytes. A file that cannot be read may hold anything."""
    try:
        content = file.read_bytes()
    except OSError:
        return True
    return text.encode() in content or json.dumps(text)[1:-1].encode() in content


def _hosts_in(report: Report, path: Path) -> list[Seen]:
    if reached_nobody(report):
        return []
    found = []
    with reading(report_path(path)):
        for name, host in report.hosts.items():
            if host.verdict != "untested":
                found.append(_seen(report, name, path))
    return found


def _seen(report: Report, name: str, path: Path) -> Seen:
    host = report.hosts[name]
    settings = {**report.run.settings, **host.record.settings}
    if report.run.scheduler and not {"python", "launcher", "venv"} & settings.keys():
        # A direct launch used the interpreter that it was started with. A host that failed early never named it.
        torches = (each.record.torch for hosts in ([host], report.hosts.values()) for each in hosts)
        python = next((torch["python"] for torch in torches if torch and "python" in torch), "")
        settings["python"] = python if python and _OUR_VENVS not in python else None
    return Seen(
        name=name,
        hostname=host.record.facts["hostname"] if host.record.facts else name,
        verdict=host.verdict,
        group=host.group or "",
        run=report.run.id,
        path=path,
        started_s=datetime.fromisoformat(report.run.started).timestamp(),
        scheduler=report.run.scheduler,
        settings=inheritable(settings),
        retest=retest_of(report, name) if host.verdict in ("bad", "suspect") else Retest(),
        was_reached=bool(host.record.facts),
        was_only_inspected=host.verdict == "good" and not host.tests,
    )


def lack_of_partners(targets: Sequence[Seen], partners: Sequence[Seen]) -> str | None:
    if len(partners) >= PARTNERS:
        return None
    found = counted(len(partners), "idle host")
    group = f"group {targets[0].group}" if targets[0].group else "the cluster"
    return f"{group} has {found} that passed in the last {_LATELY_DAYS} days"
