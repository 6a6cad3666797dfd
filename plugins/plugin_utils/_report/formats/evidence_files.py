"""For each host that is bad or has failed a payload, what a vendor's support asks for."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ....module_utils._core.facts import Afterwards, Facts, Gpu, GpuHealth
from ....module_utils._core.rails import port_of, wire_of
from ....module_utils._core.records import Measurement, Rail
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.text import listing, printable

_OF_A_PORT = ("vendor", "vendor_id", "device_id", "pci", "guid", "firmware", "driver", "driver_version", "state")
_MORE_OF_A_PORT = ("phys_state", "rate_gbps", "link_layer", "netdev", "pcie")


def evidence_files(report: Report) -> Iterator[tuple[str, str]]:
    for name, host in report.hosts.items():
        if (host.verdict == "bad" or name in report.failed_outputs) and host.record.facts:
            lines = ticket(report, name, host, host.record.facts)
            yield f"evidence/{file_name(name)}.txt", "".join(f"{printable(line)}\n" for line in lines)


def file_name(name: str) -> str:
    """A name that stays one visible file, whatever it holds."""
    safe = quote(name, safe="", errors="replace")
    safe = f"%2E{safe[1:]}" if safe.startswith(".") else safe
    return safe if len(safe) <= 120 else f"{safe[:100]}-{hashlib.sha256(safe.encode()).hexdigest()[:16]}"


def ticket(report: Report, name: str, host: HostReport, facts: Facts) -> Iterator[str]:
    after = host.record.after or {}
    failures = [item for item in host.findings if item.severity == "fail"]
    yield f"{name}, tested {report.run.started} by gpufleet.preflight (run {report.run.id})"
    yield from _block("Faults", {f"{item.check} {item.component or ''}": item.message for item in failures})
    system = {key: facts["system"].get(key) or "not readable" for key in ("product", "serial")}
    yield from _block("Host", {"hostname": facts["hostname"], **system, **facts["versions"]})
    rails, gpus = _parts_named(host, facts, {item.component for item in failures})
    for rail in rails:
        yield from _nic(rail, facts, after)
        yield from _wire(rail, facts, after)
    for gpu in gpus:
        health = next((item for item in facts["gpu_health"] or () if item["pci"] == gpu["pci"]), GpuHealth())
        yield from _block(f"GPU {gpu['pci']}", {**gpu, "pci_path": " > ".join(gpu["pci_path"]), **health})
    for title, incidents in (("Kernel log", facts["kernel_log"]), ("Kernel log in the run", after.get("kernel_log"))):
        yield from _block(
            title, {f"{item['device']}, {item['age_s']:.0f} s ago": item["excerpt"] for item in incidents or ()}
        )
    for run in report.failed_outputs.get(name, {}).values():
        yield from _output(run)
    warnings = after.get("nccl", {}).get("warnings", ())
    yield from _block("NCCL log", {str(number): item["line"] for number, item in enumerate(warnings, 1)})


def _output(item: Measurement) -> Iterator[str]:
    part = "" if item.component in (None, "host") else f", {item.component}"
    yield from ("", f"The end of the output of {item.test} on {listing(item.hosts)}{part}")
    if item.output is None:
        yield "  (It is not in this report.)"
    else:
        yield from (f"  {line}" for line in item.output.splitlines() or ["(It printed nothing.)"])


def _parts_named(host: HostReport, facts: Facts, components: set[str | None]) -> tuple[list[Rail], list[Gpu]]:
    """With the GPU beside each NIC. Where no single part is named, all of them."""
    rails = [rail for rail in host.rails if rail.name in components]
    addresses = components | {rail.gpu for rail in rails}
    gpus = [gpu for gpu in facts["gpus"] if gpu["pci"] in addresses]
    return (rails, gpus) if rails or gpus else (host.rails, facts["gpus"])


def _wire(rail: Rail, facts: Facts, after: Afterwards) -> Iterator[str]:
    name = wire_of(facts, rail) or ""
    wire = facts.get("wires", {}).get(name, {})
    counters = _before_and_after(wire.get("counters", {}), after.get("wire_counters", {}).get(name, {}))
    yield from _block(f"Link of {rail.name}", {"fec": wire.get("fec"), **counters})
    yield from _block(f"Module of {rail.name}", wire.get("optics", {}))


def _before_and_after(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, str]:
    return {key: f"{count}, then {after[key]}" if key in after else str(count) for key, count in before.items()}


def _nic(rail: Rail, facts: Facts, after: Afterwards) -> Iterator[str]:
    port = port_of(facts, rail)
    if not port:
        interface = next((item for item in facts["interfaces"] if item["name"] == rail.netdev), None)
        yield from _block(f"NIC {rail.name}", interface or {**vars(rail), "bundled": list(rail.bundled)})
        return
    yield from _block(f"NIC {rail.name}", {key: port.get(key) for key in _OF_A_PORT + _MORE_OF_A_PORT})
    later = after.get("counters", {}).get(f"{port['device']}:{port['port']}") or {}
    counters = _before_and_after(port["counters"] or {}, later)
    yield from _block(f"Error counters of {rail.name}, before and after the traffic", counters)


def _block(title: str, entries: Mapping[str, object]) -> Iterator[str]:
    lines = [f"  {key}: {value}" for key, value in entries.items() if value not in (None, [], "")]
    yield from ("", title, *lines) if lines else ()
