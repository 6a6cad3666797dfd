"""Checks that need only a host's facts. To add one, write a function, list it in CHECKS_OF_A_HOST and give it an id."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...module_utils._core.checks import finding
from ...module_utils._core.errors import nearest
from ...module_utils._core.facts import Facts
from ...module_utils._core.rails import every_nic, port_of
from ...module_utils._core.records import Finding, Rail
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import MIB, counted, figure, listing


@dataclass(frozen=True)
class Inspected:
    name: str
    facts: Facts
    settings: Settings
    rails: Sequence[Rail]
    usual_gpus: int  # what most of its group has


def busy(host: Inspected) -> Iterator[Finding]:
    if host.facts["busy"] and not host.settings.allow_busy:
        yield finding("host.busy", host.name, f"It is busy: {listing(host.facts['busy'], most=3)}.")


def gpu_count(host: Inspected) -> Iterator[Finding]:
    count, declared = len(host.facts["gpus"]), host.settings.expect.get("gpus")
    seen = f"It has {counted(count, 'GPU')} on its PCI bus"
    if declared is not None and count != declared:
        yield finding("expect.gpus", host.name, f"{seen}; preflight_expect says {declared}.", "gpus")
    elif declared is None and count < host.usual_gpus:
        yield finding("expect.gpus", host.name, f"{seen}; its group has {host.usual_gpus}.", "gpus")


def gpu_model(host: Inspected) -> Iterator[Finding]:
    wanted = host.settings.expect.get("gpu_model")
    for gpu in host.facts["gpus"]:
        if wanted and gpu["model"] and wanted.lower() not in gpu["model"].lower():
            message = f"GPU {gpu['pci']} is a {gpu['model']}; preflight_expect says {wanted}."
            yield finding("expect.gpu_model", host.name, message, gpu["pci"])


def rail_count(host: Inspected) -> Iterator[Finding]:
    working, wanted = [rail.name for rail in host.rails if rail.up], host.settings.expect.get("rails", 0)
    if len(working) < wanted:
        down = [nic.name for nic in every_nic(host.facts) if nic.device and not nic.up]
        message = f"It has {counted(len(working), 'working rail')} ({listing(working) or 'none'}); "
        message += f"preflight_expect says {wanted}." + (f" Down: {listing(down)}." if down else "")
        yield finding("expect.rails", host.name, message, down[0] if len(down) == 1 else "rails")


def rail_state(host: Inspected) -> Iterator[Finding]:
    for rail in host.rails:
        if not rail.present:
            yield finding("rail.missing", host.name, f"{rail.name} does not exist on this host.", rail.name)
        elif not rail.up:
            yield finding("rail.down", host.name, f"{rail.name} is {rail.state}.", rail.name)


def rail_rate(host: Inspected) -> Iterator[Finding]:
    wanted = host.settings.expect.get("rail_gbps", 0)
    for rail in host.rails:
        if rail.up and rail.rate_gbps and rail.rate_gbps < wanted:
            message = f"{rail.name} links at {figure(rail.rate_gbps)} Gb/s; preflight_expect says {figure(wanted)}."
            yield finding("expect.rail_gbps", host.name, message, rail.name)


def locked_memory(host: Inspected) -> Iterator[Finding]:
    limit = host.facts["limits"].get("memlock_bytes")
    if isinstance(limit, int) and limit < 16 * 1024 * MIB and any(rail.device for rail in host.rails):
        yield finding("host.memlock", host.name, f"Locked memory is limited to {figure(limit / MIB)} MiB.", "memlock")


def verbs_devices(host: Inspected) -> Iterator[Finding]:
    for rail in host.rails:
        port = port_of(host.facts, rail)
        if port and not port["verbs_device"]:
            yield finding(
                "rdma.verbs", host.name, f"{rail.name} has no verbs device, so NCCL cannot see it.", rail.name
            )


CHECKS_OF_A_HOST = (busy, gpu_count, gpu_model, rail_count, rail_state, rail_rate, locked_memory, verbs_devices)


def unread_hardware(name: str, facts: Facts) -> list[Finding]:
    """A host whose hardware could not be read must be neither passed nor convicted of lacking it."""
    findings = []
    for probe in facts["not_run"]:
        message = f"The {probe['probe']} probe failed: {probe['reason']}."
        if probe["hung"] and probe["probe"] != "jobs":
            findings.append(finding("probe.hung", name, message, probe["probe"]))
        elif probe["probe"] in ("gpus", "rdma", "interfaces"):
            findings.append(finding("setup.inspect", name, message, probe["probe"]))
    return findings


def inspect_group(hosts: Sequence[Inspected]) -> list[Finding]:
    own = [item for host in hosts for check in CHECKS_OF_A_HOST for item in check(host)]
    skipped = {host.name: host.settings.skip_checks for host in hosts}
    own = [item for item in own if item.check not in skipped[item.hosts[0]]]
    shared, names = [], [host.name for host in hosts]
    for across in zip(*(host.rails for host in hosts)):
        label, cause = across[0].label, None
        # What is wrong on every host is wrong with the setting or the switch, not with the hosts.
        if not any(rail.present for rail in across):
            advice = nearest(across[0].name, (nic.name for nic in every_nic(hosts[0].facts)))
            cause = finding("setup.rails", names, f"No host has a NIC named '{label}'. {advice}", label)
        elif len(hosts) > 1 and not any(rail.up for rail in across):
            cause = finding("rail.failed", names, f"{label} is down on all {len(hosts)} hosts.", label)
        parts = {((name,), rail.name) for name, rail in zip(names, across)} if cause else set()
        explained = [item for item in own if item.check.startswith("rail.") and (item.hosts, item.component) in parts]
        if cause and explained:
            shared.append(cause)
            own = [
                item for item in own if not item.check.startswith("rail.") or (item.hosts, item.component) not in parts
            ]
    return own + shared
