"""From the hosts' facts to node groups and their rails. This is all that rendering a profile needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Facts
from ....module_utils._core.proximity import with_nearest_gpus
from ....module_utils._core.rails import host_rails, neighbour_of
from ....module_utils._core.records import Finding, HostRecord, Rail
from ....module_utils._core.settings import Settings
from ....module_utils._core.text import natural
from ..inspection import unread_hardware
from .bundles import bundle
from .grouping import group_by_hardware
from .rail_lineup import line_up


@dataclass
class Arrangement:
    """All but `group_of` and `unread` hold only the hosts whose hardware could be read."""

    group_of: dict[str, str] = field(default_factory=dict)  # empty where nothing tells
    members: dict[str, list[str]] = field(default_factory=dict)  # by group
    facts: dict[str, Facts] = field(default_factory=dict)
    discovered: dict[str, list[Rail]] = field(default_factory=dict)  # by each host alone
    nics: dict[str, list[Rail]] = field(default_factory=dict)  # lined up with its group's
    rails: dict[str, list[Rail]] = field(default_factory=dict)  # those NICs, bundled where a GPU uses them together
    unread: list[Finding] = field(default_factory=list)
    split_off: set[str] = field(default_factory=set)  # groups that only their settings keep from others


def arrange(hosts: Mapping[str, HostRecord], settings: Mapping[str, Settings]) -> Arrangement:
    result = Arrangement()
    names = sorted(hosts, key=natural)
    _add_readable_hosts(result, names, hosts, settings)
    _add_groups(result, names, settings)
    for members in result.members.values():
        _add_rails(result, members, named={name for name in members if settings[name].rails})
    return result


def _add_readable_hosts(
    result: Arrangement, names: list[str], hosts: Mapping[str, HostRecord], settings: Mapping[str, Settings]
) -> None:
    """A host is left out if its hardware could not be read, or if it is another host under a second name."""
    second_names = _second_names(names, hosts)
    for name in names:
        facts = hosts[name].facts
        unread = unread_hardware(name, facts) if facts else []
        if name in second_names:
            unread = [finding("setup.duplicate", name, f"It is the same machine as {second_names[name]}.")]
        result.unread += unread
        if facts and not unread:
            result.facts[name] = facts
            result.discovered[name] = host_rails(facts, settings[name].rails)


def _add_groups(result: Arrangement, names: list[str], settings: Mapping[str, Settings]) -> None:
    """A declared group holds. The other hosts go by their hardware, and then by their settings."""
    ungrouped = {name: facts for name, facts in result.facts.items() if not settings[name].group}
    by_hardware = group_by_hardware(ungrouped, result.discovered)
    automatic = _apart_by_plan(by_hardware, settings)
    for name, group in automatic.items():
        if group != by_hardware[name]:
            result.split_off |= {group, by_hardware[name]}
    by_group = defaultdict(list)
    for name in names:
        result.group_of[name] = settings[name].group or automatic.get(name, "")
        by_group[result.group_of[name]].append(name)
    for group, everyone in by_group.items():
        if readable := [name for name in everyone if name in result.facts]:
            result.members[group] = readable


def _apart_by_plan(groups: Mapping[str, str], settings: Mapping[str, Settings]) -> dict[str, str]:
    """Hosts that are to run other tests, or be held to other thresholds, cannot be measured together."""
    plans: dict[str, list[str]] = defaultdict(list)
    names = {}
    for host in sorted(groups, key=natural):
        known = plans[groups[host]]
        if settings[host].plan not in known:
            known.append(settings[host].plan)
        number = known.index(settings[host].plan) + 1
        names[host] = groups[host] if number == 1 else f"{groups[host]}-set{number}"
    return names


def _second_names(names: list[str], hosts: Mapping[str, HostRecord]) -> dict[str, str]:
    """For each name of a machine but its first, the first."""
    first_names: dict[str, str] = {}
    found = {}
    for name in names:
        facts = hosts[name].facts
        instance = facts["system"].get("instance") if facts else None
        if instance and first_names.setdefault(instance, name) != name:
            found[name] = first_names[instance]
    return found


def _add_rails(result: Arrangement, names: list[str], named: set[str]) -> None:
    lined_up = line_up(result.facts, {name: result.discovered[name] for name in names}, named)
    nics = {name: with_nearest_gpus(result.facts[name], lined_up[name]) for name in names}
    for name, own in nics.items():
        own[:] = [_with_its_switch(result.facts[name], rail) for rail in own]
    result.nics.update(nics)
    result.rails.update(bundle(result.facts, nics))


def _with_its_switch(facts: Facts, rail: Rail) -> Rail:
    neighbour = neighbour_of(facts, rail)
    return replace(rail, switch=neighbour["switch"], switch_port=neighbour["port"]) if neighbour else rail
