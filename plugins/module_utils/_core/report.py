"""A run's report, and its form in `report.json`, which docs/report.schema.json describes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Optional

from .facts import NotRun
from .records import Finding, HostRecord, Json, Measurement, Rail, RenderedProfile, Startup, from_json
from .routes import LEAVES_PROBE, SPINES_PROBE
from .settings import RunSettings, Settings, run_settings, whole_settings
from .soak import Soak

SCHEMA = 1
VERDICTS = ("bad", "unreachable", "suspect", "untested", "good")  # the first that applies
# By test, what its figures are held against: for each rail, for each variant, or between `hosts`.
References = dict[str, dict[str, Optional[float]]]
Thresholds = dict[str, dict[str, float]]  # by test, and by number of hosts or rail; in the test's unit
ONLY_WHERE_SET = (
    *("planned_bytes", "environment", "figures", "settings_read", "launch", "unit", "better", "output"),
    *("load", "turns", "loaded_gb_per_s"),
)
_ALWAYS_STORED = dict.fromkeys(item.name for item in fields(Measurement) if item.name not in ONLY_WHERE_SET)
_SOMETIMES_STORED = [item.name for item in fields(Measurement) if item.name in ONLY_WHERE_SET]
_IMPLICATED = "host.implicated"
_STORED_OF_A_PROFILE = ("name", "transport", "plugin", "alltoall", "unset", "prepend", "library", "gpu_limits")


@dataclass(frozen=True)
class Run:
    id: str
    started: str
    duration_s: float
    stopped: str | None  # why it ended early
    settings: Json  # those that were given for the whole run
    rejudged_from: str | None = None
    groups_left_out: tuple[str, ...] = ()  # the preflight_group of hosts that --limit left out; "" where they have none
    tests: tuple[str, ...] = ()  # those of all groups, where they differ
    scheduler: str | None = None  # slurm or kubernetes, where that is how the hosts were reached
    soaks: Mapping[str, Soak] = field(default_factory=dict)  # by group
    earlier_sheet: Json | None = None  # of the acceptance that it amends
    interim: bool = False  # the run was still going when this was written
    anonymized: bool = False  # it is a copy, in which the hosts have other names

    @property
    def chosen_tests(self) -> tuple[str, ...]:
        return self.tests or self.shared.chosen_tests

    @cached_property
    def shared(self) -> RunSettings:
        return run_settings(self.settings)

    def settings_of(self, hosts: Mapping[str, HostRecord]) -> dict[str, Settings]:
        return {name: whole_settings(self.settings, host.settings) for name, host in hosts.items()}

    def to_json(self) -> Json:
        stored = {name: getattr(self, name) for name in ("id", "started", "duration_s", "stopped", "settings")}
        stored.update(level=self.shared.level, tests=self.chosen_tests)
        if self.rejudged_from:
            stored["rejudged_from"] = self.rejudged_from
        if self.scheduler:
            stored["scheduler"] = self.scheduler
        if self.groups_left_out:
            stored["groups_left_out"] = self.groups_left_out
        if self.interim:
            stored["interim"] = True
        if self.anonymized:
            stored["anonymized"] = True
        return stored


@dataclass(frozen=True)
class Change:
    """A version or setting that differs from the baseline's."""

    what: str
    before: str
    now: str
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class Baseline:
    id: str
    started: str
    figures_compared: int
    changes: tuple[Change, ...]

    @classmethod
    def load(cls, data: Json) -> Baseline:
        return from_json(cls, {**data, "changes": [from_json(Change, item) for item in data["changes"]]})

    def to_json(self) -> Json:
        return {**vars(self), "changes": [vars(item) for item in self.changes]}


@dataclass(frozen=True)
class Reading:
    """What one host, or one set of hosts, showed of an agreed figure."""

    hosts: tuple[str, ...]
    status: str  # met, missed or not run
    text: str  # the figure, or why there is none
    margin: float = 0.0  # the lower, the worse


@dataclass(frozen=True)
class Criterion:
    """One agreed figure, such as a key of preflight_expect."""

    name: str
    wanted: str
    readings: tuple[Reading, ...]
    of_all_hosts: bool = False  # only one measurement on all hosts of a group meets it

    @property
    def worst(self) -> Reading:
        return min(self.readings, key=lambda item: (("missed", "not run", "met").index(item.status), item.margin))

    @property
    def status(self) -> str:
        return self.worst.status

    @classmethod
    def load(cls, data: Json) -> Criterion:
        readings = tuple(from_json(Reading, item) for item in data["readings"])
        return cls(data["name"], data["wanted"], readings, data.get("of_all_hosts", False))

    def to_json(self) -> Json:
        readings = [vars(item) for item in self.readings]
        return {**vars(self), "status": self.status, "worst": vars(self.worst), "readings": readings}


