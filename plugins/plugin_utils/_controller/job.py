"""What a host's runner and a group's leader are told."""

from __future__ import annotations

from ...module_utils._core.facts import Facts
from ...module_utils._core.rails import is_efa, port_of, ports_of, routable_gid
from ...module_utils._core.records import Json, Member
from ...module_utils._core.settings import Settings
from .journal import Journal


def leader_brief(journal: Journal, name: str) -> Json:
    group = journal.get("group", name)
    return {
        "group": group,
        "expected": [member["name"] for member in group["members"] if not journal.has_problem(member["name"])],
        "measurements": journal.entries("measurements", name),
    }


def runner_job(settings: Settings, facts: Facts, profile: Json, member: Json) -> Json:
    """The part that follows from the host alone."""
    rails = Member.load(member).rails
    ports = {rail.label: port for rail in rails if (port := port_of(facts, rail))}
    in_container = ("host.memlock", "rdma.verbs") if settings.launcher and ports else ()
    return {
        "member": member,
        "address": facts["management"]["address"] if facts["management"] else "127.0.0.1",
        "gpus": facts["gpus"],
        "python": settings.python,
        "launcher": settings.launcher,
        "container_checks": [check for check in in_container if check not in settings.skip_checks],
        "env": {**dict.fromkeys(profile["unset"]), **profile["env"]},
        "prepend": profile["prepend"],
        "rail_env": profile["rail_env"],
        "transport": profile["transport"],
        "plugin": profile.get("plugin"),
        "efa_rails": [label for label, port in ports.items() if is_efa(port)],
        "gid_indexes": {label: routable_gid(port) for label, port in ports.items() if port["link_layer"] == "Ethernet"},
        "counted_ports": [f"{port['device']}:{port['port']}" for port in ports_of(facts, rails) if port["counters"]],
        "kernel_log_since_s": None if facts["kernel_log"] is None else facts["system"]["uptime_s"],
        "work_dir": settings.work_dir,
        "lock_wait_s": 0,
        # A container may take long to start.
        "answer_timeout_s": 2 * settings.host_timeout_s + (settings.start_timeout_s if settings.launcher else 20),
    }
