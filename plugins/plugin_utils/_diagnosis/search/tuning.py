"""Which variant to measure next, and which has won. All run in turn on the same hosts, so that drift favours none."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from ....module_utils._core.job import Environment
from ....module_utils._core.records import Group, Measurement, Trial
from ....module_utils._core.settings import CURRENT, RunSettings
from ....module_utils._core.spec import Kind
from ..inspection.nccl_names import KNOWN, NUMBERS
from .device_search import FAILURES_TO_CONVICT
from .significance import gain, is_faster

_FIRST_RUNS, _ALL_RUNS = 4, 10  # of every variant, and of those that may yet win
_LEAST_GAIN = 0.01
# The chance that any of the variants wins by luck: on its first runs, and on all of them.
_EARLY_CHANCE, _FINAL_CHANCE = 0.002, 0.025


class Tuning:
    def __init__(
        self, group: Group, settings: RunSettings, measurements: Sequence[Measurement], fit: Sequence[str]
    ) -> None:
        """`fit` has the hosts that passed the tests. Where one is lost, the figures start anew."""
        self._group, self._settings = group, settings
        self.spec = settings.spec(settings.tune_for)
        self.hosts = tuple(fit[:2] if self.spec.kind is Kind.RAIL else fit)
        self._single = settings.variants_or(group.variants)
        rounds = defaultdict(list)
        for item in measurements:
            if item.environment is not None:
                rounds[item.environment, item.round].append(item)
        self.runs: dict[str, list[list[Measurement]]] = defaultdict(list)
        for (name, __), run in rounds.items():
            is_whole = all(item.status != "lost" for item in run)
            if is_whole and {host for item in run for host in item.hosts} == set(self.hosts):
                self.runs[name].append(run)

    def environment(self, name: str) -> Environment:
        return {key: value for part in name.split("+") for key, value in self._single[part].items()}

    def failure(self, name: str) -> Measurement | None:
        """What strikes it out."""
        failures = [found for run in self.runs[name] if (found := self._failure_in(run))]
        return failures[-1] if len(failures) >= (FAILURES_TO_CONVICT if name == CURRENT else 1) else None

    def _failure_in(self, run: Sequence[Measurement]) -> Measurement | None:
        failed = next((item for item in run if item.failed), None)
        return failed or (None if self.speeds_by_size(run) else run[0])

    def speeds_by_size(self, run: Sequence[Measurement]) -> dict[int, float]:
        """Over the run's hosts, devices or directions."""
        by_size = defaultdict(list)
        for item in run:
            if speed := self.spec.figure.speed(item):
                by_size[item.nominal_bytes].append(speed)
        return {size: statistics.geometric_mean(by_size[size]) for size in sorted(by_size)}

    def curves(self, name: str) -> list[dict[int, float]]:
        return [self.speeds_by_size(run) for run in self.runs[name] if not self._failure_in(run)]

    def speeds(self, name: str) -> list[float]:
        """Of each run, at its largest size."""
        return [curve[max(curve)] for curve in self.curves(name)]

    def ignored(self, name: str) -> list[str]:
        """NCCL logs each number that it reads. A payload's log is its own, so there only unknown names count."""
        names = [each for each in self.environment(name) if each.startswith("NCCL_")]
        if self.spec.launch:
            return [each for each in names if each not in KNOWN]
        if not self._group.gpus or not self.spec.makes_communicator:
            return names
        read = {each for run in self.runs[name] for item in run for each in item.settings_read or ()}
        unread = [each for each in names if each not in read and self.environment(name)[each] is not None]
        return [each for each in unread if each in NUMBERS or each not in KNOWN] if self.speeds(name) else []

    def changes_nothing(self, name: str) -> bool:
        ignored = self.ignored(name)
        return bool(ignored) and len(ignored) == len(self.environment(name)) and not self.spec.launch

    def _is_ahead(self, name: str) -> bool:
        if name == CURRENT or self.failure(name) or self.changes_nothing(name):
            return False
        own, usual = self.speeds(name), self.speeds(CURRENT)
        return min(len(own), len(usual)) >= _FIRST_RUNS and gain(own, usual) >= _LEAST_GAIN

    def beats_current(self, name: str) -> bool:
        if not self._is_ahead(name):
            return False
        own, usual, rivals = self.speeds(name), self.speeds(CURRENT), len(self._single) - 1
        if len(own) >= _ALL_RUNS:
            return is_faster(own, usual, chance=_FINAL_CHANCE / rivals)
        return is_faster(own, usual, chance=_EARLY_CHANCE / rivals)

    @cached_property
    def _winners(self) -> list[str]:
        """The best first."""
        winners = [name for name in self._single if self.beats_current(name)]
        return sorted(winners, key=lambda name: -statistics.geometric_mean(self.speeds(name)))

    @cached_property
    def _combination(self) -> str | None:
        """Of the profile's candidates that won, and set different variables."""
        parts: list[str] = []
        for name in () if self._settings.variants else self._winners:
            if all(self._single[name].keys().isdisjoint(self._single[part]) for part in parts):
                parts.append(name)
        return "+".join(sorted(parts)) if len(parts) > 1 else None

    @property
    def names(self) -> list[str]:
        combined = [name for name, runs in self.runs.items() if runs and name not in self._single]
        return [*self._single, *combined]

    @property
    def winner(self) -> str:
        winners = [name for name in self.names if self.beats_current(name)]
        return max(winners, key=lambda name: statistics.geometric_mean(self.speeds(name)), default=CURRENT)

    def _due(self) -> list[str]:
        sound = [name for name in self._single if not self.failure(name)]
        if CURRENT not in sound:
            return []
        if new := [name for name in sound if len(self.speeds(name)) < _FIRST_RUNS]:
            return new
        if undecided := [name for name in sound if self._is_undecided(name)]:
            return undecided + ([CURRENT] if len(self.speeds(CURRENT)) < _ALL_RUNS else [])
        combined = self._combination
        if not combined or self.failure(combined):
            return []
        return [combined] if len(self.speeds(combined)) < _FIRST_RUNS or self._is_undecided(combined) else []

    def _is_undecided(self, name: str) -> bool:
        return self._is_ahead(name) and len(self.speeds(name)) < _ALL_RUNS and not self.beats_current(name)

    def least_runs_left(self) -> int:
        """With the next one. A variant that may yet win gets more."""
        return sum(max(1, _FIRST_RUNS - len(self.speeds(name))) for name in self._due())

    def next_round(self) -> list[Trial]:
        due = self._due() if len(self.hosts) >= (2 if self.spec.needs_two_hosts else 1) else []
        if not due:
            return []
        fewest = min(len(self.runs[name]) for name in due)
        turn = [name for name in due if len(self.runs[name]) == fewest]
        name = turn[-1] if fewest % 2 else turn[0]  # back and forth
        sizes_bytes = self._settings.tuning_sizes_bytes(self.spec, gpus=self._group.gpus)
        rail = self._group.labels[0] if self.spec.kind is Kind.RAIL else None
        sets = [(host,) for host in self.hosts] if self.spec.kind is Kind.DEVICE else [self.hosts]
        return [Trial(self.spec.name, hosts, sizes_bytes, rail, environment=name) for hosts in sets]
