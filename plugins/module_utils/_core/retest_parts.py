"""The parts that a later run must find and check. A check is silent about a part that is gone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Callable, NamedTuple

from .facts import Disk, Mount
from .partitions import keys_of, partitions_of
from .rails import port_of, subnet
from .report import HostReport

ALL_GPUS = "gpus"  # the part of a finding about the GPUs' tool or driver as a whole
_OF_A_MOUNT = {"mount.dead": "network", "disk.failed": "disk", "disk.read_only": "disk", "disk.hung": "disk"}


def _nics(host: HostReport) -> list[str]:
    """A bundle is named after all its NICs."""
    return [nic for rail in host.rails for nic in rail.name.split("+")]


def _gpus(host: HostReport) -> list[str]:
    return [gpu["pci"] for gpu in host.record.facts["gpus"]] if host.record.facts else []


def _disks(host: HostReport) -> list[Disk]:
    return host.record.facts.get("disks", []) if host.record.facts else []


def _live_drives(host: HostReport) -> list[str]:
    return [disk["device"] for disk in _disks(host) if disk["state"] in ("live", None)]


def _drives_with_a_log(host: HostReport) -> list[str]:
    return [disk["device"] for disk in _disks(host) if disk["critical_warning"] is not None]


def _mounts(host: HostReport) -> list[Mount]:
    return (host.record.facts.get("mounts") or []) if host.record.facts else []


def _works(mount: Mount) -> bool:
    return mount.get("state") == "answers" and mount.get("read_only") in (None, "by design")


def _has_failed(mount: Mount) -> bool:
    return mount.get("state") in ("hung", "broken") or mount.get("read_only") in ("forced", "against fstab")


def _working_mounts(host: HostReport) -> list[str]:
    return [mount["mount_point"] for mount in _mounts(host) if _works(mount)]


def _mount_points(host: HostReport) -> list[str]:
    """An automounter counts, although nothing asks it."""
    return [mount["mount_point"] for mount in _mounts(host) if mount.get("state") != "absent"]


def _partitions_by_rail(host: HostReport) -> set[tuple[str, str]]:
    facts = host.record.facts
    found: set[tuple[str, str]] = set()
    for rail in host.rails:
        if facts and (keys := keys_of(facts, rail)):
            found.update((rail.label, f"{partition:#06x}") for partition in partitions_of(keys))
    return found


def _partitions(host: HostReport) -> list[str]:
    nics = {rail.label: rail.name for rail in host.rails}
    return [f"{nics[label]}:{partition}" for label, partition in _partitions_by_rail(host)]


def _subnets_by_rail(host: HostReport) -> set[tuple[str, str]]:
    facts, found = host.record.facts, set()
    for rail in host.rails:
        if facts and (port := port_of(facts, rail)) and (network := subnet(facts, port)):
            found.add((rail.label, network))
    return found


def _subnets(host: HostReport) -> list[str]:
    nics = {rail.label: rail.name for rail in host.rails}
    return [f"{nics[label]}:{network}" for label, network in _subnets_by_rail(host)]


class Kind(NamedTuple):
    found_on: Callable[[HostReport], Collection[str]]
    lack: str  # what a run did, for the parts that it lacks


# By the key of their term.
KINDS = {
    "rails": Kind(_nics, "did not test its rail {}"),
    "gpus": Kind(_gpus, "did not find its GPU {}"),
    "drives": Kind(_live_drives, "did not find its NVMe drive {} working"),
    "drive_logs": Kind(_drives_with_a_log, "could not read the warnings of {}"),
    "mounts": Kind(_working_mounts, "did not find {} mounted and working"),
    "mount_points": Kind(_mount_points, "did not find {} mounted"),
    "partitions": Kind(_partitions, "did not find the partition {}"),
    "subnets": Kind(_subnets, "did not find the subnet {}"),
}


def parts_of_a_fault(
    check: str, part: str, host: HostReport, peers: Collection[HostReport]
) -> Iterator[tuple[str, str]]:
    """The kind and the name of each. An empty `part` stands for any."""
    if part in _nics(host):
        yield "rails", part
    for pci in _gpus_at_fault(check, part, host):
        yield "gpus", pci
    for path in _mounts_at_fault(check, part, host):
        yield "mounts", path
    if check == "mount.missing" and part:
        yield "mount_points", part
    if check == "disk.failed":
        yield from _parts_of_a_failed_drive(part, host)
    if check == "rdma.pkey":
        for name in _usual_on_its_rail(_partitions_by_rail, part, host, peers):
            yield "partitions", name
    if check == "rdma.subnet":
        for name in _usual_on_its_rail(_subnets_by_rail, part, host, peers):
            yield "subnets", name


def _gpus_at_fault(check: str, part: str, host: HostReport) -> list[str]:
    is_of_all_gpus = part == ALL_GPUS or (not part and check.startswith("gpu."))
    if is_of_all_gpus:
        return _gpus(host)
    return [pci for pci in _gpus(host) if pci == part]


def _mounts_at_fault(check: str, part: str, host: HostReport) -> Iterator[str]:
    for mount in _mounts(host):
        is_named = mount["mount_point"] == part or (not part and _has_failed(mount))
        if is_named and mount["kind"] == _OF_A_MOUNT.get(check):
            yield mount["mount_point"]


def _parts_of_a_failed_drive(drive: str, host: HostReport) -> Iterator[tuple[str, str]]:
    """All the host's drives: when one is gone at the boot, the next takes its name."""
    if not any(disk["device"] == drive for disk in _disks(host)):
        return  # a file system has failed
    for name in (drive, *_live_drives(host)):
        yield "drives", name
    if drive in _drives_with_a_log(host):
        yield "drive_logs", drive


def _usual_on_its_rail(
    by_rail: Callable[[HostReport], set[tuple[str, str]]], nic: str, host: HostReport, peers: Collection[HostReport]
) -> Iterator[str]:
    """The partitions or subnets that most peers have there. The hosts of a later run may be wrong alike."""
    labels = [rail.label for rail in host.rails if rail.name == nic]
    members: Counter[str] = Counter()
    voters = 0
    for peer in peers:
        if own := [value for label, value in by_rail(peer) if label in labels]:
            members.update(own)
            voters += 1
    yield from (f"{nic}:{value}" for value, count in members.items() if 2 * count > voters)
