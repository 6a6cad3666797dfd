"""Inspect each node group, and say which of its hosts take part in the traffic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ....module_utils._core.checks import finding, verdict_of
from ....module_utils._core.rails import has_rdma_write
from ....module_utils._core.records import Finding, Group, HostRecord, Json, Member, Rail, RenderedProfile
from ....module_utils._core.settings import Settings
from ....module_utils._core.suite import SPECS
from ....module_utils._core.text import listing
from ..inspection import Inspected, inspect_afterwards, inspect_group
from ..inspection.nvlink_domains import domains_in_use
from ..inspection.waivers import excused
from ..votes import most_common
from .arrangement import Arrangement, arrange

Inspections = Mapping[str, list[Finding]]  # by group, what was found before any traffic


@dataclass(frozen=True)
class Layout:
    groups: dict[str, Group]  # their members are the hosts that passed inspection
    group_of: dict[str, str]
    rails: dict[str, list[Rail]]
    findings: list[Finding]
    inspected: Inspections
    nics: dict[str, list[Rail]]  # the rails, before any are bundled


def lay_out(
    hosts: Mapping[str, HostRecord],
    settings: Mapping[str, Settings],
    arranged: Arrangement | None = None,
    known: Inspections | None = None,
    groups_left_out: Collection[str] = (),
    *,
    before_traffic: bool = False,
) -> Layout:
    """`arranged` and `known` only save time, where they come from the same facts, settings and profiles."""
    arranged = arranged or arrange(hosts, settings)
    sizes = Counter([*arranged.group_of.values(), *groups_left_out])
    groups, findings, inspections = {}, list(arranged.unread), dict(known or {})
    for group, names in arranged.members.items():
        inspected = [_subject(name, hosts[name], settings[name], arranged) for name in names]
        if group not in inspections:
            inspections[group] = inspect_group(inspected) + _extra_ports(inspected, arranged.discovered)
        findings += inspections[group]
        if not before_traffic:
            findings += inspect_afterwards(inspected)
        out = {name for item in inspections[group] if verdict_of(item) for name in item.hosts}
        taking_part = [host for host in inspected if host.name not in out]
        may_have_peers = sizes[""] or group in arranged.split_off  # a host that was not read may belong here
        alone = sizes[group] == 1 and not may_have_peers
        routes = {name: hosts[name].routes for name in names}
        groups[group] = _group(group, taking_part, arranged.rails, alone=alone).with_routes(routes)
    return Layout(groups, arranged.group_of, arranged.rails, findings, inspections, arranged.nics)


def _subject(name: str, record: HostRecord, settings: Settings, arranged: Arrangement) -> Inspected:
    facts, nics = arranged.facts[name], arranged.nics[name]
    return Inspected(name, facts, settings, nics, record.profile, record.torch, record.after or {})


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
    domains = domains_in_use(hosts)
    members = tuple(
        Member(
            name=host.name,
            ranks=host.settings.ranks_per_host or len(host.facts["gpus"]) or 1,
            rails=tuple(rails[host.name]),
            switch=host.settings.switch,
            perftest=bool(host.facts["libraries"].get("perftest")),
            rdma_write=all(has_rdma_write(port) for __, port in host.ports),
            nvlink_domain=domains.get(host.name),
            block=host.settings.block,
            may_be_narrow="switch.narrow" in host.settings.skip_checks,
        )
        for host in hosts
    )
    gpus = any(host.facts["gpus"] for host in hosts)
    profiles = [host.profile for host in hosts if host.profile]
    transports = {profile.transport for profile in profiles}
    declared = [host.settings.expect["rail_gbps"] for host in hosts if "rail_gbps" in host.settings.expect]
    alltoall: Json = next((profile.alltoall for profile in profiles if profile.alltoall), {})
    return Group(
        name=name,
        members=members,
        gpus=gpus,
        rdma=gpus and "Socket" not in transports,
        rail_gbps=most_common(declared) if declared else None,
        gpu_limits=max((profile.gpu_limits for profile in profiles), key=len, default={}),
        alone=alone,
        alltoall_hosts=alltoall.get("hosts"),
        alltoall_reason=alltoall.get("reason", ""),
        variants=_common_variants(profiles),
        expected=_expected_figures(hosts),
    )


def _common_variants(profiles: list[RenderedProfile]) -> dict[str, Json]:
    first = profiles[0].variants if profiles else {}
    return {name: about for name, about in first.items() if all(name in each.variants for each in profiles)}


def _expected_figures(hosts: list[Inspected]) -> Json:
    """By test, as the first host that has one declares it."""
    figures: Json = {}
    for host in reversed(hosts):
        expect = host.settings.expect
        figures.update({spec.name: expect[spec.expectation] for spec in SPECS.values() if spec.expectation in expect})
    return figures
