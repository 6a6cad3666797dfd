"""`bad` is earned: what a host lacks counts against it only where another host is seen to have it.

A check that can make a host bad is held to this rule, unless it has the trait OWN_EVIDENCE or COMPARES.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ....module_utils._core.check_tables.check import Trait
from ....module_utils._core.checks import CHECKS, finding, has_trait, verdict_of
from ....module_utils._core.facts import Facts
from ....module_utils._core.rails import every_nic
from ....module_utils._core.records import Finding, HostRecord, Rail
from ....module_utils._core.settings import Settings
from ..cluster.layout import Layout
from ..inspection.nvlink_domains import domain_of
from ..inspection.storage import Servers, has_a_hung_mount
from ..inspection.subject import is_another_build, of_the_setup

_WHOLE_HOST = ("host", "")

Place = tuple[str, str]  # the kind of part, and what the same part is called on every host


@dataclass
class _Host:
    name: str
    facts: Facts
    settings: Settings
    rails: Sequence[Rail]
    findings: list[Finding]
    record: HostRecord

    @cached_property
    def _places(self) -> dict[str | None, Place]:
        places: dict[str | None, Place] = {nic.name: ("nic", nic.name) for nic in every_nic(self.facts)}
        for rail in self.rails:
            places[rail.name] = ("nic", rail.label)
        for position, gpu in enumerate(self.facts["gpus"]):
            places[gpu["pci"]] = ("gpu", str(position))
        return places

    def place_of(self, item: Finding) -> Place:
        if item.check == "rule.fail":
            return ("rule", item.component or "")
        if has_trait(item.check, Trait.OF_ONE_MOUNT):
            return ("mount", item.component or "")
        return self._places.get(item.component, _WHOLE_HOST)

    @cached_property
    def parts(self) -> set[Place]:
        """Those that can be checked: the GPUs, and the rails that are up."""
        gpus = {self._places[gpu["pci"]] for gpu in self.facts["gpus"]}
        return gpus | {self._places[rail.name] for rail in self.rails if rail.up}

    @cached_property
    def has_rdma(self) -> bool:
        return any(rail.up and rail.device for rail in self.rails)

    @cached_property
    def mount_points(self) -> set[str]:
        return {mount["mount_point"] for mount in self.facts.get("mounts") or ()}

    @property
    def kind(self) -> tuple[bool, bool]:
        """All that `_was_checked` asks of the host for which a peer is sought."""
        return self.has_rdma, self.facts["verbs"] is None

    def failing(self, check: str) -> set[Place]:
        return {self.place_of(item) for item in self.findings if item.check == check}

    def sound_parts(self, check: str, kind: str) -> set[Place]:
        failing = self.failing(check)
        if _WHOLE_HOST in failing:
            return set()
        return {place for place in self.parts - failing if place[0] == kind}


class _Peers:
    """A group or a rack. It may have thousands of hosts, so each search through them is made only once."""

    def __init__(self, hosts: Sequence[_Host]) -> None:
        self.hosts = hosts
        self._checked: dict[Hashable, list[_Host]] = {}
        self._free: dict[Hashable, list[_Host]] = {}

    def checked_for(self, check: str, *, like: _Host) -> list[_Host]:
        key = check, like.kind
        if key not in self._checked:
            self._checked[key] = [peer for peer in self.hosts if _was_checked(peer, check, like=like)]
        return self._checked[key]

    def free_of(self, check: str, place: Place, *, like: _Host) -> list[_Host]:
        """Of those that were checked and are free of it, one of each model of server."""
        key = check, place, like.kind
        if key not in self._free:
            by_model = {}
            for peer in self.checked_for(check, like=like):
                if _is_free_of(peer, check, place):
                    by_model[peer.facts["system"].get("product")] = peer
            self._free[key] = list(by_model.values())
        return self._free[key]

    @cached_property
    def _hosts_by_mount_point(self) -> Counter[str]:
        return Counter(path for host in self.hosts for path in host.mount_points)

    def place_to_compare(self, host: _Host, item: Finding) -> Place:
        """A mount that only this host has is compared with all the mounts of a peer."""
        kind, name = host.place_of(item)
        if kind == "mount" and name in host.mount_points and self._hosts_by_mount_point[name] == 1:
            return _WHOLE_HOST
        return kind, name


def with_only_earned_faults(
    findings: Sequence[Finding], layout: Layout, hosts: Mapping[str, HostRecord], settings: Mapping[str, Settings]
) -> list[Finding]:
    """The findings of one check that no peer is free of become one finding about the set-up."""
    findings = _without_counts_of_absent_rails(findings)
    own = defaultdict(list)
    for item in findings:
        if _needs_a_peer(item):
            own[item.hosts[0]].append(item)
    if not own:
        return findings
    groups = defaultdict(list)
    for name, rails in layout.nics.items():
        if facts := hosts[name].facts:
            host = _Host(name, facts, settings[name], rails, own[name], hosts[name])
            groups[layout.group_of[name]].append(host)
    servers = Servers(host.facts for group in groups.values() for host in group)
    unearned = [item for group in groups.values() for item in _unearned(group, servers)]
    replaced = set(unearned)
    return [item for item in findings if item not in replaced] + _one_for_each_check(unearned)


def _without_counts_of_absent_rails(findings: Sequence[Finding]) -> list[Finding]:
    """Where a rail is misnamed, or down on every host, the count of rails says nothing more."""
    explained = {name for item in findings if item.check in ("setup.rails", "rail.failed") for name in item.hosts}
    return [item for item in findings if item.check != "expect.rails" or item.hosts[0] not in explained]


def _needs_a_peer(item: Finding) -> bool:
    check = CHECKS[item.check]
    if check.shared or check.verdict not in ("bad", "suspect"):
        return False
    return not has_trait(item.check, Trait.OWN_EVIDENCE | Trait.COMPARES)


def _unearned(hosts: Sequence[_Host], servers: Servers) -> list[Finding]:
    found = []
    group, racks = _Peers(hosts), _racks(hosts)
    for host in hosts:
        for item in filter(verdict_of, host.findings):
            if item.check == "mount.dead":
                is_earned = servers.serves_the_others(host.facts, item.component)
            elif item.check == "gpu.fabric" and host.name in racks:
                is_earned = _is_its_own_within_the_rack(host, item, racks[host.name])
            else:
                is_earned = _is_earned(host, item, group)
            if not is_earned:
                found.append(item)
    return found


def _racks(group: Sequence[_Host]) -> dict[str, _Peers]:
    """By host, those of its NVLink domain. Many hosts in no domain are a rack whose switches are down."""
    by_domain: dict[str | None, list[_Host]] = defaultdict(list)
    for host in group:
        by_domain[domain_of(host.facts)].append(host)
    outside = by_domain.pop(None, [])
    racks = list(by_domain.values())
    if racks and len(outside) > 1 and 2 * len(outside) >= max(map(len, racks)):
        racks.append(outside)
    return {host.name: rack for rack in map(_Peers, racks) for host in rack.hosts}


def _is_its_own_within_the_rack(host: _Host, item: Finding, rack: _Peers) -> bool:
    """The hosts of a rack share its switches."""
    place = host.place_of(item)
    if len(rack.hosts) == 1:
        return bool(host.sound_parts(item.check, place[0]))
    return bool(rack.free_of(item.check, place, like=host))


def _is_earned(host: _Host, item: Finding, group: _Peers) -> bool:
    check, place = item.check, group.place_to_compare(host, item)
    sound = host.sound_parts(check, place[0])
    if check == "gpu.fabric" and place != _WHOLE_HOST:
        return True  # a GPU reports a fault of its own board
    if all(peer is host for peer in group.checked_for(check, like=host)):
        # Its other GPUs or NICs are its only peers.
        return bool(sound) or (len(group.hosts) == 1 and _stands_without_peers(host, check))
    free_of_it = group.free_of(check, place, like=host)
    may_be_by_design = has_trait(check, Trait.VARIES_BY_BUILD) and len(sound) <= len(host.failing(check))
    if may_be_by_design:
        return any(not is_another_build(host.facts, peer.facts) for peer in free_of_it)
    return bool(free_of_it)


def _stands_without_peers(host: _Host, check: str) -> bool:
    """On a group's only host, we believe its kernel and GPU driver, the user's rules, and a count met in part."""
    if check == "expect.rails":
        return any(rail.up for rail in host.rails)
    return check == "rule.fail" or has_trait(check, Trait.FROM_GPU_DRIVER | Trait.LEFT_BY_A_JOB)


def _was_checked(peer: _Host, check: str, *, like: _Host) -> bool:
    """A peer that could not have got the finding does not show that it can be avoided."""
    if check in peer.settings.skip_checks or (like.has_rdma and not peer.has_rdma):
        return False
    if has_trait(check, Trait.FROM_GPU_DRIVER):
        return bool(peer.facts["gpu_health"] or peer.failing(check))
    if has_trait(check, Trait.LEFT_BY_A_JOB):  # a hung mount hides these
        return peer.facts.get("stuck_processes") is not None and not has_a_hung_mount(peer.facts)
    if has_trait(check, Trait.OF_ONE_MOUNT):
        return peer.facts.get("mounts") is not None
    if check == "gpu.slow":
        return peer.record.torch is not None
    if check == "cabling.wrong":
        return bool(peer.record.cabling) and any(rail.switch for rail in peer.rails)
    if check == "host.acs":
        return peer.facts["acs"] is not None and not peer.facts["system"].get("virtual")
    if check == "rdma.verbs":
        return peer.facts["verbs"] is not None or like.facts["verbs"] is None
    return True


def _is_free_of(peer: _Host, check: str, place: Place) -> bool:
    if place == _WHOLE_HOST:
        return not peer.failing(check)
    if place[0] == "mount":
        return place[1] in peer.mount_points and place not in peer.failing(check)
    if place[0] == "rule":
        return place not in peer.failing(check) and any(rule["name"] == place[1] for rule in peer.settings.rules)
    return place in peer.sound_parts(check, place[0])


def _one_for_each_check(unearned: Iterable[Finding]) -> list[Finding]:
    by_cause = defaultdict(list)
    for item in unearned:
        is_of_a_rule_or_mount = item.check == "rule.fail" or has_trait(item.check, Trait.OF_ONE_MOUNT)
        by_cause[item.check, item.component if is_of_a_rule_or_mount else None].append(item)
    found = []
    for items in by_cause.values():
        everyone = finding(items[0].check, (item.hosts[0] for item in items), "").hosts
        found.append(replace(of_the_setup(items[0], len(everyone)), hosts=everyone))
    return found
