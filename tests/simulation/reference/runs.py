"""A whole run on a reference cluster, through the real readers, profile, planner and judge."""

from dataclasses import asdict, replace

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord, Startup
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Run
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import split_settings, whole_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import checked_values
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.cluster.arrangement import arrange
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.cluster.layout import lay_out
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.render import render
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report

from ..fabric import measure_all
from .cluster import CURRENT
from .host import Identity
from .nccl_logs import has_a_cluster, log_of_all_hosts
from .reading import healthy, read
from .traffic import Traffic


def run(cluster, count, *, release=CURRENT, changed=(), seed=0, **variables):
    """The report of hosts h1 and up. `changed` takes the place of some. Variables are given without their prefix."""
    shared, own = split_settings(checked_values({f"preflight_{name}": value for name, value in variables.items()}))
    settings, usual = whole_settings(shared, own), cluster.host(release=release)
    hosts, readings = {}, {}
    for number in range(1, count + 1):
        identity = Identity(number, rack=(number - 1) // cluster.hosts_in_a_rack)
        hosts[identity.name] = replace(usual, identity=identity)
        readings[identity.name] = healthy(cluster, release, identity)
    for host in changed:
        hosts[host.identity.name], readings[host.identity.name] = host, read(host)

    records = {name: HostRecord(own, reading.facts) for name, reading in readings.items()}
    everyones_settings = dict.fromkeys(records, settings)
    arranged = arrange(records, everyones_settings)
    for name, rails in arranged.rails.items():
        profile = render(settings.profile, arranged.facts[name], rails, settings.env)
        records[name] = replace(records[name], profile=profile)
    layout = lay_out(records, everyones_settings, arranged)

    measurements = []
    for group in layout.groups.values():
        if not group.members or not settings.chosen_tests:
            continue
        traffic = Traffic(cluster.speeds, hosts, seed, has_racks=cluster.hosts_in_a_rack > 1)
        measurements += measure_all(group, settings, traffic)[1]
        names = [member.name for member in group.members]
        mnnvl = all(has_a_cluster(hosts[name]) for name in names)
        for name in names:
            log = log_of_all_hosts(hosts[name], records[name].profile.env, len(names), mnnvl=mnnvl)
            records[name] = _after_the_traffic(records[name], hosts[name], readings[name].after, log)
    about = Run("run", "2026-01-01T09:00:00+00:00", 90, None, shared)
    return build_report(about, records, measurements, inspected=layout.inspected)


def _after_the_traffic(record, host, read_again, log):
    addresses = tuple(gpu.function.address for gpu in host.gpus)
    torch = {**host.torch, "backends": ["gloo", "nccl"], "backend": "nccl", "gpus": list(addresses)}
    vendor = record.facts["gpus"][0]["vendor"]
    startup = Startup(
        "/opt/venv/bin/python", torch=torch, gpu_vendor=vendor, gpus_on_bus=addresses, gpus_seen=addresses
    )
    digest = LogDigest()
    digest.read(log, between_hosts=True)
    after = {**read_again, "nccl": asdict(digest), "failed_trials": 0}
    return replace(record, torch=torch, startup=startup, after=after)