@dataclass(frozen=True)
class Communicator:
    """The communicator settings that were in effect on a host."""

    applied: bool
    reason: str | None  # why not
    options: Mapping[str, Json]  # by test; where a variable overrides an option, it holds the variable's value
    overridden: Mapping[str, str]


@dataclass(frozen=True)
class HostReport:
    verdict: str
    group: str | None
    findings: list[Finding]
    tests: list[str]  # those that covered it
    not_applicable: Mapping[str, str]  # by test, the reason
    tests_not_run: Mapping[str, str]
    rails: list[Rail]
    communicator: Communicator | None
    record: HostRecord  # all that judging it again needs
    untraced: Sequence[NotRun] = ()  # what hop counts could not show of its rails

    @classmethod
    def load(cls, name: str, data: Json) -> HostReport:
        return cls(
            verdict=data["verdict"],
            group=data["group"],
            findings=[from_json(Finding, {**item, "hosts": (name,)}) for item in data["findings"]],
            tests=data["tests"],
            not_applicable=data["not_applicable"],
            tests_not_run=data["tests_not_run"],
            rails=[from_json(Rail, rail) for rail in data["rails"]],
            communicator=data["communicator"] and from_json(Communicator, data["communicator"]),
            record=_load_record(data),
            untraced=[item for item in data["not_run"] if item["probe"] in (LEAVES_PROBE, SPINES_PROBE)],
        )

    @property
    def probes_not_run(self) -> list[NotRun]:
        of_the_inspection = self.record.facts["not_run"] if self.record.facts else []
        return [*of_the_inspection, *self.untraced]

    def to_json(self) -> Json:
        record, profile = self.record, self.record.profile
        overlays = profile.rail_env if profile else {}
        return {
            "verdict": self.verdict,
            "group": self.group,
            "findings": [_without_hosts(item) for item in self.findings],
            "tests": self.tests,
            "not_applicable": self.not_applicable,
            "not_run": self.probes_not_run,
            "tests_not_run": self.tests_not_run,
            "skipped_checks": record.settings.get("skip_checks", []),
            "profile": profile and profile.name,
            "env": profile.env if profile else {},
            "env_file": profile and profile.env_file,
            "conf_file": profile and profile.conf_file,
            "rails": [{**vars(rail), "overlay": overlays.get(rail.label, {})} for rail in self.rails],
            "torch": record.torch,
            "communicator": self.communicator and vars(self.communicator),
            "settings": record.settings,
            "after": record.after,
            "recorded": _recorded(record),
            "facts": record.facts,
        }


def _without_hosts(item: Finding) -> Json:
    return {key: value for key, value in vars(item).items() if key != "hosts"}


def _recorded(record: HostRecord) -> Json:
    """What a host's other keys do not hold of its record."""
    recorded: Json = {"problems": [vars(item) for item in record.problems], "profile": {}}
    if record.profile:
        files = ("env_file", "conf_file") if record.profile.env_file else ()
        recorded["profile"] = {name: getattr(record.profile, name) for name in (*_STORED_OF_A_PROFILE, *files)}
    if record.profile and record.profile.variants:
        recorded["profile"]["variants"] = record.profile.variants
    if record.startup:
        recorded["startup"] = vars(record.startup)
    if record.cabling:
        recorded["cabling"] = record.cabling
    return recorded


def _load_record(host: Json) -> HostRecord:
    recorded, profile = host["recorded"], None
    if recorded["profile"]:
        overlays = {rail["label"]: rail["overlay"] for rail in host["rails"]}
        profile = from_json(RenderedProfile, {**recorded["profile"], "env": host["env"], "rail_env": overlays})
    return HostRecord(
        settings=host["settings"],
        facts=host["facts"],
        profile=profile,
        torch=host["torch"],
        after=host["after"],
        problems=tuple(from_json(Finding, item) for item in recorded["problems"]),
        startup=from_json(Startup, recorded["startup"]) if "startup" in recorded else None,
        cabling=tuple(recorded.get("cabling", ())),
    )


def measurement_json(item: Measurement) -> Json:
    stored = {**_ALWAYS_STORED, **vars(item)}
    if len(stored) > len(_ALWAYS_STORED):  # the others follow in the order of their fields
        for name in _SOMETIMES_STORED:
            if name in stored and (value := stored.pop(name)) is not None:
                stored[name] = value
    return stored


