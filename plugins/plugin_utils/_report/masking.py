"""Take the secrets out of a run's records, before any output is made from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ...module_utils._core.facts import Facts
from ...module_utils._core.records import HostRecord, RenderedProfile, from_json
from ...module_utils._core.report import Baseline, Run
from ...module_utils._core.secrecy import secret_values, without_secrets

T = TypeVar("T")


class Mask:
    """A value that is secret on one host is hidden wherever it appears."""

    def __init__(self, hosts: Iterable[HostRecord]) -> None:
        self._known = {value for host in hosts for value in _secrets_of(host)}
        self._done: dict[str, Any] = {}

    def _json(self, value: T) -> T:
        """Most hosts have the same."""
        key = repr(value)
        if key not in self._done:
            self._done[key] = without_secrets(value, self._known)
        masked: T = self._done[key]
        return masked

    def record(self, item: T) -> T:
        """Of any flat record."""
        return from_json(type(item), self._json(vars(item)))

    def run(self, run: Run) -> Run:
        return replace(run, settings=self._json(run.settings), stopped=self._json(run.stopped))

    def baseline(self, baseline: Baseline) -> Baseline:
        return replace(baseline, changes=tuple(map(self.record, baseline.changes)))

    def host(self, host: HostRecord) -> HostRecord:
        return HostRecord(
            settings=self._json(host.settings),
            facts=host.facts and self._facts(host.facts),
            profile=host.profile and self._profile(host.profile),
            torch=self._json(host.torch),
            after=self._json(host.after),
            problems=tuple(map(self.record, host.problems)),
            startup=host.startup and self.record(host.startup),
        )

    def _facts(self, facts: Facts) -> Facts:
        """The facts are most of a report, and only these parts of them can hold the user's words."""
        return {
            **facts,
            "nccl_settings": self._json(facts["nccl_settings"]),
            "busy": self._json(facts["busy"]),
            "not_run": self._json(facts["not_run"]),
        }

    def _profile(self, profile: RenderedProfile) -> RenderedProfile:
        return replace(
            profile,
            name=self._json(profile.name),
            env=self._json({"env": profile.env})["env"],
            rail_env=self._json(profile.rail_env),
            plugin=self._json(profile.plugin),
            reasons={},
            env_file=self._json(profile.env_file),
            conf_file=self._json(profile.conf_file),
        )


def _secrets_of(host: HostRecord) -> Iterator[str]:
    yield from secret_values(host.settings.get("env", {}))
    if host.profile:
        yield from secret_values(host.profile.env)
    if host.facts:
        for source in host.facts["nccl_settings"]:
            yield from secret_values(source["env"])
