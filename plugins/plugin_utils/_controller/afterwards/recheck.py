"""Whom a recheck tests, and against whom. All of it comes from the stored runs."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.inheritance import inheritable
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.retest import Retest, retest_of
from ....module_utils._core.text import counted, natural
from ..._report.storage.runs import is_a_copy
from ..._report.storage.stored import load_report, reading, report_path
from ..._schedulers.policy import Standing, node_named

_MOST_RUNS = 100
_OUR_VENVS = "/gpufleet-preflight/"  # one of those is built again where a repair has lost it
_LATELY_DAYS = 14
_PARTNERS = 2  # a NIC is convicted by two that pass with each other


@dataclass(frozen=True)
class Seen:
    """A host in one stored run."""

    name: str
    hostname: str
    verdict: str
    group: str
    run: str
    age_days: float
    scheduler: str | None
    settings: Json
    retest: Retest  # for a good host it asks nothing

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
        if path not in self._read:
            try:
                report = load_report(path)
                self._read[path] = [] if is_a_copy(report.run, path) else _hosts_in(report, path)
            except PreflightError as error:
                self._read[path] = []
                self.unreadable.append(f"A stored run is left out: {error}")
        return self._read[path]

    def of(self, name: str) -> Seen:
        """In the last run that found it bad, or else in the last that tested it."""
        for path in self._paths:
            if path in self._read or _may_name(report_path(path), name):
                for seen in self._hosts(path):
                    if seen.goes_by(name):
                        return self._last_bad(seen.name) or seen
        raise PreflightError(
            f"No stored run has tested {name}. Set preflight_report_dir to the folder of one that has."
        )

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
        return next((seen.scheduler for path in self._paths for seen in self._hosts(path)), None)

    def had_peers(self, targets: Sequence[Seen]) -> bool:
        names, group = {seen.name for seen in targets}, targets[0].group
        return any(seen.group == group and seen.name not in names for hosts in self._read.values() for seen in hosts)

    def partners(self, targets: Sequence[Seen], is_free: Callable[[Seen], bool]) -> list[Seen]:
        """For hosts of one group: from the newest runs that have enough, and those of their own leaves first."""
        wanted, leaves = max(_PARTNERS, len(targets) // 2), {seen.settings.get("switch") for seen in targets}
        known, fit = {seen.name for seen in targets}, []
        for hosts in self._recent_runs():
            for seen in hosts:
                if seen.name not in known and (seen.group, seen.verdict) == (targets[0].group, "good"):
                    fit += [seen] if is_free(seen) else []
                known.add(seen.name)  # a host's last word counts
            if len(fit) >= wanted:
                break
        fit.sort(key=lambda seen: (seen.settings.get("switch") not in leaves, seen.age_days, natural(seen.name)))
        return fit[:wanted]

    def _recent_runs(self) -> Iterator[list[Seen]]:
        for number, path in enumerate(self._paths):
            hosts = self._hosts(path)
            if not hosts or hosts[0].age_days <= _LATELY_DAYS:
                yield hosts
            elif number:  # the first may be the user's choice, and of any age
                return


def _may_name(file: Path, text: str) -> bool:
    """A look at the bytes. A file that cannot be read may hold anything."""
    try:
        content = file.read_bytes()
    except OSError:
        return True
    return text.encode() in content or json.dumps(text)[1:-1].encode() in content


def _hosts_in(report: Report, path: Path) -> list[Seen]:
    found = []
    with reading(report_path(path)):
        for name, host in report.hosts.items():
            if host.verdict != "untested" and (host.tests or host.verdict != "good"):
                found.append(_seen(report, name))
    return found


def _seen(report: Report, name: str) -> Seen:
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
        age_days=round((time.time() - datetime.fromisoformat(report.run.started).timestamp()) / 86400, 3),
        scheduler=report.run.scheduler,
        settings=inheritable(settings),
        retest=retest_of(report, name) if host.verdict in ("bad", "suspect") else Retest(),
    )


def lack_of_partners(targets: Sequence[Seen], partners: Sequence[Seen]) -> str | None:
    if len(partners) >= _PARTNERS:
        return None
    found = counted(len(partners), "idle host")
    return f"group {targets[0].group} has {found} that passed in the last {_LATELY_DAYS} days"
