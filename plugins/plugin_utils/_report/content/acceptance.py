"""An acceptance's result, its `sheet`. It is JSON, because the report of a run that amends it keeps it.

A sheet of an earlier release lacks the keys that are read with `get`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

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
from .criteria import shortfalls, slowest_nics, title_of
from .naming import all_of, with_library
from .omissions import notes_by_host
from .problems import run_line

_ON_A_SHORTFALL = "Check the power limit and the cooling, or agree on a lower speed for long loads."
_OF_PARTS = ("GPU firmware", "NIC firmware")  # these versions are in their parts' rows


def sheet_of(report: Report) -> Json:
    notes, slowest, timelines = notes_by_host(report), slowest_nics(report), soaks.timelines(report)
    covered = f"It covers {counted(len(report.hosts), 'host')}: {all_of(report.hosts)}."
    lines = [covered, run_line(report), *soaks.summary_lines(report)]
    warnings = [_entry(item) for item in report.findings if item.severity == "warn" and not verdict_of(item)]
    for timeline in timelines:
        hosts = list(report.run.soaks[timeline["group"]]["hosts"])
        for shortfall in shortfalls([timeline]):
            warnings.append({"hosts": hosts, "part": "GPUs", "fault": shortfall, "remedy": _ON_A_SHORTFALL})
    own = {
        "runs": [{"id": report.run.id, "started": report.run.started, "lines": lines}],
        "hosts": {
            name: {**_host(report, name, notes[name]), "slowest_nic": slowest.get(name)} for name in report.hosts
        },
        "shared": [_entry(item) for item in report.findings if item.severity == "fail" and not item.waived],
        "warnings": warnings,
        "criteria": [item.to_json() for item in report.criteria],
        "timelines": [{**each, "run": report.run.id} for each in timelines],
    }
    return _amended(report.run.earlier_sheet, own, report) if report.run.earlier_sheet else own


def _entry(item: Finding) -> Json:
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
        "not_run": list(host.tests_not_run),
        "repairs": [{**_entry(item), "serial": _serial_of(host, item.component)} for item in faults],
        "repaired": [],
        "warnings": [_entry(item) for item in host.findings if item.severity == "warn" and not verdict_of(item)],
        "not_tested": notes,
        "parts": list(_parts(host, host.record.facts)) if host.record.facts else [],
    }


def _serial_of(host: HostReport, component: str | None) -> str | None:
    """Of the part that failed, which a later run may find replaced; or else of its host."""
    facts = host.record.facts
    if not facts:
        return None
    for rail in host.rails:
        port = port_of(facts, rail) if rail.name == component else None
        if port and port["guid"]:
            return port["guid"]
    for gpu in facts["gpu_health"] or ():
        if gpu["pci"] == component and "serial" in gpu:
            return gpu["serial"]
    serial = facts["system"].get("serial")
    return f"{serial} (the host's)" if serial else None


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
    software = ", ".join(f"{with_library(what, host)} {versions[what]}" for what in versions if what not in _OF_PARTS)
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
            yield f"Transceiver of {rail.name}", optics.get("part"), optics.get("serial"), None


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
    dropped = _dropped_criteria(earlier, later, again)
    criteria = _amended_criteria(earlier, later, again)

    def remaining(entries: list[Json]) -> list[Json]:
        return [item for item in entries if not again >= set(item["hosts"] or earlier["hosts"])]

    return {
        "runs": earlier["runs"] + later["runs"],
        "hosts": {name: hosts[name] for name in sorted(hosts, key=natural)},
        "shared": remaining(earlier["shared"]) + later["shared"],
        "warnings": remaining(earlier.get("warnings", [])) + later["warnings"],
        "dropped": remaining(earlier.get("dropped", [])) + dropped,
        "criteria": [_held_to_whole_groups(item, hosts).to_json() for item in criteria],
        "timelines": earlier["timelines"] + later["timelines"],
    }


def _key(item: Criterion) -> tuple[str, str]:
    return item.name, "" if item.name == SOAK else item.wanted  # a later soak may be longer


def _hosts_without_it(old: Criterion, earlier: Json, again: Set[str]) -> tuple[str, ...]:
    """Those that the later run had to hold to a criterion which it does not have.

    Where the sheet has a host's retest, that has seen to it that the later run's criterion is a stricter one.
    """
    measured = {host for item in old.readings for host in item.hosts}
    unguarded = [name for name in measured & again if "retest" not in earlier["hosts"].get(name, {})]
    return tuple(sorted(unguarded, key=natural))


def _dropped_criteria(earlier: Json, later: Json, again: Set[str]) -> list[Json]:
    kept, dropped = {_key(Criterion.load(item)) for item in later["criteria"]}, []
    for old in map(Criterion.load, earlier["criteria"]):
        if _key(old) not in kept and (hosts := _hosts_without_it(old, earlier, again)):
            dropped.append({"name": old.name, "hosts": hosts})
    return dropped


def _amended_criteria(earlier: Json, later: Json, again: Set[str]) -> Iterator[Criterion]:
    new = {_key(item): item for item in map(Criterion.load, later["criteria"])}
    for old in map(Criterion.load, earlier["criteria"]):
        readings = tuple(item for item in old.readings if not again >= set(item.hosts))
        if repeated := new.pop(_key(old), None):
            yield replace(repeated, wanted=old.wanted, readings=readings + repeated.readings)
            continue
        if hosts := _hosts_without_it(old, earlier, again):
            readings += (Reading(hosts, "not run", "the later run did not measure it"),)
        if readings:
            yield replace(old, readings=readings)
    yield from new.values()


def _held_to_whole_groups(item: Criterion, hosts: Json) -> Criterion:
    """Two runs that each had some of a group's hosts do not add up to a measurement on all of them."""
    if not item.of_all_hosts:
        return item
    readings = list(item.readings)
    for group in dict.fromkeys(hosts[name].get("group") for reading in item.readings for name in reading.hosts):
        everyone = tuple(name for name, host in hosts.items() if host.get("group") == group)
        measured = [reading for reading in readings if reading.status != "not run"]
        if not any(set(everyone) <= set(reading.hosts) for reading in measured):
            # An earlier run's reason, such as a host that was bad then, may no longer hold.
            readings = [each for each in readings if each in measured or set(everyone).isdisjoint(each.hosts)]
            readings.append(Reading(everyone, "not run", "no run measured all the hosts together"))
    return replace(item, readings=tuple(readings))


