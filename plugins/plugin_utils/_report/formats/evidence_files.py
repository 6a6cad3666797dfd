"""For each host that is bad or has failed a payload, what a vendor's support asks for."""

from __future__ import annotations

import hashlib
import textwrap
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ....module_utils._core.facts import Afterwards, Facts, Gpu, GpuHealth, Incident
from ....module_utils._core.rails import port_of, wire_of
from ....module_utils._core.records import Measurement, Rail
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.text import listing, printable
from ..content import proofs, soaks
from ..content.figures import Figures
from ..content.glossary import PEERS
from ..content.naming import library_of
from ..content.table import Table

_OF_A_PORT = (
    *("vendor", "vendor_id", "device_id", "pci", "guid", "firmware", "driver", "driver_version"),
    *("state", "phys_state", "rate_gbps", "link_layer", "netdev"),
)
_OF_AN_INTERFACE = ("pci", "state", "rate_gbps", "carrier_changes")
_LABELS = {  # for the facts whose names do not speak for themselves
    "pci": "PCI address",
    "pci_path": "PCI path",
    "guid": "GUID",
    "phys_state": "physical state",
    "rate_gbps": "link rate in Gb/s",
    "netdev": "network interface",
    "pcie_width": "PCIe lanes on the narrowest link",
    "pcie_own_width": "PCIe lanes on its own link",
    "pcie_max_width": "PCIe lanes that it supports",
    "links": "NVLink or xGMI links",
    "rx_mw": "received light in mW, by lane",
    "tx_mw": "transmitted light in mW, by lane",
    "limits_mw": "its own limits in mW",
}


def evidence_files(figures: Figures) -> Iterator[tuple[str, str]]:
    for name in figures.report.hosts:
        if path := evidence_path(figures.report, name):
            yield path, "".join(f"{printable(line)}\n" for line in ticket(figures, name))


def evidence_path(report: Report, name: str) -> str | None:
    """None for a host that has no such file."""
    host = report.hosts[name]
    if (host.verdict == "bad" or name in report.failed_outputs) and host.record.facts:
        return f"evidence/{file_name(name)}.txt"
    return None


def file_name(name: str) -> str:
    """A name that stays one visible file, whatever it holds."""
    safe = quote(name, safe="", errors="replace")
    safe = f"%2E{safe[1:]}" if safe.startswith(".") else safe
    return safe if len(safe) <= 120 else f"{safe[:100]}-{hashlib.sha256(safe.encode()).hexdigest()[:16]}"


def ticket(figures: Figures, name: str) -> Iterator[str]:
    """Empty for a host that was not inspected."""
    report, host = figures.report, figures.report.hosts[name]
    facts, after = host.record.facts, host.record.after or {}
    if not facts:
        return
    yield f"{name}, tested {report.run.started} by gpufleet.preflight (run {report.run.id})"
    yield from _findings(host, figures.proofs.get(name, []))
    yield from _lines("In the soak, a long run under full load", soaks.lines_of_host(report, name))
    yield from _hardware(host, facts, after)
    yield from _lines("Kernel log before the tests", _incidents(facts["kernel_log"]))
    yield from _lines("Kernel log during the tests", _incidents(after.get("kernel_log")))
    for run in report.failed_outputs.get(name, {}).values():
        yield from _output(run)
    yield from _lines(f"{library_of(host)} log", [item["line"] for item in after.get("nccl", {}).get("warnings", ())])
    yield from _lines("What was not checked on this host", [f"{note}." for note in figures.notes[name]])


def _findings(host: HostReport, proof: list[Table]) -> Iterator[str]:
    for title, severity in (("Faults", "fail"), ("Warnings", "warn")):
        own = [item for item in host.findings if item.severity == severity]
        yield from _lines(title, [f"{item.message} ({item.check})" for item in own])
    for table in proof:
        yield from _table(table)
    if proof:
        yield from _lines("How to read this", textwrap.wrap(f"{proofs.HOW_TO_READ} {PEERS}", 110))


def _hardware(host: HostReport, facts: Facts, after: Afterwards) -> Iterator[str]:
    system = {key: facts["system"].get(key) or "not readable" for key in ("product", "serial")}
    yield from _facts("Host", {"hostname": facts["hostname"], **system, **facts["versions"]})
    rails, gpus = _parts_named(host, facts, {item.component for item in host.findings if item.severity == "fail"})
    for rail in rails:
        yield from _nic(rail, facts, after)
        yield from _wire(rail, facts, after)
    for gpu in gpus:
        health = next((item for item in facts["gpu_health"] or () if item["pci"] == gpu["pci"]), GpuHealth())
        yield from _facts(f"GPU {gpu['pci']}", {**gpu, "pci_path": " > ".join(gpu["pci_path"]), **health})


