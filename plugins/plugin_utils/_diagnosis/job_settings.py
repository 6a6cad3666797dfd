"""Whether the user's mesh, gradient strategies and communicator settings suit a group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...module_utils._core import communicator, parallelism
from ...module_utils._core.checks import finding
from ...module_utils._core.records import Finding, Group, HostRecord, Json
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import DEVICE_TESTS


def refusal(settings: Settings, group: Group, *, absent: int) -> str | None:
    """The layout may be meant for all hosts, `absent` ones included, or for the job's share of them."""
    ranks = [member.ranks for member in group.members]
    meant = [sum(ranks) + missing * ranks[0] for missing in range(absent, -1, -1)]
    meant += [settings.min_good * ranks[0]] if settings.min_good else []
    reasons = [next(_refusals(settings, count), None) for count in meant]
    return reasons[0] if all(reasons) else None


def _refusals(settings: Settings, ranks: int) -> Iterator[str]:
    if "mesh" in settings.chosen_tests:
        yield from parallelism.mesh_refusals(settings.mesh, ranks)
    if "gradsync" in settings.chosen_tests:
        yield from parallelism.gradsync_refusals(settings.gradsync, ranks)


def communicator_in_effect(settings: Settings, host: HostRecord) -> Json | None:
    """`options` is by test. Where a variable overrides an option, it holds the variable's value."""
    tests = [test for test in settings.chosen_tests if test not in (*DEVICE_TESTS, "rdma")]
    wanted = {test: options for test in tests if (options := communicator.options_for(test, settings.communicator))}
    if not wanted or not host.torch or not host.profile:
        return None
    if why := communicator.why_not_applied(host.torch):
        return {"applied": False, "reason": why, "options": {}, "overridden": {}}
    inherited = {name: value for source in host.facts["nccl_settings"][::-1] for name, value in source["env"].items()}
    env = {**inherited, **dict.fromkeys(host.profile["unset"], ""), **host.profile["env"]}
    overridden = {test: communicator.overrides(options, env) for test, options in wanted.items()}
    return {
        "applied": True,
        "reason": None,
        "options": {test: {**options, **overridden[test]} for test, options in wanted.items()},
        "overridden": {name: value for own in overridden.values() for name, value in own.items()},
    }


def warnings(settings: Settings, group: Group, hosts: Mapping[str, HostRecord]) -> Iterator[Finding]:
    said = defaultdict(list)
    for member in group.members:
        effect = communicator_in_effect(settings, hosts[member.name])
        if effect and not effect["applied"] and settings.communicator:
            message = f"preflight_communicator was not applied: {effect['reason']}."
            said["communicator.not_applied", message, "communicator"].append(member.name)
        for option, value in effect["overridden"].items() if effect else ():
            message = f"{communicator.OVERRIDDEN_BY[option]}={value} overrides the communicator's {option}."
            said["communicator.overridden", message, option].append(member.name)
    yield from (finding(check, names, message, part) for (check, message, part), names in said.items())
    ranks = [member.ranks for member in group.members]
    mesh = parallelism.mesh_for(settings.mesh, ranks)
    if "mesh" in settings.chosen_tests and "tp" in mesh and parallelism.crosses_hosts(mesh, "tp", ranks):
        message = f"Groups of tp={mesh['tp']} span several hosts, so every layer's all-reduce crosses the network."
        yield finding("mesh.tensor_parallel", (), message, "tp")
