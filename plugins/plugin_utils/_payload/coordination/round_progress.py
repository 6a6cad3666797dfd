"""How far a leader has come, in words for the console. Every total is an estimate, since a fault adds rounds."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence

from ....module_utils._core.records import Group, Json, Trial
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.text import counted, duration, listing
from ..._diagnosis.search.tuning import Tuning

_MOST_HOSTS_NAMED = 4


class RoundProgress:
    def __init__(self, group: Group, settings: RunSettings) -> None:
        self._group, self._settings = group, settings
        self._rounds_by_test: Counter[str] = Counter()
        self._began_s: dict[str, list[float]] = {"rounds": [], "tuning": []}  # each round, by stage

    def of_a_round(self, number: int, trials: Sequence[Trial], now_s: float) -> Json:
        left = self._rounds_left(trials)
        text = f"round {number} of about {number + left}: {self._describe(trials)}"
        return self._event("rounds", text, done=number - 1, left=left + 1, now_s=now_s)

    def of_tuning(self, tuning: Tuning, trials: Sequence[Trial], now_s: float) -> Json:
        name = trials[0].environment or ""
        done, left = sum(map(len, tuning.runs.values())), tuning.least_runs_left()
        text = f"tuning, test run {done + 1} of at least {done + left}: {trials[0].test} with “{name}”"
        if speeds := tuning.speeds(name):
            text += f" (so far {tuning.spec.figure.text(statistics.geometric_mean(speeds))})"
        return self._event("tuning", text, done=done, left=left, now_s=now_s)

    def _event(self, stage: str, text: str, *, done: int, left: int, now_s: float) -> Json:
        began_s = self._began_s[stage]
        began_s.append(now_s)
        if len(began_s) > 1:
            mean_s = (now_s - began_s[0]) / (len(began_s) - 1)
            text += f"; about {duration(max(1, left * mean_s))} left"
        return {"event": "round", "stage": stage, "text": text, "share": done / (done + left)}

    def _rounds_left(self, trials: Sequence[Trial]) -> int:
        """After this one. The tests take their turns in the order of the settings."""
        tests = {trial.test for trial in trials}
        is_across_hosts = any(len(trial.hosts) > 1 for trial in trials)
        for test in tests:
            spec = self._settings.spec(test)
            if is_across_hosts or spec.kind is Kind.DEVICE:
                self._rounds_by_test[test] += 1
        left = 0
        for spec in reversed(self._settings.specs):
            had = self._rounds_by_test[spec.name]
            left += max(0, self._usual_rounds(spec) - had)
            if had:
                break
        return left

    def _usual_rounds(self, spec: Spec) -> int:
        """In a healthy group, apart from the first round, in which each host does all that it can do alone."""
        hosts = len(self._group.members)
        if spec.kind is Kind.DEVICE:
            return 1 if spec.launch else 0
        if hosts == 1 or (spec.by_perftest and not self._group.members[0].perftest):
            return 0
        if spec.kind is Kind.RAIL:
            return 1
        sizes = set()
        for size in self._settings.hosts_per_trial(spec, alltoall_hosts=self._group.alltoall_hosts):
            sizes.add(min(size, hosts) if isinstance(size, int) else hosts)
        return len(sizes)

    def _describe(self, trials: Sequence[Trial]) -> str:
        what = listing(trial.rail or trial.test for trial in trials)
        if self._settings.spec(trials[0].test).by_perftest:
            what = f"{trials[0].test} over {what}"
        hosts = {host for trial in trials for host in trial.hosts}
        if len(hosts) <= _MOST_HOSTS_NAMED:
            return f"{what} on {listing(hosts)}"
        return f"{what} on {counted(len(hosts), 'host')}"