def objections(sheet: Json) -> list[str]:
    """Why it is not accepted."""
    reasons = []
    if hosts := [name for name, host in sheet["hosts"].items() if host["verdict"] != "good"]:
        reasons.append(f"{counted(len(hosts), 'host')} not good ({listing(hosts, most=4)})")
    if sheet["shared"]:
        reasons.append(f"{counted(len(sheet['shared']), 'fault')} that no single host explains")
    if dropped := sheet.get("dropped"):
        reasons.append(f"{listing(title_of(item['name']) for item in dropped)} not measured again")
    return reasons


def warnings_of(sheet: Json) -> list[Json]:
    """One entry for a warning that several hosts have alike."""
    entries = [
        *sheet.get("warnings", ()),
        *(item for host in sheet["hosts"].values() for item in host.get("warnings", ())),
    ]
    hosts: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for item in entries:
        hosts[item["part"], item["fault"], item["remedy"]].update(dict.fromkeys(item["hosts"]))
    return [{"hosts": list(names), "part": key[0], "fault": key[1], "remedy": key[2]} for key, names in hosts.items()]


def hosts_by_test_left_out(sheet: Json) -> dict[str, list[str]]:
    """Tests that the settings left out, and those that were chosen and did not run."""
    found = defaultdict(list)
    for name, host in sheet["hosts"].items():
        for test in (*host.get("not_chosen", ()), *host.get("not_run", ())):
            found[test].append(name)
    return found


def reservations(sheet: Json) -> list[str]:
    """What an acceptance without objections does not cover."""
    left_out = hosts_by_test_left_out(sheet)
    unmet = [title_of(item["name"]) for item in sheet["criteria"] if item["status"] != "met"]
    sentences = [f"Not run: {', '.join(left_out)}."] if left_out else []
    return sentences + ([f"Not shown to be met: {listing(unmet)}."] if unmet else [])


def tone(sheet: Json) -> str:
    if objections(sheet):
        return "bad"
    return "warn" if reservations(sheet) else "good"


def headline(sheet: Json) -> str:
    if reasons := objections(sheet):
        return f"Not accepted: {'; '.join(reasons)}."
    hosts, warnings = counted(len(sheet["hosts"]), "host"), len(warnings_of(sheet))
    to_read = f" Read the {counted(warnings, 'warning')}." if warnings else ""
    if gaps := reservations(sheet):
        return f"Only partly accepted: no fault is open on {hosts}. {' '.join(gaps)}{to_read}"
    return f"Accepted: {hosts}, all good.{to_read}"
