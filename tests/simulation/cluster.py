"""A whole run's records for any number of made-up MI300X hosts, each with eight Broadcom rails."""

import json
import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Run
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import split_settings, whole_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import render
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report

from lab.hardware import Hardware
from lab.schema import validated
from unit.hosts import as_stored, facts_of, layout_of

from .fabric import Fabric, simulate
from .soak import SoakedCluster

TORCH = {"version": "2.13.0+rocm7.2", "cuda": None, "hip": "7.2", "backend": "nccl", "nccl": "2.27.7"}


@cache
def _template():
    with tempfile.TemporaryDirectory() as folder:
        return json.dumps(facts_of(Hardware(Path(folder), 1).fill(gpus="amd")))


def facts_numbered(number):
    """With addresses and GUIDs of its own, so that a report compresses no better than a real one."""
    high, low = divmod(number, 256)
    text = re.sub(r"ffff:c613:(\w\w)01", rf"ffff:0a\g<1>:{number:04x}", _template())
    text = re.sub(r"198\.19\.(\d+)\.1\b", rf"10.\g<1>.{high}.{low}", text).replace("/24", "/16")
    text = text.replace("0000:0000:0001:", f"{number * 40503 % 65536:04x}:0000:{number:04x}:")
    return {**json.loads(text), "hostname": f"h{number}"}


def records(names, own):
    hosts = {name: HostRecord({**own, "group": "g"}, facts_numbered(n)) for n, name in enumerate(names, 1)}
    rails, first = layout_of(hosts).rails, hosts[names[0]]
    profile = render("auto", first.facts, rails[names[0]], own.get("env", {}))
    return {name: replace(host, profile=profile, torch=TORCH) for name, host in hosts.items()}


def simulated_run(hosts, fabric=None, *, day=1, script=lambda cluster: None, perftest=False, **variables):
    """`hosts` is a count or names. Variables are given without their prefix, and `script` is for a soak."""
    names = [f"h{number}" for number in range(1, hosts + 1)] if isinstance(hosts, int) else hosts
    shared, own = split_settings(checked_values({f"preflight_{name}": value for name, value in variables.items()}))
    recorded, fabric = records(names, own), fabric or Fabric(noise=0.01)
    for record in recorded.values() if perftest else ():
        record.facts["libraries"]["perftest"] = "/usr/bin/ib_write_bw"
    group, soaks = layout_of(recorded).groups["g"], {}
    measured = simulate(group, fabric, **{"tests": (), **shared})
    if shared.get("soak"):
        fit = [name for name in names if name not in measured.not_good]
        cluster = SoakedCluster(group, fabric, script)
        soaks["g"] = cluster.soak(whole_settings(shared, own), fit)
        for name in cluster.lost:
            recorded[name] = replace(recorded[name], problems=(finding("host.lost", name, "It died."),))
    run = Run(f"day-{day}", f"2026-01-{day:02}T09:00:00+00:00", 41, None, shared, soaks=soaks)
    return build_report(run, recorded, measured.measurements)


def simulated_report(hosts, fabric=None, *, check=validated, **variables):
    """As JSON."""
    return check(as_stored(simulated_run(hosts, fabric, **variables)))
