"""From made-up hardware to a report, through the real probes, profiles and judge."""

import json

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import FIELDS, Settings, read_settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.inspection import inspect_host
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.layout import lay_out
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import render
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.document import build_report

from lab.hardware import Hardware


def machines(folder, count, *arguments, **options):
    return {f"h{n}": Hardware(folder / f"h{n}", n).fill(*arguments, **options) for n in range(1, count + 1)}


def facts_of(hardware, timeout_s=20):
    facts = json.loads(json.dumps(inspect_host(hardware.root, timeout_s=timeout_s)))
    facts["limits"]["memlock_bytes"] = "unlimited"  # the test's own process has a limit
    return facts


def report_of(hosts, measurements=(), **variables):
    """`hosts` holds hardware or facts by name. Variables are given without their prefix."""
    given = read_settings({f"preflight_{name}": value for name, value in {"level": "inspect", **variables}.items()})
    own = {name: value for name, value in given.items() if FIELDS[name].metadata["per_host"]}
    facts = {name: facts_of(host) if isinstance(host, Hardware) else host for name, host in hosts.items()}
    rails = lay_out({name: HostRecord(own, facts[name]) for name in hosts}).rails
    settings = Settings(**given)
    records = {
        name: HostRecord(own, facts[name], render(settings.profile, facts[name], rails.get(name, []), settings.env))
        for name in hosts
    }
    shared = {name: value for name, value in given.items() if name not in own}
    run = {"id": "run", "started": "2026-01-01T00:00:00+00:00", "duration_s": 1, "stopped": None, "settings": shared}
    return json.loads(json.dumps(build_report(run, records, measurements)))


def findings_of(report, severities=("fail", "warn")):
    """Host, check and component; the host of a top-level finding is `None`."""
    lists = {None: report["findings"], **{name: host["findings"] for name, host in report["hosts"].items()}}
    return {
        (name, item["check"], item["component"])
        for name, findings in lists.items()
        for item in findings
        if item["severity"] in severities
    }


def not_good(report):
    return {name: host["verdict"] for name, host in report["hosts"].items() if host["verdict"] != "good"}
