"""Whether the user's mesh, gradient strategies and communicator settings suit a group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ....module_utils._core import communicator
from ....module_utils._core.checks import finding
from ....module_utils._core.facts import Facts
from ....module_utils._core.records import Finding, Group, HostRecord, RenderedProfile
from ....module_utils._core.report import Communicator
from ....module_utils._core.settings import RunSettings


def misfit(settings: RunSettings, group: Group, *, absent: int) -> str | None:
    """The layout may be meant for all hosts, `absent` ones included, or for the job's share of them."""
    ranks = [member.ranks for member in group.members]
    meant = [sum(ranks) + missing * ranks[0] for missing in range(absent, -1, -1)]
    if settings.min_good:
        meant.append(settings.min_good * ranks[0])
    reasons = [next(_misfits(settings, count), None) for count in meant]
    return reasons[0] if all(reasons) else None


def _misfits(settings: RunSettings, ranks: int) -> Iterator[str]:
    for spec in settings.specs:
        if spec.misfits:
            yield from spec.misfits(settings, ranks)


def communicator_in_effect(settings: RunSettings, host: HostRecord) -> Communicator | None:
    wanted = {}
    for spec in settings.specs:
        if spec.makes_communicator and (options := communicator.options_for(spec, settings.communicator)):
            wanted[spec.name] = options
    if not wanted or not host.torch or not host.profile or not host.facts:
        return None
    if why := communicator.why_not_applied(host.torch):
        return Communicator(applied=False, reason=why, options={}, overridden={})
    env, in_effect, overridden = _environment(host.facts, host.profile), {}, {}
    for test, options in wanted.items():
        by_variables = communicator.overrides(options, env)
        in_effect[test] = {**options, **by_variables}
        overridden.update(by_variables)
    return Communicator(applied=True, reason=None, options=in_effect, overridden=overridden)


def _environment(facts: Facts, profile: RenderedProfile) -> dict[str, str]:
    env = {}
    for source in reversed(facts["nccl_settings"]):
        env.update(source["env"])
    return {**env, **dict.fromkeys(profile.unset, ""), **profile.env}


def warnings(settings: RunSettings, group: Group, hosts: Mapping[str, HostRecord]) -> Iterator[Finding]:
    yield from _communicator_warnings(settings, group, hosts)
    for spec in settings.specs:
        if spec.warnings:
            yield from spec.warnings(settings, [member.ranks for member in group.members])


def _communicator_warnings(settings: RunSettings, group: Group, hosts: Mapping[str, HostRecord]) -> Iterator[Finding]:
    said = defaultdict(list)
    for member in group.members:
        effect = communicator_in_effect(settings, hosts[member.name])
        if effect is None:
            continue
        if not effect.applied and settings.communicator:
            message = f"preflight_communicator was not applied: {effect.reason}."
            said["communicator.not_applied", message, "communicator"].append(member.name)
        for option, value in effect.overridden.items():
            message = f"{communicator.OVERRIDDEN_BY[option]}={value} overrides the communicator's {option}."
            said["communicator.overridden", message, option].append(member.name)
    for (check, message, part), names in said.items():
        yield finding(check, names, message, part)
