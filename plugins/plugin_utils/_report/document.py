"""`report.json`, from which every other output is made."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...module_utils._core.checks import CHECKS, finding, verdict_of
from ...module_utils._core.records import Finding, HostRecord, Json, Measurement
from ...module_utils._core.settings import Settings
from .._diagnosis.job_settings import communicator_in_effect
from .._diagnosis.judge import VERDICTS, Judgement, judge

SCHEMA = 1
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)")


def build_report(run: Json, hosts: Mapping[str, HostRecord], measurements: Sequence[Measurement]) -> Json:
    """`run` has the run-wide `settings`, and `stopped` if it ended early."""
    settings = Settings(**run["settings"])
    judged = judge(settings, hosts, measurements, stopped=run["stopped"])
    findings = sorted(judged.findings, key=lambda item: ("fail", "warn", "info").index(item.severity))
    own = defaultdict(list)
    for item in findings:
        for host in item.hosts if verdict_of(item) or not CHECKS[item.check].shared else ():
            own[host].append(_as_seen_by(host, item, judged))
    counts = Counter(judged.verdicts.values())
    report = {
        "schema": SCHEMA,
        "passed": judged.passed,
        "counts": {verdict: counts[verdict] for verdict in VERDICTS},
        "run": {**run, "level": settings.level, "tests": settings.chosen_tests},
        "selected_hosts": judged.selected if settings.min_good else None,
        "hosts": {name: _host(name, hosts[name], judged, own[name], settings) for name in judged.verdicts},
        "findings": [asdict(item) for item in findings if CHECKS[item.check].shared],
    }
    return {**_without_secrets(report), "measurements": [asdict(item) for item in measurements]}


def _as_seen_by(host: str, item: Finding, judged: Judgement) -> Json:
    if CHECKS[item.check].shared:
        names = {rail.label: rail.name for rail in judged.layout.rails.get(host, ())}
        component = names.get(item.component or "", item.component)
        item = finding("host.implicated", host, f"It is named by {item.check} on {item.component}.", component)
    return {key: value for key, value in asdict(item).items() if key != "hosts"}


def _host(name: str, record: HostRecord, judged: Judgement, findings: list[Json], settings: Settings) -> Json:
    profile = record.profile or {}
    return {
        "verdict": judged.verdicts[name],
        "group": judged.layout.group_of[name] or None,
        "findings": findings,
        "tests": judged.tests.get(name, []),
        "not_applicable": judged.not_applicable.get(name, {}),
        "not_run": record.facts["not_run"] if record.facts else [],
        "tests_not_run": judged.not_run.get(name, {}),
        "skipped_checks": record.settings.get("skip_checks", []),
        "profile": profile.get("name"),
        "env": profile.get("env", {}),
        "env_file": profile.get("env_file"),
        "conf_file": profile.get("conf_file"),
        "rails": [
            {**asdict(rail), "overlay": profile.get("rail_env", {}).get(rail.label, {})}
            for rail in judged.layout.rails.get(name, ())
        ],
        "torch": record.torch,
        "communicator": communicator_in_effect(settings, record),
        "settings": record.settings,
        "facts": record.facts,
        "after": record.after,
    }


def _without_secrets(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        if key in ("env", "overlay"):
            value = {name: "***" if _SECRET_NAME.search(name.upper()) else entry for name, entry in value.items()}
        return {name: _without_secrets(entry, name) for name, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [_without_secrets(entry) for entry in value]
    return re.sub(r"://[^/\s]+@", "://***@", value) if isinstance(value, str) and "@" in value else value
