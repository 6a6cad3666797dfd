"""Gather a host's facts. Probes run side by side, and one that hangs is left behind and reported."""

from __future__ import annotations

import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Callable, cast

from .._core.counters import growth
from .._core.facts import Afterwards, Facts, Gpu, NotRun, RdmaPort, System
from .._core.records import Json
from .._core.vendors.known import QOS_PROBES, vendor_of
from .._core.vendors.vendor import QosTool
from . import amd, busy, host_lock, kernel_log, nvidia, software
from .gpus import read_gpus
from .interfaces import find_management, read_interfaces, read_routes
from .pci import redirecting_bridges
from .rdma import read_counters, read_rdma
from .system import read_limits, read_system, read_versions
from .tools import Tools
from .torch_probe import python_command, torchs_rocm

Probes = dict[str, Callable[[], Any]]
_COUNTER_WINDOW_S = 1.0  # some drivers refresh their counters once a second


def inspect_host(
    root: Path,
    *,
    timeout_s: float,
    management_interface: str | None = None,
    reached_at: str | None = None,
    own_job: str | None = None,
    python: str | None = None,
    launcher: Sequence[str] | None = None,
) -> Facts:
    """`python` and `launcher` are those of the job, where the user has named them."""
    first: Probes = {
        "gpus": lambda: read_gpus(root),
        "rdma": lambda: read_rdma(root),
        "interfaces": lambda: read_interfaces(root),
        "jobs": lambda: busy.running_jobs(root, own_job) + busy.amd_gpu_users(root),
    }
    found, not_run = run_probes(first, timeout_s)
    gpus, ports, interfaces, jobs = (found.get(name, []) for name in first)
    second = _probes_for(Tools(root, timeout_s), gpus, ports)
    if (python or launcher) and gpus and gpus[0]["vendor"] == "amd":
        second["torch_rocm"] = lambda: torchs_rocm(python_command(launcher or (), python, "python3"), timeout_s)
    more, also_not_run = run_probes(second, timeout_s)
    jobs += [f"{user} is using a GPU" for gpu in more.get("gpu_health", ()) for user in gpu.get("users", ())]
    system: System = more.get("system", {})
    system["time_s"], system["uptime_s"] = time.time(), kernel_log.uptime_s(root)
    return Facts(
        hostname=socket.gethostname(),
        gpus=gpus,
        rdma=ports,
        interfaces=interfaces,
        management=find_management(root, interfaces, management_interface, reached_at),
        limits=read_limits(),
        versions={**read_versions(root), "torch_rocm": more.get("torch_rocm")},
        busy=["another preflight run is measuring it"] if host_lock.is_held(root) else list(dict.fromkeys(jobs)),
        gpu_health=more.get("gpu_health"),
        verbs=more.get("verbs"),
        counter_growth=more.get("counters", {}),
        acs=more.get("acs"),
        kernel_log=more.get("kernel_log"),
        traffic_classes=next((more[name] for name in QOS_PROBES if name in more), None),
        routes=read_routes(root),
        system=system,
        libraries=more.get("libraries", {}),
        nccl_settings=more.get("nccl_settings", []),
        not_run=not_run + also_not_run,
    )


def _probes_for(tools: Tools, gpus: list[Gpu], ports: list[RdmaPort]) -> Probes:
    """Only those that this hardware calls for, so that no host is listed as lacking a tool it has no use for."""
    root, vendor = tools.root, gpus[0]["vendor"] if gpus else None
    probes: Probes = {
        "system": lambda: read_system(root, gpus),
        "nccl_settings": lambda: software.read_nccl_settings(root, amd=vendor == "amd"),
    }
    if gpus:
        probes["gpu_health"] = lambda: amd.read_health(root) if vendor == "amd" else nvidia.read_health(tools)
    if ports:
        probes["verbs"] = lambda: software.verbs_devices(tools)
        probes["libraries"] = lambda: software.read_libraries(tools)
        probes["counters"] = lambda: _counter_growth(root, ports)
    if gpus or ports:
        probes["kernel_log"] = lambda: kernel_log.read_incidents(root)
    if gpus and ports:
        paths = [gpu["pci_path"] for gpu in gpus] + [port["pci_path"] for port in ports]
        probes["acs"] = lambda: redirecting_bridges(root, paths)
    for port in ports:
        if qos_tool := vendor_of(port["vendor_id"]).qos_tool:
            probes[qos_tool.command[0]] = partial(_traffic_classes, tools, qos_tool)
    return probes


def _traffic_classes(tools: Tools, qos_tool: QosTool) -> dict[str, int]:
    return qos_tool.traffic_classes(tools.output(*qos_tool.command))


def _counter_growth(root: Path, ports: list[RdmaPort]) -> dict[str, dict[str, int]]:
    before = {f"{port['device']}:{port['port']}": port["counters"] for port in ports if port["counters"]}
    time.sleep(_COUNTER_WINDOW_S if before else 0)
    return {name: rise for name, after in read_counters(root, before).items() if (rise := growth(before[name], after))}


def inspect_again(root: Path, *, ports: Sequence[str], since_s: float | None, timeout_s: float) -> Afterwards:
    """After the traffic: the counters of these ports, and the kernel log from that uptime on."""
    probes: Probes = {"counters": lambda: read_counters(root, ports)}
    if since_s is not None:
        probes["kernel_log"] = lambda: kernel_log.read_incidents(root, since_s=since_s)
    found, not_run = run_probes(probes, timeout_s)
    return cast(Afterwards, {**found, "not_run": not_run})


def run_probes(probes: Probes, timeout_s: float) -> tuple[Json, list[NotRun]]:
    found: Json = {}
    failed: dict[str, str] = {}

    def run(name: str) -> None:
        try:
            found[name] = probes[name]()
        except subprocess.TimeoutExpired:
            pass
        except Exception as error:  # or it would be taken for a hang
            failed[name] = str(error)

    # A read that is stuck in a driver cannot be interrupted, so only a daemon thread can be abandoned.
    threads = [threading.Thread(target=run, args=(name,), daemon=True) for name in probes]
    # With time for a probe to end the tool that it started.
    deadline = time.monotonic() + timeout_s + _COUNTER_WINDOW_S + 0.5
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    answers = dict(found)
    not_run = [
        NotRun(probe=name, reason=failed.get(name, f"no answer in {timeout_s:g} s"), hung=name not in failed)
        for name in probes
        if name not in answers
    ]
    return answers, not_run
