"""Make up a runner's job."""

from __future__ import annotations

from ....module_utils._core.facts import Facts
from ....module_utils._core.job import Environment, Hardware, Launch
from ....module_utils._core.rails import port_of, ports_of, routable_gid, wire_of
from ....module_utils._core.records import Member, RenderedProfile
from ....module_utils._core.settings import Settings

_START_S = 20


def hardware_of(facts: Facts, member: Member) -> Hardware:
    ports = {rail.label: port for rail in member.rails if (port := port_of(facts, rail))}
    return Hardware(
        address=facts["management"]["address"] if facts["management"] else "127.0.0.1",
        gpus=tuple(facts["gpus"]),
        vendors={label: port["vendor_id"] for label, port in ports.items()},
        gid_indexes={label: routable_gid(port) for label, port in ports.items() if port["link_layer"] == "Ethernet"},
        counted_ports=_ports_with_counters(facts, member),
        kernel_log_since_s=None if facts["kernel_log"] is None else facts["system"]["uptime_s"],
        carrier_changes=_carrier_changes(facts, member),
        wires=_readable_wires(facts, member),
    )


def _ports_with_counters(facts: Facts, member: Member) -> tuple[str, ...]:
    return tuple(f"{port['device']}:{port['port']}" for port in ports_of(facts, member.rails) if port["counters"])


def _carrier_changes(facts: Facts, member: Member) -> dict[str, int]:
    """How often each rail's link had gone up or down at the inspection, where the kernel counts that."""
    links = {port["netdev"] for port in ports_of(facts, member.rails)} | {rail.netdev for rail in member.rails}
    counts = {}
    for interface in facts["interfaces"]:
        count = interface.get("carrier_changes")
        if interface["name"] in links and count is not None:
            counts[interface["name"]] = count
    return counts


def _readable_wires(facts: Facts, member: Member) -> tuple[str, ...]:
    names = (wire_of(facts, rail) for rail in member.rails)
    return tuple(name for name in names if name and name in facts.get("wires", {}))


def launch_of(settings: Settings, *, name: str, payload_digest: str) -> Launch:
    start_s = settings.start_timeout_s if settings.launcher else _START_S  # a container may take long
    return Launch(
        name=name,
        payload_digest=payload_digest,
        python=settings.python,
        launcher=settings.launcher,
        work_dir=settings.work_dir,
        answer_timeout_s=2 * settings.host_timeout_s + start_s,
    )


def environments_of(settings: Settings, profile: RenderedProfile) -> dict[str, Environment]:
    return settings.variants_or(profile.variants) if settings.tune else {}
