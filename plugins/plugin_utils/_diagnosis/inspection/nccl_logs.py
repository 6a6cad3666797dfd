"""What NCCL's own log says of the trials. Its errors often name the wrong host, so they are evidence only."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.nccl_log import BUILT_IN_NETWORKS, RAIL_CHANNELS
from ....module_utils._core.records import Finding, Json
from ....module_utils._core.text import counted
from .subject import Inspected, Peers


def _log(host: Inspected) -> Json:
    return dict((host.after or {}).get("nccl", {}))


def _over_rdma(hosts: Peers) -> list[Inspected]:
    return [host for host in hosts if host.profile and host.profile["transport"] not in (None, "Socket")]


def fallback(hosts: Peers) -> Iterator[Finding]:
    logged = [host for host in _over_rdma(hosts) if _log(host).get("networks")]
    fallen = [host for host in logged if "Socket" in _log(host)["networks"]]
    for host in fallen:
        message = "NCCL used TCP sockets between hosts, although the profile is for RDMA."
        yield finding("nccl.fallback" if len(fallen) < len(logged) else "nccl.all_sockets", host.name, message, "NCCL")


def plugin(hosts: Peers) -> Iterator[Finding]:
    """Without its plugin RCCL takes its own IB transport, and may run well enough for nobody to notice."""
    asked = {host.name: name for host in hosts if host.profile and (name := host.profile.get("plugin"))}
    logged = [host for host in hosts if host.name in asked and _log(host).get("networks")]
    built_in = {host.name: [name for name in _log(host)["networks"] if name in BUILT_IN_NETWORKS] for host in logged}
    check = "nccl.no_plugin" if all(built_in.values()) else "nccl.plugin"
    for name, networks in built_in.items():
        if networks:
            message = f"NCCL used its own network {networks[0]} between hosts; the profile asks for {asked[name]}."
            yield finding(check, name, message, "network plugin")


def ainic_transport(hosts: Peers) -> Iterator[Finding]:
    for host in hosts:
        asked = host.profile and host.profile["env"].get("RCCL_AINIC_ROCE") == "1" and host.gpu_vendor == "amd"
        if asked and "IB" in _log(host).get("networks", ()):
            message = "RCCL used its generic network IB between hosts, although RCCL_AINIC_ROCE is 1."
            yield finding("nccl.transport", host.name, message, "RCCL")


def channels(hosts: Peers) -> Iterator[Finding]:
    for host in hosts:
        count = _log(host).get("rail_channels")
        if count and count < RAIL_CHANNELS:
            message = f"NCCL gave the rail trials {counted(count, 'channel')}, of the {RAIL_CHANNELS} asked for."
            yield finding("nccl.channels", host.name, message, "NCCL")


def gpudirect(hosts: Peers) -> Iterator[Finding]:
    logged = [
        host for host in _over_rdma(hosts) if _log(host).get("channels") and "Socket" not in _log(host)["networks"]
    ]
    lacking = [host for host in logged if not _log(host)["gpudirect_channels"]]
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
        for item in _log(host).get("warnings", ()):
            peer = f" with {owners.get(item['peer'], item['peer'])}" if item["peer"] else ""
            message = f"NCCL logged {item['meaning']}{peer}: {item['line']}"
            yield finding("nccl.warning", host.name, message, item["nic"] or "NCCL")


CHECKS = (fallback, plugin, ainic_transport, channels, gpudirect, warnings)
