"""Take the secrets out of a run's records, before any output is made from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ....module_utils._core.facts import Facts
from ....module_utils._core.records import HostRecord, RenderedProfile, from_json
from ....module_utils._core.report import Baseline, Run
from ....module_utils._core.secrecy import secret_values, without_secrets
from ....module_utils._core.soak import Soak

T = TypeVar("T")
# These tie a report's parts to each other. They stay whole, even where somebody's password is a word in one of them.
_NAMES = {
    *("name", "check", "severity", "hosts", "component", "test", "tests", "tune_for", "level", "group", "rail"),
    *("rails", "status", "phase", "purpose", "kind", "variant", "environment", "launch", "better", "unit", "figure"),
    "pairs",
}


class Mask:
    """A value that is secret on one host is hidden wherever it appears."""

    def __init__(self, run: Run, hosts: Iterable[HostRecord]) -> None:
        parts = {id(part): part for host in hosts for part in _given_to(host)}  # hosts share their equal parts
        distinct = {repr(part): part for part in parts.values()}
        self._known = secret_values([run.settings, *distinct.values()], with_doubtful=False)
        self._is_tuning = run.shared.tune
        self._done: dict[str, Any] = {}
        self._last_profile: tuple[RenderedProfile, RenderedProfile] | None = None  # as it was given, and masked

    def json(self, value: T) -> T:
        """Most hosts have the same."""
        key = repr(value)
        if key not in self._done:
            self._done[key] = without_secrets(value, self._known, _NAMES)
        masked: T = self._done[key]
        return masked

    def record(self, item: T) -> T:
        """Of any flat record. Many differ only in their hosts, whose names stay whole."""
        values = dict(vars(item))
        hosts = {"hosts": values.pop("hosts")} if "hosts" in values else {}
        return from_json(type(item), {**self.json(values), **hosts})

    def run(self, run: Run) -> Run:
        soaks = {group: self._soak(soak) for group, soak in run.soaks.items()}
        return replace(run, settings=self.json(run.settings), stopped=self.json(run.stopped), soaks=soaks)

    def _soak(self, soak: Soak) -> Soak:
        hosts = {name: host.copy() for name, host in soak["hosts"].items()}
        for host in hosts.values():
            host["events"] = self.json(host["events"])
        return {**soak, "hosts": hosts, "episodes": self.json(soak["episodes"])}

    def baseline(self, baseline: Baseline) -> Baseline:
        return replace(baseline, changes=tuple(map(self.record, baseline.changes)))

    def host(self, host: HostRecord) -> HostRecord:
        return HostRecord(
            settings=self.json(host.settings),
            facts=host.facts and self._facts(host.facts),
            profile=host.profile and self._profile(host.profile),
            torch=self.json(host.torch),
            after=self.json(host.after),
            problems=tuple(map(self.record, host.problems)),
            startup=host.startup and self.record(host.startup),
            cabling=host.cabling,
        )

    def _facts(self, facts: Facts) -> Facts:
        """The facts are most of a report, and only these parts of them can hold the user's words."""
        return {
            **facts,
            "nccl_settings": self.json(facts["nccl_settings"]),
            "busy": self.json(facts["busy"]),
            "not_run": self.json(facts["not_run"]),
        }

    def _profile(self, profile: RenderedProfile) -> RenderedProfile:
        if not self._last_profile or self._last_profile[0] is not profile:
            self._last_profile = profile, self._masked_profile(profile)
        return self._last_profile[1]

    def _masked_profile(self, profile: RenderedProfile) -> RenderedProfile:
        return replace(
            profile,
            name=self.json(profile.name),
            env=self.json(profile.env),
            rail_env=self.json(profile.rail_env),
            plugin=self.json(profile.plugin),
            reasons={},
            variants=self.json(profile.variants) if self._is_tuning else {},
            env_file=self.json(profile.env_file),
            conf_file=self.json(profile.conf_file),
        )


def _given_to(host: HostRecord) -> Iterator[object]:
    """Wherever a secret may have come from."""
    yield host.settings
    if host.profile:
        yield host.profile.env
        yield host.profile.variants
    if host.facts:
        yield host.facts["nccl_settings"]
