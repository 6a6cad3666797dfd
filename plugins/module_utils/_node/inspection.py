"""Gather a host's facts. Probes run side by side, and one that hangs is left behind and reported."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from .._core.counters import growth
from .._core.facts import (
    Complaint,
    Facts,
    Gpu,
    GpuHealth,
    HeldGpu,
    Incident,
    Interface,
    NotRun,
    RdmaPort,
    System,
)
from .._core.gpu_vendors.known import gpu_vendor_of
from .._core.lossless import traffic_classes
from .._core.rails import is_active
from .._core.vendors.known import VENDORS, vendor_of
from . import busy, dead_jobs, host_lock, kernel_log, neighbours, netlink, software
from .blind_spots import blind_spots
from .capacity import read_capacity
from .complaints import complaints_in
from .disks import read_disks, read_warnings
from .gpu_reader import Probes
from .gpus import read_gpus, reader_for
from .interfaces import find_management, read_interfaces, read_routes
from .mounts import hung_folders, read_mounts
from .pci import redirecting_bridges
from .pod import as_seen_from_a_pod
from .probing import GRACE_S, in_a_child, run_probes
from .qos import read_qos
from .rdma import read_counters, read_pkeys, read_rdma
from .stuck import read_stuck
from .system import read_limits, read_system, read_versions
from .tools import Tools
from .torch_probe import python_command, torchs_rocm
from .wires import read_wires

_QOS_PROBES = sorted({vendor.qos_probe for vendor in VENDORS})
_NOT_WHEN_BRIEF = {*_QOS_PROBES, "wires", "lldp", "smpquery", "nccl_settings"}
_COUNTER_WINDOW_S = 1.0  # some drivers refresh their counters once a second
_SECOND_LOOK_S = 20  # at most, and only where a dead job seems to hold a GPU


def inspect_this_host(*, timeout_s: float, **options: Any) -> Facts:
    """Returns, and lets this program exit, even if a probe is stuck in the kernel for good."""
    most_s = 2 * timeout_s + _SECOND_LOOK_S + 10 * GRACE_S
    return cast(Facts, in_a_child(partial(inspect_host, Path("/"), timeout_s=timeout_s, **options), most_s))


def inspect_host(
    root: Path,
    *,
    timeout_s: float,
    management_interface: str | None = None,
    reached_at: str | None = None,
    own_job: str | None = None,
    python: str | None = None,
    launcher: Sequence[str] | None = None,
    brief: bool = False,
) -> Facts:
    """`python` and `launcher` are those of the job, where the user has named them.

    `brief` leaves out the probes that can only warn, and those that ask a switch or a transceiver.
    """
    # The first wave reads only what the kernel holds, and learns which folders and processes the second must avoid.
    first: Probes = {
        "gpus": lambda: read_gpus(root),
        "rdma": lambda: read_rdma(root),
        "interfaces": lambda: read_interfaces(root),
        "disks": lambda: read_disks(root),
        "mounts": lambda: read_mounts(root, timeout_s),
        "stuck_processes": lambda: read_stuck(root, timeout_s),
    }
    found, not_run = run_probes(first, timeout_s, grace_s=GRACE_S)
    gpus, ports, interfaces, disks = (found.get(name, []) for name in ("gpus", "rdma", "interfaces", "disks"))
    stuck = {process["pid"] for process in found.get("stuck_processes", ())}
    gaps: dict[str, str] = {}  # by probe, why it saw only a part
    tools = Tools(root, timeout_s, hung_folders(found.get("mounts")))
    second = {**_probes_for(tools, gpus, ports), **_ethernet_probes(tools, ports, interfaces, gaps)}
    second["jobs"] = lambda: busy.running_jobs(root, own_job, stuck)
    if disks:
        second["disk_warnings"] = lambda: read_warnings(tools, disks, partial(gaps.__setitem__, "disk_warnings"))
    if (python or launcher) and "rocm" in gpu_vendor_of(gpus).versions:
        second["torch_rocm"] = lambda: torchs_rocm(tools, python_command(launcher or (), python, "python3"))
    if brief:
        second = _only_the_brief(second, gaps)
    more, also_not_run = run_probes(second, timeout_s, grace_s=GRACE_S)
    health = reader_for(gpus).health(more) if gpus else None
    held = _held_gpus(tools, gpus, health or [], not_run)
    jobs = more.get("jobs", []) + _gpu_jobs(root, gpus, health or [], held)
    incidents, complaints = more.get("kernel_log", (None, None))
    for disk in disks:
        disk["critical_warning"] = more.get("disk_warnings", {}).get(disk["device"])
    system = _with_time_and_gpu_tool(more.get("system", {}), tools, gpus)
    facts = Facts(
        hostname=socket.gethostname(),
        gpus=gpus,
        rdma=ports,
        interfaces=interfaces,
        management=find_management(root, interfaces, management_interface, reached_at),
        limits=read_limits(),
        versions={**read_versions(root, tools.hung_folders), "torch_rocm": more.get("torch_rocm")},
        busy=_why_busy(root, jobs),
        gpu_health=health,
        verbs=more.get("verbs"),
        counter_growth=more.get("counters", {}),
        acs=more.get("acs"),
        kernel_log=incidents,
        driver_complaints=complaints,
        mounts=found.get("mounts"),
        disks=disks,
        stuck_processes=found.get("stuck_processes"),
        held_gpus=held,
        capacity=more.get("capacity", {}),
        pkeys=more.get("pkeys", {}),
        traffic_classes=None,
        qos={name: qos for probe in _QOS_PROBES for name, qos in more.get(probe, {}).items()},
        wires=more.get("wires", {}),
        neighbours={**more.get("lldp", {}), **more.get("smpquery", {})},
        routes=read_routes(root),
        source_routes=netlink.source_routes(),
        system=system,
        libraries=more.get("libraries", {}),
        nccl_settings=more.get("nccl_settings", []),
        not_run=not_run + also_not_run,
    )
    facts["traffic_classes"] = traffic_classes(facts, ports)
    facts["not_run"] += (NotRun(probe=probe, reason=reason, hung=False) for probe, reason in sorted(gaps.items()))
    facts["not_run"] += blind_spots(facts)
    return as_seen_from_a_pod(root, facts)


def _only_the_brief(probes: Probes, gaps: dict[str, str]) -> Probes:
    """The others are noted in `gaps`."""
    kept = {}
    for name, probe in probes.items():
        if name in _NOT_WHEN_BRIEF:
            gaps[name] = "the health check of one node leaves it out"
        else:
            kept[name] = probe
    return kept


def _with_time_and_gpu_tool(system: System, tools: Tools, gpus: list[Gpu]) -> System:
    system["time_s"], system["uptime_s"] = time.time(), kernel_log.uptime_s(tools.root)
    if tool := gpu_vendor_of(gpus).tool:
        system["gpu_tool"] = tools.find(tool) is not None
    return system


def _why_busy(root: Path, jobs: list[str]) -> list[str]:
    if host_lock.is_held(root):
        return ["another preflight run is measuring it"]
    return list(dict.fromkeys(jobs))


def _held_gpus(tools: Tools, gpus: list[Gpu], health: list[GpuHealth], not_run: list[NotRun]) -> list[HeldGpu]:
    suspected = dead_jobs.find_held(tools.root, gpus, health)
    if not suspected:
        return []
    most_s = min(tools.timeout_s, _SECOND_LOOK_S)
    second_look = {"held_gpus": partial(dead_jobs.still_held, tools, gpus, suspected, after_s=most_s / 2)}
    found, failed = run_probes(second_look, most_s, grace_s=GRACE_S)
    not_run += failed
    return list(found.get("held_gpus", ()))


def _gpu_jobs(root: Path, gpus: list[Gpu], health: list[GpuHealth], held: list[HeldGpu]) -> list[str]:
    if not gpus:
        return []
    dead = {item["pid"] for item in held}
    users = [user for user in reader_for(gpus).users(root, health) if user.computes and user.pid not in dead]
    return [f"{user.program} (pid {user.pid}) is using a GPU" for user in users]


def _kernel_log(root: Path, gpus: list[Gpu], ports: list[RdmaPort]) -> tuple[list[Incident], list[Complaint]]:
    records = kernel_log.read_records(root)
    return kernel_log.incidents_in(records), complaints_in(records, gpus, ports)


def _probes_for(tools: Tools, gpus: list[Gpu], ports: list[RdmaPort]) -> Probes:
    """Only those that this hardware calls for, so that no host is listed as lacking a tool it has no use for."""
    root = tools.root
    probes: Probes = {
        "system": lambda: read_system(root, gpus),
        "nccl_settings": lambda: software.read_nccl_settings(tools, gpu_vendor_of(gpus).library),
        "capacity": lambda: read_capacity(root),
    }
    if gpus:
        probes.update(reader_for(gpus).probes(tools, gpus))
    if ports:
        probes["verbs"] = lambda: software.verbs_devices(tools)
        probes["libraries"] = lambda: software.read_libraries(tools)
        probes["counters"] = lambda: _counter_growth(root, ports)
    probes.update(_switch_probes(tools, ports))
    if gpus or ports:
        probes["kernel_log"] = lambda: _kernel_log(root, gpus, ports)
    if gpus and ports:
        paths = [gpu["pci_path"] for gpu in gpus] + [port["pci_path"] for port in ports]
        probes["acs"] = lambda: redirecting_bridges(root, paths)
    return probes


def _switch_probes(tools: Tools, ports: list[RdmaPort]) -> Probes:
    """Those that ask which switch and port each NIC is cabled to, and which partitions the fabric has given it."""
    probes: Probes = {}
    if neighbours.runs_lldpd(tools):
        probes["lldp"] = lambda: neighbours.read_lldp(tools)
    infiniband = [port for port in ports if _leads_to_an_infiniband_switch(port)]
    if infiniband:
        probes["pkeys"] = lambda: read_pkeys(tools.root, infiniband)
    if infiniband and tools.find("smpquery"):
        probes["smpquery"] = lambda: neighbours.read_infiniband(tools, infiniband)
    return probes


def _leads_to_an_infiniband_switch(port: RdmaPort) -> bool:
    return port["link_layer"] == "InfiniBand" and is_active(port) and not port["manages_switch"]


def _ethernet_probes(tools: Tools, ports: list[RdmaPort], interfaces: list[Interface], gaps: dict[str, str]) -> Probes:
    physical = [item for item in interfaces if _has_a_wire(tools.root, item)]
    first_interface = {item["pci"]: item["name"] for item in reversed(physical)}
    roce = [
        (port, first_interface[port["pci"]])
        for port in ports
        if port["link_layer"] == "Ethernet" and port["pci"] in first_interface
    ]
    wired = _ethernet_names(physical, ports)
    probes: Probes = {}
    if roce or (wired and tools.find("ethtool")):
        probes["wires"] = lambda: read_wires(tools, wired, partial(gaps.__setitem__, "optics"))
    if roce and not tools.find("ethtool"):
        gaps["wires"] = gaps["optics"] = "ethtool is not installed"
    return {**probes, **_qos_probes(tools, roce, gaps)}


def _has_a_wire(root: Path, interface: Interface) -> bool:
    """Of an interface's device, only a PCI function has a class. A virtio NIC has none."""
    return (root / "sys/class/net" / interface["name"] / "device/class").exists()


def _ethernet_names(interfaces: list[Interface], ports: list[RdmaPort]) -> list[str]:
    of_infiniband = {port["pci"] for port in ports if port["link_layer"] == "InfiniBand"}
    return [item["name"] for item in interfaces if item["pci"] not in of_infiniband]


def _qos_probes(tools: Tools, roce: list[tuple[RdmaPort, str]], gaps: dict[str, str]) -> Probes:
    """Each active port, with its interface, is read in its vendor's way."""
    probes: Probes = {}
    for probe in _QOS_PROBES:
        own = [
            (port, name) for port, name in roce if is_active(port) and vendor_of(port["vendor_id"]).qos_probe == probe
        ]
        if own:
            probes[probe] = partial(read_qos, tools, own, partial(gaps.__setitem__, probe))
    return probes


def _counter_growth(root: Path, ports: list[RdmaPort]) -> dict[str, dict[str, int]]:
    before = {f"{port['device']}:{port['port']}": port["counters"] for port in ports if port["counters"]}
    if before:
        time.sleep(_COUNTER_WINDOW_S)
    return {name: rise for name, after in read_counters(root, before).items() if (rise := growth(before[name], after))}
