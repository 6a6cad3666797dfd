"""The tables of an acceptance report, and the statement that is signed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ....module_utils._core.records import Json
from ....module_utils._core.report import Criterion
from ....module_utils._core.soak import SOAK
from ....module_utils._core.suite import TESTS
from ....module_utils._core.text import counted
from .acceptance import headline, hosts_by_test_left_out, warnings_of
from .criteria import HEADER, criteria_table, status_cell
from .glossary import glossary
from .naming import all_of, group_name
from .table import Cell, Table

PARTIES = ("For the supplier", "For the buyer")


def leading_tables(sheet: Json) -> list[Table]:
    """Those before the plots."""
    return [_criteria(sheet), _warnings(sheet), _not_tested(sheet), _repairs(sheet)]


def closing_tables(sheet: Json) -> list[Table]:
    """Those after the signatures."""
    payloads = {
        each["name"] for host in sheet["hosts"].values() for each in host.get("settings", {}).get("payloads", ())
    }
    return [*glossary({*TESTS, SOAK, *payloads}), _inventory(sheet)]


def statement(sheet: Json) -> list[str]:
    """All that the page with the signatures needs if it is filed alone."""
    groups = defaultdict(list)
    for name, host in sheet["hosts"].items():
        groups[host.get("group")].append(name)
    lines = [headline(sheet)]
    for group, names in groups.items():
        within = f" in {group_name(group)}" if group else ""
        lines.append(f"Cluster: {counted(len(names), 'host')}{within}: {all_of(names)}.")
    for run in sheet["runs"]:
        started = f", started {run['started'].replace('T', ' ')}" if "started" in run else ""
        lines.append(f"Run {run['id']}{started}.")
    return lines


def timelines_of(sheet: Json) -> list[Json]:
    """Where it has several runs, each soak says which is its own."""
    if len(sheet["runs"]) == 1:
        return list(sheet["timelines"])
    return [{**each, "in_run": f" (run {each['run']})"} for each in sheet["timelines"]]


def _where(sheet: Json, names: Collection[str]) -> str:
    return "all" if len(names) == len(sheet["hosts"]) else all_of(names)


def _criteria(sheet: Json) -> Table:
    slowest = {name: host["slowest_nic"] for name, host in sheet["hosts"].items() if host.get("slowest_nic")}
    agreed = criteria_table([Criterion.load(item) for item in sheet["criteria"]], slowest, timelines_of(sheet))
    return Table(agreed.title, agreed.note, HEADER, [_every_host(sheet), _every_test(sheet), *agreed.rows])


def _every_host(sheet: Json) -> tuple[object, ...]:
    count = len(sheet["hosts"])
    not_good = [name for name, host in sheet["hosts"].items() if host["verdict"] != "good"]
    status = status_cell("missed" if not_good else "met")
    method = "Each host's verdict in its last run."
    return "Good hosts", f"all {count}", status, f"{count - len(not_good)} good", all_of(not_good) or "all", method


def _every_test(sheet: Json) -> tuple[object, ...]:
    left_out, start = hosts_by_test_left_out(sheet), ("Tests", "all of level full, and a soak")
    method = "The tests that ran on each host. “Not tested” has the reasons, and any test that does not apply."
    if not left_out:
        return *start, status_cell("met"), "all that apply ran", "all", method
    hosts = {name for names in left_out.values() for name in names}
    return *start, status_cell("not run"), f"without {', '.join(left_out)}", _where(sheet, hosts), method


def _warnings(sheet: Json) -> Table:
    rows = [(_where(sheet, item["hosts"]), item["part"], item["fault"], item["remedy"]) for item in warnings_of(sheet)]
    note = "They do not fail the acceptance. Read them before you sign." if rows else "There are none."
    if any("warnings" not in host for host in sheet["hosts"].values()):
        note = "The warnings of a run made before release 0.4.0 are missing here. Read them in its own report.html."
    return Table("Warnings", note, ("Hosts", "Part", "Warning", "To do"), rows)


def _not_tested(sheet: Json) -> Table:
    notes = defaultdict(list)
    for name, host in sheet["hosts"].items():
        for note in host["not_tested"]:
            notes[note].append(name)
        if host.get("not_chosen"):
            notes[f"Left out by the settings: {', '.join(host['not_chosen'])}"].append(name)
    rows = [(note, _where(sheet, names)) for note, names in notes.items()]
    return Table("Not tested", "" if rows else "Nothing was left out.", ("What", "Hosts"), rows)


def _repairs(sheet: Json) -> Table:
    still_open = Cell("open", is_bad=True)
    entries = [(item, all_of(item["hosts"]), still_open) for item in sheet["shared"]]
    for name, host in sheet["hosts"].items():
        entries += [(item, name, still_open) for item in host["repairs"]]
        state = Cell("passed since") if host["verdict"] == "good" else Cell("not yet passed", is_bad=True)
        entries += [(item, name, state) for item in host["repaired"] if not _is_among(item, host["repairs"])]
    rows = []
    for item, hosts, state in entries:
        rows.append((hosts, item["part"], item.get("serial") or "-", item["fault"], item["remedy"], state))
    header = ("Hosts", "Part", "Serial number or GUID", "Fault", "To do", "State")
    return Table("Repairs", "" if rows else "There are none.", header, rows)


def _is_among(item: Json, repairs: list[Json]) -> bool:
    return any((item["part"], item["fault"]) == (other["part"], other["fault"]) for other in repairs)


def _inventory(sheet: Json) -> Table:
    """Every row names its host, because a printed page may begin with any of them."""
    rows = []
    for name, host in sheet["hosts"].items():
        for part in host["parts"] or [("not inspected", None, None, None)]:
            rows.append((f"{name} ({host['verdict']})", *(cell or "-" for cell in part)))
    header = ("Host", "Part", "Model", "Serial number or GUID", "Firmware or software")
    return Table("Serial numbers and firmware", "A dash stands for what could not be read.", header, rows)
