"""What NCCL's own log says of the trials. Its errors often name the wrong host, so they are evidence only."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Json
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


CHECKS = (fallback, gpudirect, warnings)
