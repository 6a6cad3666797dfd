"""What the sheet of an acceptance says. It is JSON, because the report of a run that amends it keeps it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set

from ....module_utils._core.checks import CHECKS, verdict_of
from ....module_utils._core.facts import Facts, GpuHealth
from ....module_utils._core.rails import port_of, wire_of
from ....module_utils._core.records import Finding, Json
from ....module_utils._core.report import Criterion, HostReport, Reading, Report
from ....module_utils._core.retest import Retest, retest_of, why_still_open
from ....module_utils._core.settings import whole_settings
from ....module_utils._core.soak import SOAK
from ....module_utils._core.suite import TESTS
from ....module_utils._core.text import counted, listing, natural
from ..._diagnosis.versions import all_versions
from . import soaks
from .problems import notes_by_host, run_line
from .table import Table

PARTIES = ("For the supplier", "For the buyer")
_LEFT_OUT = "the later run did not measure it"


def sheet_of(report: Report) -> Json:
    notes = notes_by_host(report)
    own = {
        "runs": [{"id": report.run.id, "lines": [run_line(report), *soaks.summary_lines(report)]}],
        "hosts": {name: _host(report, name, notes.get(name, [])) for name in report.hosts},
        "shared": [_repair(item) for item in report.findings if item.severity == "fail" and not item.waived],
        "criteria": [item.to_json() for item in report.criteria],
        "timelines": [{**each, "run": report.run.id} for each in soaks.timelines(report)],
    }
    return _amended(report.run.earlier_sheet, own, report) if report.run.earlier_sheet else own


def _repair(item: Finding) -> Json:
    return {"hosts": list(item.hosts), "part": item.component or "", "fault": item.message, "remedy": item.remedy}


def _host(report: Report, name: str, notes: list[str]) -> Json:
    host = report.hosts[name]
    faults = [item for item in host.findings if verdict_of(item) and not CHECKS[item.check].shared]
    return {
        "verdict": host.verdict,
        "run": report.run.id,
        "group": host.group,
        "settings": {**report.run.settings, **host.record.settings},
        "retest": _retest_json(retest_of(report, name, in_full=True)),
        "not_chosen": _not_chosen(report, host),
        "repairs": [_repair(item) for item in faults],
        "repaired": [],
        "not_tested": notes,
        "parts": list(_parts(host, host.record.facts)) if host.record.facts else [],
    }


def _retest_json(retest: Retest) -> Json:
    return {"tests": retest.tests, "terms": retest.words()}


def retest_on(host: Json) -> Retest:
    """What a sheet asks of a later run of one of its hosts. The sheets of 0.2.0 do not say."""
    stored = host.get("retest", {"tests": (), "terms": None})
    return Retest.from_words(stored["tests"], stored["terms"])


def _not_chosen(report: Report, host: HostReport) -> list[str]:
    """What the settings left out of a whole acceptance."""
    settings = whole_settings(report.run.settings, host.record.settings)
    left_out = [test for test in (*TESTS, *settings.payloads_by_name) if test not in settings.chosen_tests]
    return left_out if settings.soak else [*left_out, SOAK]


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


def still_open(report: Report) -> dict[str, str]:
    """The hosts that are good in this run, which does not stand in for the one that it amends; each with the reason."""
    if not report.run.earlier_sheet:
        return {}
    earlier, found = report.run.earlier_sheet["hosts"], {}
    for name, host in report.hosts.items():
        is_good_now = name in earlier and host.verdict == "good"
        if is_good_now and (why := why_still_open(retest_on(earlier[name]), report, name)):
            found[name] = why
    return found


def _amended_host(before: Json, now: Json, why_open: str | None) -> Json:
    if why_open:
        note = f"Not tested again as before ({why_open})"
        verdict = "untested" if before["verdict"] == "good" else before["verdict"]
        return {**before, "verdict": verdict, "not_tested": [*before["not_tested"], note]}
    amended = {**now, "repaired": before["repaired"] + before["repairs"]}
    if now["verdict"] != "good":
        amended["retest"] = _retest_json(retest_on(before).and_also(retest_on(now)))
    return amended


def _amended(earlier: Json, later: Json, report: Report) -> Json:
    """The later run speaks for its own hosts. A fault that hosts share stays until all of them have run again."""
    hosts, why_open = {**earlier["hosts"], **later["hosts"]}, still_open(report)
    for name in later["hosts"].keys() & earlier["hosts"].keys():
        hosts[name] = _amended_host(earlier["hosts"][name], later["hosts"][name], why_open.get(name))
    again = later["hosts"].keys() - why_open.keys()
    shared = [item for item in earlier["shared"] if not again >= set(item["hosts"] or earlier["hosts"])]
    return {
        "runs": earlier["runs"] + later["runs"],
        "hosts": {name: hosts[name] for name in sorted(hosts, key=natural)},
        "shared": shared + later["shared"],
        "criteria": [item.to_json() for item in _amended_criteria(earlier, later, again)],
        "timelines": earlier["timelines"] + later["timelines"],
    }


def _amended_criteria(earlier: Json, later: Json, again: Set[str]) -> Iterator[Criterion]:
    def key(item: Criterion) -> tuple[str, str]:
        return item.name, "" if item.name == SOAK else item.wanted  # a later soak may be longer

    new = {key(item): item for item in map(Criterion.load, later["criteria"])}
    # Where the sheet has a host's retest, that has seen to it that another figure is a stricter one.
    unguarded = {name for name in again if "retest" not in earlier["hosts"].get(name, {})}
    for old in map(Criterion.load, earlier["criteria"]):
        readings = [item for item in old.readings if not again >= set(item.hosts)]
        if key(old) in new:
            readings += new.pop(key(old)).readings
        elif dropped := {host for item in old.readings for host in item.hosts if host in unguarded}:
            readings.append(Reading(tuple(sorted(dropped, key=natural)), "not run", _LEFT_OUT))
        if readings:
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


def _hosts_by_test_left_out(sheet: Json) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, host in sheet["hosts"].items():
        for test in host.get("not_chosen", ()):
            found[test].append(name)
    return found


def reservations(sheet: Json) -> list[str]:
    """What an acceptance without objections does not cover."""
    left_out = _hosts_by_test_left_out(sheet)
    unmet = [item["name"] for item in sheet["criteria"] if item["status"] != "met"]
    sentences = [f"Not run: {', '.join(left_out)}."] if left_out else []
    return sentences + ([f"Not shown to be met: {listing(unmet)}."] if unmet else [])


def tone(sheet: Json) -> str:
    if objections(sheet):
        return "bad"
    return "warn" if reservations(sheet) else "good"


def headline(sheet: Json) -> str:
    if reasons := objections(sheet):
        return f"Not accepted: {'; '.join(reasons)}."
    if gaps := reservations(sheet):
        return f"Only partly accepted: no fault was found on {counted(len(sheet['hosts']), 'host')}. {' '.join(gaps)}"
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
        if host.get("not_chosen"):
            notes[f"Left out by the settings: {', '.join(host['not_chosen'])}"].append(name)
    untested = [(note, "all" if len(names) == len(hosts) else listing(names)) for note, names in notes.items()]
    return [
        Table("Criteria", "", agreed.header, [every_host, _every_test(sheet), *agreed.rows]),
        Table("Not tested", "" if untested else "Nothing was left out.", ("What", "On"), untested),
        _repairs(sheet),
    ]


def _every_test(sheet: Json) -> tuple[str, ...]:
    left_out, wanted = _hosts_by_test_left_out(sheet), "those of level full, and a soak"
    if not left_out:
        return "tests", wanted, "met", "none left out", "all"
    hosts = {name for names in left_out.values() for name in names}
    where = "all" if len(hosts) == len(sheet["hosts"]) else listing(hosts, most=4)
    return "tests", wanted, "not run", f"without {', '.join(left_out)}", where


def _repairs(sheet: Json) -> Table:
    entries = [(item, listing(item["hosts"]), "open") for item in sheet["shared"]]
    for name, host in sheet["hosts"].items():
        entries += [(item, name, "open") for item in host["repairs"]]
        state = "passed since" if host["verdict"] == "good" else "not yet passed"
        entries += [(item, name, state) for item in host["repaired"] if item not in host["repairs"]]
    rows = [(hosts, item["part"], item["fault"], item["remedy"], state) for item, hosts, state in entries]
    return Table("Repairs", "" if rows else "None.", ("Host", "Part", "Fault", "To do", "State"), rows)


def inventory_table(sheet: Json) -> Table:
    rows = []
    for name, host in sheet["hosts"].items():
        for number, part in enumerate(host["parts"] or [("not inspected", None, None, None)]):
            rows.append(("" if number else f"{name} ({host['verdict']})", *(cell or "-" for cell in part)))
    header = ("Host", "Part", "Model", "Serial number or GUID", "Firmware or software")
    return Table("Serial numbers and firmware", "A dash stands for what could not be read.", header, rows)