@dataclass(frozen=True)
class Report:
    passed: bool
    run: Run
    selected_hosts: list[str] | None  # None without preflight_min_good
    findings: list[Finding]  # those that are not about one host
    baseline: Baseline | None
    references: Mapping[str, References]  # by group
    hosts: dict[str, HostReport]
    measurements: list[Measurement]
    output_errors: list[str] = field(default_factory=list)  # it grows while the outputs are written
    failed_exports: list[str] = field(default_factory=list)  # the files that those errors are about; not stored
    unwritten: str | None = None  # why report.json or the host lists could not be written
    kept_in: str | None = None  # the folder that has the report, where its own could not take all of it
    tuning: Mapping[str, Json] = field(default_factory=dict)  # by group
    criteria: tuple[Criterion, ...] = ()
    thresholds: Mapping[str, Thresholds] = field(default_factory=dict)  # by group

    @cached_property
    def counts(self) -> dict[str, int]:
        counted = Counter(host.verdict for host in self.hosts.values())
        return {verdict: counted[verdict] for verdict in VERDICTS}

    @cached_property
    def failed_outputs(self) -> dict[str, dict[tuple[str, str | None], Measurement]]:
        """By host that is not good, and by payload and device: its last run that failed or was a repeat."""
        measurements = list(self.measurements)
        for soak in self.run.soaks.values():
            for episode in soak["episodes"]:
                measurements += (from_json(Measurement, item) for item in episode["measurements"])
        found: dict[str, dict[tuple[str, str | None], Measurement]] = {}
        for item in measurements:
            if item.launch and item.ran and item.environment is None and (item.failed or item.output is not None):
                for name in item.hosts:
                    if self.hosts[name].verdict != "good":
                        found.setdefault(name, {})[item.test, item.component] = item
        return found

    @cached_property
    def bad_hosts(self) -> list[str]:
        """For bad_hosts.txt: those that are not good, unless the set-up kept their whole group from being tested."""
        working = {host.group for host in self.hosts.values() if host.verdict == "good"}
        found = []
        for name, host in self.hosts.items():
            failures = [item.check for item in host.findings if item.severity == "fail" or item.check == _IMPLICATED]
            by_the_setup = bool(failures) and all(check.startswith(("setup.", _IMPLICATED)) for check in failures)
            has_good_peers = host.group in working if host.group else bool(working)
            is_spared = host.verdict == "untested" and by_the_setup and not has_good_peers
            if host.verdict != "good" and not is_spared:
                found.append(name)
        return found

    @property
    def lets_jobs_start(self) -> bool:
        """They read the host lists, so a pass that was not written is none."""
        return self.passed and not self.unwritten

    @property
    def records(self) -> dict[str, HostRecord]:
        return {name: host.record for name, host in self.hosts.items()}

    @classmethod
    def load(cls, data: Json) -> Report:
        return cls(
            passed=data["passed"],
            run=from_json(Run, {**data["run"], "soaks": data.get("soak", {}), "earlier_sheet": data.get("amends")}),
            selected_hosts=data["selected_hosts"],
            findings=[from_json(Finding, item) for item in data["findings"]],
            baseline=data["baseline"] and Baseline.load(data["baseline"]),
            references=data["references"],
            hosts={name: HostReport.load(name, host) for name, host in data["hosts"].items()},
            measurements=[from_json(Measurement, item) for item in data["measurements"]],
            output_errors=list(data["output_errors"]),
            tuning=data.get("tuning", {}),
            criteria=tuple(map(Criterion.load, data.get("criteria", ()))),
            thresholds=data.get("thresholds", {}),
        )

    def head_json(self) -> Json:
        """The small parts."""
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "counts": self.counts,
            "run": self.run.to_json(),
            "selected_hosts": self.selected_hosts,
            "findings": [vars(item) for item in self.findings],
            "baseline": self.baseline and self.baseline.to_json(),
            "references": self.references,
            "thresholds": self.thresholds,
            "output_errors": self.output_errors,
            **({"tuning": self.tuning} if self.run.shared.tune else {}),
        }

    def bulk_json(self) -> Json:
        """The parts that only some runs have, and that are too large to be indented."""
        criteria = [item.to_json() for item in self.criteria]
        parts = {"criteria": criteria, "soak": self.run.soaks, "amends": self.run.earlier_sheet}
        return {name: part for name, part in parts.items() if part}

    def to_json(self) -> Json:
        return {
            **self.head_json(),
            **self.bulk_json(),
            "hosts": {name: host.to_json() for name, host in self.hosts.items()},
            "measurements": [measurement_json(item) for item in self.measurements],
        }
