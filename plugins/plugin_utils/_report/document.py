"""`report.json`, from which every other output is made."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ...module_utils._core.checks import CHECKS, finding, verdict_of
from ...module_utils._core.records import Finding, HostRecord, Json, Measurement
from ...module_utils._core.secrecy import secret_values, without_secrets
from ...module_utils._core.settings import Settings
from .._diagnosis.job_settings import communicator_in_effect
from .._diagnosis.judge import VERDICTS, Judgement, judge
from .._diagnosis.snapshot import Snapshot

SCHEMA = 1


def build_report(
    run: Json, hosts: Mapping[str, HostRecord], measurements: Sequence[Measurement], baseline: Snapshot | None = None
) -> Json:
    settings, judged = Settings(**run["settings"]), judge(run, hosts, measurements, baseline)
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
        "findings": [vars(item) for item in findings if CHECKS[item.check].shared],
        "baseline": judged.baseline,
        "references": judged.references,
        "output_errors": [],
    }
    known = {value for host in hosts.values() for value in _secrets_of(host)}
    return {
        **without_secrets(report, known),
        "hosts": {name: _host(name, hosts[name], judged, own[name], settings, known) for name in judged.verdicts},
        "measurements": [_as_stored(item, known) for item in measurements],
    }


def _as_stored(item: Measurement, secrets: set[str]) -> Json:
    record = dict(vars(item))
    if item.planned_bytes is None:
        del record["planned_bytes"]
    return without_secrets(record, secrets) if item.error else record


def _secrets_of(host: HostRecord) -> set[str]:
    inherited = [source["env"] for source in host.facts["nccl_settings"]] if host.facts else []
    sources = (host.settings.get("env", {}), (host.profile or {}).get("env", {}), *inherited)
    return {value for env in sources for value in secret_values(env)}


def _as_seen_by(host: str, item: Finding, judged: Judgement) -> Json:
    if CHECKS[item.check].shared:
        names = {rail.label: rail.name for rail in judged.layout.rails.get(host, ())}
        component = names.get(item.component or "", item.component)
        item = finding("host.implicated", host, f"It is named by {item.check} on {item.component}.", component)
    return {key: value for key, value in vars(item).items() if key != "hosts"}


def _host(
    name: str, record: HostRecord, judged: Judgement, findings: list[Json], settings: Settings, secrets: set[str]
) -> Json:
    profile = record.profile or {}
    host = {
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
            {**vars(rail), "overlay": profile.get("rail_env", {}).get(rail.label, {})}
            for rail in judged.layout.rails.get(name, ())
        ],
        "torch": record.torch,
        "communicator": communicator_in_effect(settings, record),
        "settings": record.settings,
        "after": record.after,
        # With the rest, this is all that judging the run again needs.
        "recorded": {
            "problems": [vars(item) for item in record.problems],
            "profile": {key: value for key, value in profile.items() if key not in ("env", "reasons", "rail_env")},
        },
    }
    # The facts are most of a report, and only these two parts of them come from the user's side.
    said = {key: record.facts[key] for key in ("nccl_settings", "busy")} if record.facts else {}
    return {
        **without_secrets(host, secrets),
        "facts": record.facts and {**record.facts, **without_secrets(said, secrets)},
    }
