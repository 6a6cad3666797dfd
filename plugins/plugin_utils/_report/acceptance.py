"""What the sheet of an acceptance says. It is JSON, because the report of a run that amends it keeps it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...module_utils._core.checks import CHECKS, verdict_of
from ...module_utils._core.facts import Facts, GpuHealth
from ...module_utils._core.rails import port_of, wire_of
from ...module_utils._core.records import Finding, Json
from ...module_utils._core.report import Criterion, HostReport, Reading, Report
from ...module_utils._core.soak import SOAK
from ...module_utils._core.text import counted, listing, natural
from .._diagnosis.versions import all_versions
from . import soaks
from .problems import notes_by_host, run_line
from .table import Table

PARTIES = ("For the supplier", "For the buyer")
_LEFT_OUT = "the later run did not measure it"


def sheet_of(report: Report) -> Json:
    notes = notes_by_host(report)
    own = {
        "runs": [{"id": report.run.id, "lines": [run_line(report), *soaks.summary_lines(report)]}],
        "hosts": {name: _host(host, report.run.id, notes.get(name, [])) for name, host in report.hosts.items()},
        "shared": [_repair(item) for item in report.findings if item.severity == "fail" and not item.waived],
        "criteria": [item.to_json() for item in report.criteria],
        "timelines": [{**each, "run": report.run.id} for each in soaks.timelines(report)],
    }
    return _amended(report.run.earlier_sheet, own) if report.run.earlier_sheet else own


def _repair(item: Finding) -> Json:
    return {"hosts": list(item.hosts), "part": item.component or "", "fault": item.message, "remedy": item.remedy}


def _host(host: HostReport, run: str, notes: list[str]) -> Json:
    faults = [item for item in host.findings if verdict_of(item) and not CHECKS[item.check].shared]
    return {
        "verdict": host.verdict,
        "run": run,
        "repairs": [_repair(item) for item in faults],
        "repaired": [],
        "not_tested": notes,
        "parts": list(_parts(host, host.record.facts)) if host.record.facts else [],
    }


def _parts(host: HostReport, facts: Facts) -> Iterator[tuple[str, str | None, str | None, str | None]]:
    """Each with its name, model, serial number and firmware."""
    versions = all_versions(facts, host.rails, host.record.torch)
    software = ", ".join(f"{what} {version}" for what, version in versions.items() if "firmware" not in what)
    yield "Host", facts["system"].get("product"), facts["system"].get("serial"), software
    health = {gpu["pci"]: gpu for gpu in facts["gpu_health"] or ()}
    for gpu in facts["gpus"]:
        about = health.get(gpu["pci"], GpuHealth())
        yield f"GPU {gpu['pci']}", gpu["model"], about.get("serial"), about.get("firmware")
    for rail in host.rails:
        port, cabled = port_of(facts, rail), f", to {rail.switch} port {rail.switch_port}" if rail.switch else ""
        model = port and " ".join(filter(None, (port["vendor"], port["device_id"])))
        yield f"NIC {rail.name}{cabled}", model, port and port["guid"], port and port["firmware"]
        if optics := facts.get("wires", {}).get(wire_of(facts, rail) or "", {}).get("optics"):
            yield f"Module of {rail.name}", optics.get("part"), optics.get("serial"), None


def _amended(earlier: Json, later: Json) -> Json:
    """The later run speaks for its own hosts. A fault that hosts share stays until all of them have run again."""
    again = later["hosts"].keys()
    hosts = {**earlier["hosts"], **later["hosts"]}
    for name in again & earlier["hosts"].keys():
        before = earlier["hosts"][name]
        hosts[name]["repaired"] = before["repaired"] + before["repairs"]
    shared = [item for item in earlier["shared"] if not again >= set(item["hosts"] or earlier["hosts"])]
    return {
        "runs": earlier["runs"] + later["runs"],
        "hosts": {name: hosts[name] for name in sorted(hosts, key=natural)},
        "shared": shared + later["shared"],
        "criteria": [item.to_json() for item in _amended_criteria(earlier, later)],
        "timelines": earlier["timelines"] + later["timelines"],
    }


def _amended_criteria(earlier: Json, later: Json) -> Iterator[Criterion]:
    def key(item: Criterion) -> tuple[str, str]:
        return item.name, "" if item.name == SOAK else item.wanted  # a later soak may be longer

    again, new = later["hosts"].keys(), {key(item): item for item in map(Criterion.load, later["criteria"])}
    for old in map(Criterion.load, earlier["criteria"]):
        readings = [item for item in old.readings if not again >= set(item.hosts)]
        if key(old) in new:
            readings += new.pop(key(old)).readings
        elif dropped := {host for item in old.readings for host in item.hosts if host in again}:
            readings.append(Reading(tuple(sorted(dropped, key=natural)), "not run", _LEFT_OUT))
        yield Criterion(old.name, old.wanted, tuple(readings))
    yield from new.values()


def objections(sheet: Json) -> list[str]:
    """Why it is not accepted."""
    hosts = [name for name, host in sheet["hosts"].items() if host["verdict"] != "good"]
    readings = [(item["name"], reading["text"]) for item in sheet["criteria"] for reading in item["readings"]]
    dropped = [name for name, text in readings if text == _LEFT_OUT]
    reasons = [f"{counted(len(hosts), 'host')} not good ({listing(hosts, most=4)})"] if hosts else []
    reasons += [counted(len(sheet["shared"]), "shared fault")] if sheet["shared"] else []
    return reasons + ([f"{listing(dropped)} not measured again"] if dropped else [])


def headline(sheet: Json) -> str:
    if reasons := objections(sheet):
        return f"Not accepted: {'; '.join(reasons)}."
    return f"Accepted: {counted(len(sheet['hosts']), 'host')}, all good."


def criteria_table(criteria: list[Criterion]) -> Table:
    rows = []
    for item in criteria:
        failing = {
            host for reading in item.readings if reading.status == item.status != "met" for host in reading.hosts
        }
        is_same_everywhere = len(item.readings) > 1 and len({reading.text for reading in item.readings}) == 1
        where = "all" if is_same_everywhere else listing(failing or item.worst.hosts, most=4)
        rows.append((item.name, item.wanted, item.status, item.worst.text, where))
    return Table("Agreed figures", "", ("Criterion", "Wanted", "Result", "Worst measurement", "On"), rows)


def leading_tables(sheet: Json) -> list[Table]:
    """Those before the plots."""
    hosts = sheet["hosts"]
    not_good = [name for name, host in hosts.items() if host["verdict"] != "good"]
    every_host = (
        "hosts",
        f"all {len(hosts)} good",
        "missed" if not_good else "met",
        f"{len(hosts) - len(not_good)} good",
        listing(not_good, most=4),
    )
    agreed = criteria_table([Criterion.load(item) for item in sheet["criteria"]])
    notes = defaultdict(list)
    for name, host in hosts.items():
        for note in host["not_tested"]:
            notes[note].append(name)
    untested = [(note, "all" if len(names) == len(hosts) else listing(names)) for note, names in notes.items()]
    return [
        Table("Criteria", "", agreed.header, [every_host, *agreed.rows]),
        Table("Not tested", "" if untested else "Nothing was left out.", ("What", "On"), untested),
        _repairs(sheet),
    ]


def _repairs(sheet: Json) -> Table:
    entries = [(item, listing(item["hosts"]), "open") for item in sheet["shared"]]
    for name, host in sheet["hosts"].items():
        entries += [(item, name, "open") for item in host["repairs"]]
        entries += [(item, name, "passed since") for item in host["repaired"] if host["verdict"] == "good"]
    rows = [(hosts, item["part"], item["fault"], item["remedy"], state) for item, hosts, state in entries]
    return Table("Repairs", "" if rows else "None.", ("Host", "Part", "Fault", "To do", "State"), rows)


def inventory_table(sheet: Json) -> Table:
    rows = []
    for name, host in sheet["hosts"].items():
        for number, part in enumerate(host["parts"] or [("not inspected", None, None, None)]):
            rows.append(("" if number else f"{name} ({host['verdict']})", *(cell or "-" for cell in part)))
    header = ("Host", "Part", "Model", "Serial number or GUID", "Firmware or software")
    return Table("Serial numbers and firmware", "A dash stands for what could not be read.", header, rows)