def _incidents(incidents: list[Incident] | None) -> list[str]:
    return [f"{item['device']}, {item['age_s']:.0f} s ago: {item['excerpt']}" for item in incidents or ()]


def _output(item: Measurement) -> Iterator[str]:
    part = "" if item.component in (None, "host") else f", {item.component}"
    lines = ["(It is not in this report.)"]
    if item.output is not None:
        lines = item.output.splitlines() or ["(It printed nothing.)"]
    yield from _lines(f"The end of the output of {item.test} on {listing(item.hosts)}{part}", lines)


def _parts_named(host: HostReport, facts: Facts, components: set[str | None]) -> tuple[list[Rail], list[Gpu]]:
    """With the GPU beside each NIC. Where no single part is named, all of them."""
    rails = [rail for rail in host.rails if rail.name in components]
    addresses = components | {rail.gpu for rail in rails}
    gpus = [gpu for gpu in facts["gpus"] if gpu["pci"] in addresses]
    return (rails, gpus) if rails or gpus else (host.rails, facts["gpus"])


def _nic(rail: Rail, facts: Facts, after: Afterwards) -> Iterator[str]:
    port = port_of(facts, rail)
    netdev = port["netdev"] if port else rail.netdev or rail.name
    interface: Mapping[str, object] = next((item for item in facts["interfaces"] if item["name"] == netdev), {})
    about: dict[str, object] = {"state": rail.state if rail.present else "missing"}
    if port:
        about = {key: port.get(key) for key in _OF_A_PORT}
        if link := port["pcie"]:
            about["narrowest PCIe link"] = f"{link['speed_gts']:g} GT/s x{link['width']}, at {link['at']}"
        about.update({f"GID {gid['index']}": f"{gid['gid']} {gid['type'] or ''}".strip() for gid in port["gids"]})
    elif interface:
        about = {key: interface.get(key) for key in _OF_AN_INTERFACE}
    about.update({"IP addresses": interface.get("addresses"), "MTU": interface.get("mtu")})
    about.update({"switch": rail.switch, "switch port": rail.switch_port})
    yield from _facts(f"NIC {rail.name}", about)
    if port:
        later = after.get("counters", {}).get(f"{port['device']}:{port['port']}")
        yield from _counters(f"Error counters of {rail.name}", port["counters"] or {}, later)


def _wire(rail: Rail, facts: Facts, after: Afterwards) -> Iterator[str]:
    name = wire_of(facts, rail) or ""
    wire = facts.get("wires", {}).get(name, {})
    yield from _facts(f"Link of {rail.name}", {"forward error correction": wire.get("fec")})
    yield from _counters(
        f"Link counters of {rail.name}", wire.get("counters", {}), after.get("wire_counters", {}).get(name)
    )
    yield from _facts(f"Transceiver of {rail.name}", wire.get("optics", {}))


def _counters(title: str, before: Mapping[str, int], after: Mapping[str, int] | None) -> Iterator[str]:
    if after:
        lines = [f"{key}: {count}, then {after.get(key, 'not read')}" for key, count in before.items()]
        yield from _lines(f"{title}, before and after the traffic", lines)
    elif before:
        yield from _lines(f"{title}, read only once, before any traffic", [f"{key}: {before[key]}" for key in before])
        yield "  Not checked: whether they grow under traffic."


def _facts(title: str, entries: Mapping[str, object]) -> Iterator[str]:
    known = {key: value for key, value in entries.items() if value not in (None, [], "", {})}
    yield from _lines(title, [f"{_label(key)}: {_plain(value)}" for key, value in known.items()])


def _label(key: str) -> str:
    return _LABELS.get(key) or key.replace("_", " ")


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{_label(key)} {_plain(each)}" for key, each in value.items())
    if isinstance(value, (list, tuple)):
        return "; ".join(map(_plain, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _table(table: Table) -> Iterator[str]:
    rows = [[str(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    yield from _lines(table.title, [table.note, *lines] if table.note else lines)


def _lines(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", title)
        yield from (f"  {line}" for line in lines)
