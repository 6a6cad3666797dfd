"""From the hosts' facts to node groups, their rails, and who takes part in the traffic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils._core.checks import finding, verdict_of
from ...module_utils._core.proximity import with_nearest_gpus
from ...module_utils._core.rails import has_rdma_write, host_rails
from ...module_utils._core.records import Finding, Group, HostRecord, Json, Member, Rail
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import listing, natural
from .bundles import bundle
from .grouping import group_by_hardware
from .inspection import Inspected, inspect_afterwards, inspect_group, unread_hardware
from .inspection.waivers import excused
from .rail_lineup import line_up
from .votes import most_common


@dataclass
class Layout:
    groups: dict[str, Group] = field(default_factory=dict)  # their members are the hosts that passed inspection
    group_of: dict[str, str] = field(default_factory=dict)
    rails: dict[str, list[Rail]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def lay_out(hosts: Mapping[str, HostRecord], *, inspect: bool = True) -> Layout:
    """Without `inspect`, it finds only each host's group and rails, which is all that rendering a profile needs."""
    layout = Layout()
    settings = {name: Settings(**hosts[name].settings) for name in sorted(hosts, key=natural)}
    facts = {}
    for name in settings:
        unread = unread_hardware(name, hosts[name].facts) if hosts[name].facts else []
        layout.findings += unread
        if hosts[name].facts and not unread:
            facts[name] = hosts[name].facts
    own = {name: host_rails(facts[name], settings[name].rails) for name in facts}
    automatic = group_by_hardware({name: facts[name] for name in facts if not settings[name].group}, own)
    by_group = defaultdict(list)
    for name, chosen in settings.items():
        layout.group_of[name] = chosen.group or automatic.get(name, "")
        by_group[layout.group_of[name]].append(name)
    unplaced = by_group.pop("", [])
    for group, everyone in by_group.items():
        names = [name for name in everyone if name in facts]
        if not names:
            continue
        lined_up = line_up(facts, {name: own[name] for name in names}, {name for name in names if settings[name].rails})
        nics = {name: with_nearest_gpus(facts[name], lined_up[name]) for name in names}
        layout.rails.update(bundle(facts, nics))
        if not inspect:
            continue
        inspected = [
            Inspected(name, facts[name], settings[name], nics[name], record.profile, record.torch, record.after)
            for name, record in ((name, hosts[name]) for name in names)
        ]
        findings = inspect_group(inspected) + _extra_ports(inspected, own)
        layout.findings += findings + inspect_afterwards(inspected)
        out = {name for item in findings if verdict_of(item) for name in item.hosts}
        taking_part = [host for host in inspected if host.name not in out]
        layout.groups[group] = _group(group, taking_part, layout.rails, alone=len(everyone) == 1 and not unplaced)
    return layout


def _extra_ports(hosts: list[Inspected], own: Mapping[str, list[Rail]]) -> list[Finding]:
    extra = {
        host.name: {nic.name for nic in own[host.name]} - {rail.name for rail in host.rails}
        for host in hosts
        if len(own[host.name]) > len(host.rails)
    }
    ports = listing(name for names in extra.values() for name in names)
    message = f"Not tested, because the rest of the group has no such rail: {ports} on {listing(extra)}."
    settings = {host.name: host.settings for host in hosts}
    return excused(finding("rail.uneven", extra, message), settings) if extra else []


def _group(name: str, hosts: list[Inspected], rails: Mapping[str, list[Rail]], *, alone: bool) -> Group:
    members = tuple(
        Member(
            name=host.name,
            ranks=host.settings.ranks_per_host or len(host.facts["gpus"]) or 1,
            rails=tuple(rails[host.name]),
            switch=host.settings.switch,
            perftest=bool(host.facts["libraries"].get("perftest")),
            rdma_write=all(has_rdma_write(port) for __, port in host.ports),
        )
        for host in hosts
    )
    gpus = any(host.facts["gpus"] for host in hosts)
    profiles = [host.profile for host in hosts if host.profile]
    transports = {profile["transport"] for profile in profiles}
    declared = [host.settings.expect["rail_gbps"] for host in hosts if "rail_gbps" in host.settings.expect]
    alltoall: Json = next((profile["alltoall"] for profile in profiles if profile.get("alltoall")), {})
    return Group(
        name=name,
        members=members,
        gpus=gpus,
        rdma=gpus and "Socket" not in transports,
        rail_gbps=most_common(declared) if declared else None,
        gpu_limits=max((profile.get("gpu_limits", {}) for profile in profiles), key=len, default={}),
        alone=alone,
        alltoall_hosts=alltoall.get("hosts"),
        alltoall_reason=alltoall.get("reason", ""),
    )
