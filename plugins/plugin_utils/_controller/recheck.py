"""Whom a recheck tests, against whom, and under which settings. All of it comes from the stored runs."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.report import Report
from ...module_utils._core.secrecy import HIDDEN
from ...module_utils._core.settings import PER_GROUP, PER_HOST
from ...module_utils._core.soak import SOAK
from ...module_utils._core.text import counted, natural
from .._schedulers.policy import INSPECT, Standing, node_named

_MOST_RUNS = 100
_OUR_VENVS = "/gpufleet-preflight/"  # one of those is built again where a repair has lost it
_LATELY_DAYS = 14
_PARTNERS = 2  # a NIC is convicted by two that pass with each other
# These belonged to the earlier run's occasion, and not to its hosts.
_NOT_INHERITED = (
    *("report_dir", "min_good", "baseline", "exports", "silent", "keep", "fail", "selector", "unavailable"),
    *("tune", "accept", "amend", "env_dir", "join_timeout_s", "group_sizes", "mesh", "mesh_axes", "cabling"),
)


@dataclass(frozen=True)
class Seen:
    """A host in one stored run."""

    name: str
    hostname: str
    verdict: str
    group: str
    age_days: float
    scheduler: str | None
    settings: Json

    def node_in(self, nodes: Mapping[str, Standing]) -> str | None:
        return node_named((self.name, self.hostname), nodes)


class Records:
    def __init__(self, reports: Iterable[Report]) -> None:
        """The newest first."""
        self.latest: dict[str, Seen] = {}  # in the last run that said anything of it
        self.last_bad: dict[str, Seen] = {}
        for report in itertools.islice(reports, _MOST_RUNS):
            for name, host in report.hosts.items():
                says_something = host.verdict != "untested" and (host.tests or host.verdict != "good")
                if says_something and name not in self.latest:
                    self.latest[name] = _seen(report, name)
                if host.verdict == "bad" and name not in self.last_bad:
                    self.last_bad[name] = _seen(report, name)

    def of(self, name: str) -> Seen:
        """A host may be named as its node."""
        for known in (self.last_bad, self.latest):
            for seen in known.values():
                if name in (seen.name, seen.hostname, seen.name.partition(".")[0], seen.hostname.partition(".")[0]):
                    return seen
        raise PreflightError(
            f"No stored run has tested {name}. Set preflight_report_dir to the folder of one that has."
        )

    @property
    def scheduler(self) -> str | None:
        return next((seen.scheduler for seen in (*self.last_bad.values(), *self.latest.values())), None)

    def partners(self, targets: Sequence[Seen], is_free: Collection[str]) -> list[Seen]:
        """For hosts of one group: those of their own leaves first, and then the most lately tested."""
        names, leaves = {seen.name for seen in targets}, {seen.settings.get("switch") for seen in targets}
        fit = [
            seen
            for seen in self.latest.values()
            if (seen.group, seen.verdict) == (targets[0].group, "good")
            and seen.age_days <= _LATELY_DAYS
            and seen.name in is_free
            and seen.name not in names
        ]
        fit.sort(key=lambda seen: (seen.settings.get("switch") not in leaves, seen.age_days, natural(seen.name)))
        return fit[: max(_PARTNERS, len(targets) // 2)]


def _seen(report: Report, name: str) -> Seen:
    host = report.hosts[name]
    settings = {**report.run.settings, **host.record.settings}
    # A direct launch used the interpreter that it was started with. A host that failed early never named it.
    torches = (each.record.torch for each in (host, *report.hosts.values()))
    if report.run.scheduler and not {"python", "launcher", "venv"} & settings.keys():
        python = next((torch["python"] for torch in torches if torch and "python" in torch), "")
        settings["python"] = python if python and _OUR_VENVS not in python else None
    return Seen(
        name=name,
        hostname=host.record.facts["hostname"] if host.record.facts else name,
        verdict=host.verdict,
        group=host.group or "",
        age_days=round((time.time() - datetime.fromisoformat(report.run.started).timestamp()) / 86400, 3),
        scheduler=report.run.scheduler,
        settings={key: value for key, value in settings.items() if key not in _NOT_INHERITED and value is not None},
    )


def lack_of_partners(targets: Sequence[Seen], partners: Sequence[Seen]) -> str | None:
    if len(partners) >= _PARTNERS:
        return None
    found = counted(len(partners), "idle host")
    return f"group {targets[0].group} has {found} that passed in the last {_LATELY_DAYS} days"


def inherited_settings(
    by_group: Mapping[str, tuple[list[Seen], list[Seen]]], needed: Collection[str]
) -> dict[str, str]:
    """By host, as JSON. `by_group` has the targets and their partners, and `needed` the tests of their marks."""
    targets = [seen for own, __ in by_group.values() for seen in own]
    levels = ("inspect", "quick", "full")
    strictest = max(targets, key=lambda seen: levels.index(seen.settings.get("level", "quick")))
    shared = {key: value for key, value in strictest.settings.items() if key not in (*PER_HOST, *PER_GROUP, "soak")}
    if SOAK in needed:
        shared["soak"] = max(seen.settings.get("soak", 0) for seen in targets)
    if shared.get("level") == INSPECT and set(needed) - {INSPECT}:
        del shared["level"]
    inherited = {}
    for own, partners in by_group.values():
        of_the_group = {key: value for key, value in own[0].settings.items() if key in PER_GROUP}
        for seen in (*own, *partners):
            of_the_host = {key: value for key, value in seen.settings.items() if key in PER_HOST}
            settings = {**shared, **of_the_group, **of_the_host, "group": seen.group}
            inherited[seen.name] = json.dumps(_without_what_was_masked(settings))
    return inherited


def _without_what_was_masked(settings: Json) -> Json:
    """A report holds no secret, so those must be given again."""
    env = {name: value for name, value in settings.get("env", {}).items() if HIDDEN not in (value or "")}
    return {key: value for key, value in {**settings, "env": env}.items() if HIDDEN not in json.dumps(value)}
