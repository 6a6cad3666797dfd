"""From made-up hardware to a report, through the real probes, profiles and judge."""

import json
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Run
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import split_settings, whole_settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.inspection import inspect_host
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.cluster.arrangement import arrange
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.cluster.layout import lay_out
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import render
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report

from lab.hardware import Hardware
from lab.schema import validated


def machines(folder, count, *arguments, **options):
    return {f"h{n}": Hardware(folder / f"h{n}", n).fill(*arguments, **options) for n in range(1, count + 1)}


def facts_of(hardware, timeout_s=20):
    facts = json.loads(json.dumps(inspect_host(hardware.root, timeout_s=timeout_s)))
    facts["limits"]["memlock_bytes"] = "unlimited"  # the test's own process has a limit, and few CPUs
    facts["system"]["cpus"] = 128
    return facts


def facts_by_name(hosts):
    with ThreadPoolExecutor(8) as pool:  # each waits a second for its counters
        return dict(zip(hosts, pool.map(lambda h: facts_of(h) if isinstance(h, Hardware) else h, hosts.values())))


def settings_of(records, shared=None):
    return {name: whole_settings(shared or {}, record.settings) for name, record in records.items()}


def layout_of(records):
    return lay_out(records, settings_of(records))


def as_stored(report):
    return json.loads(json.dumps(report.to_json()))


def report_of(hosts, measurements=(), *, after=None, **variables):
    """As JSON. `hosts` holds hardware or facts by name. Variables are given without their prefix."""
    given = checked_values({f"preflight_{name}": value for name, value in {"level": "inspect", **variables}.items()})
    shared, own = split_settings(given)
    settings, records = whole_settings(shared, own), {}
    facts = facts_by_name(hosts)
    rails = arrange({name: HostRecord(own, facts[name]) for name in hosts}, dict.fromkeys(hosts, settings)).rails
    for name in hosts:
        profile = render(settings.profile, facts[name], rails.get(name, []), settings.env)
        records[name] = HostRecord(own, facts[name], profile, after=(after or {}).get(name))
    run = Run("run", "2026-01-01T00:00:00+00:00", 1, None, shared)
    return validated(as_stored(build_report(run, records, measurements)))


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


def said(report):
    parts = (report, *report["hosts"].values())
    return " ".join(item["message"] for part in parts for item in part["findings"])


def nvidia_xml(addresses, **inside):
    """`inside` has more XML for some GPUs, by `gpu0` and so on."""
    gpus = (
        f'<gpu id="0000{pci.upper()}"><uuid>GPU-{index}</uuid>{inside.get(f"gpu{index}", "")}</gpu>'
        for index, pci in enumerate(addresses)
    )
    return f"<nvidia_smi_log>{''.join(gpus)}</nvidia_smi_log>"


def show_nvidia(hardware, *, links=(12,) * 8, **inside):
    status = "".join(
        f"GPU {index}: A100 (UUID: GPU-{index})\n"
        + "".join(f"\t Link {link}: {'25 GB/s' if link < up else '<inactive>'}\n" for link in range(12))
        for index, up in enumerate(links)
    )
    addresses = [hardware.pci(slot, 1).name for slot in range(len(links))]
    hardware.tool("nvidia-smi", {"-q": nvidia_xml(addresses, **inside), "nvlink": status})
