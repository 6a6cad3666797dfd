"""What NCCL's own log says of the trials. Its errors often name the wrong host, so they are evidence only."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.nccl_errors import cause_of
from ....module_utils._core.nccl_log import BUILT_IN_NETWORKS, RAIL_CHANNELS
from ....module_utils._core.records import Finding
from ....module_utils._core.text import counted
from . import vendor_checks
from .subject import Inspected, Peers


def _over_rdma(hosts: Peers) -> list[Inspected]:
    return [host for host in hosts if host.profile and host.profile.transport not in (None, "Socket")]


def fallback(hosts: Peers) -> Iterator[Finding]:
    logged = [host for host in _over_rdma(hosts) if host.nccl_log.get("networks")]
    fallen = [host for host in logged if "Socket" in host.nccl_log["networks"]]
    check = "nccl.fallback" if len(fallen) < len(logged) else "nccl.all_sockets"
    for host in fallen:
        item = finding(
            check, host.name, "NCCL used TCP sockets between hosts, although the profile is for RDMA.", "NCCL"
        )
        reason = host.nccl_log.get("sockets_reason")
        # Under a plugin, NCCL's own transport finds no device on a healthy host too.
        if reason and not _wants_a_plugin(host) and (cause := cause_of(reason)):
            item = replace(item, message=f"{item.message} It logged: {reason}", remedy=cause.remedy)
        yield item


def _wants_a_plugin(host: Inspected) -> bool:
    return bool(host.profile and host.profile.plugin)


def plugin(hosts: Peers) -> Iterator[Finding]:
    """Without its plugin RCCL takes its own IB transport, and may run well enough for nobody to notice."""
    asked = {host.name: name for host in hosts if host.profile and (name := host.profile.plugin)}
    logged = [host for host in hosts if host.name in asked and host.nccl_log.get("networks")]
    built_in = {host.name: [name for name in host.nccl_log["networks"] if name in BUILT_IN_NETWORKS] for host in logged}
    check = "nccl.no_plugin" if all(built_in.values()) else "nccl.plugin"
    for name, networks in built_in.items():
        if networks:
            message = f"NCCL used its own network {networks[0]} between hosts; the profile asks for {asked[name]}."
            yield finding(check, name, message, "network plugin")


def channels(hosts: Peers) -> Iterator[Finding]:
    for host in hosts:
        count = host.nccl_log.get("rail_channels")
        if count and count < RAIL_CHANNELS:
            message = f"NCCL gave the rail tests {counted(count, 'channel')}, of the {RAIL_CHANNELS} asked for."
            yield finding("nccl.channels", host.name, message, "NCCL")


def gpudirect(hosts: Peers) -> Iterator[Finding]:
    logged = [
        host
        for host in _over_rdma(hosts)
        if host.nccl_log.get("channels") and "Socket" not in host.nccl_log["networks"]
    ]
    lacking = [host for host in logged if not host.nccl_log["gpudirect_channels"]]
    for host in lacking:
        message = "None of NCCL's network channels used GPUDirect RDMA"
        if len(lacking) < len(logged):
            yield finding("nccl.gpudirect", host.name, f"{message}, as those of its peers did.", "peer memory")
        else:
            yield finding("nccl.no_gpudirect", host.name, f"{message}.", "peer memory")


def warnings(hosts: Peers) -> Iterator[Finding]:
    owners = {
        address: host.name for host in hosts for item in host.facts["interfaces"] for address in item["addresses"]
    }
    for host in hosts:
        for item in host.nccl_log.get("warnings", ()):
            peer = f" with {owners.get(item['peer'], item['peer'])}" if item["peer"] else ""
            message = f"NCCL logged {item['meaning']}{peer}: {item['line']}"
            yield finding("nccl.warning", host.name, message, item["nic"] or "NCCL")


INSPECTIONS = (fallback, plugin, vendor_checks.after_traffic, channels, gpudirect, warnings)
