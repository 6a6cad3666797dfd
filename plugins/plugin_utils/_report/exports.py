"""Outputs for other programs: host lists, JUnit XML, Prometheus metrics and CSV."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from datetime import datetime
from xml.etree import ElementTree

from ...module_utils._core.records import Json, Measurement
from ...module_utils._core.suite import RAIL_TESTS
from ...module_utils._core.text import printable
from .figures import Figures
from .problems import verdict_line

Sample = tuple[dict[str, object], float]


def host_lists(report: Json) -> Iterator[tuple[str, str]]:
    hosts = {printable(name): host for name, host in report["hosts"].items()}
    good = [name for name, host in hosts.items() if host["verdict"] == "good"]
    gated = report["selected_hosts"] is not None
    chosen = dict.fromkeys(map(printable, report["selected_hosts"]) if gated else good)
    lines = {
        "good_hosts.txt": good,
        "bad_hosts.txt": [name for name, host in hosts.items() if host["verdict"] != "good"],
        "nodelist.txt": [",".join(chosen)],
        "exclude.txt": [",".join(name for name in hosts if name not in chosen)],
        "hostfile": [f"{name} slots={_slots(hosts[name])}" for name in chosen],
        **({"selected_hosts.txt": list(chosen)} if gated else {}),  # last, since job scripts go by it
    }
    return ((name, "".join(f"{line}\n" for line in own if line)) for name, own in lines.items())


def _slots(host: Json) -> int:
    return int(host["settings"].get("ranks_per_host") or len(host["facts"]["gpus"]) or 1)


def junit(report: Json) -> bytes:
    """A case for each host, one for each top-level failure, and one for the run."""
    suite = ElementTree.Element("testsuite", name="preflight", time=str(report["run"]["duration_s"]))

    def case(group: str, name: str, outcome: str | None, summary: str, findings: Iterable[Json]) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        said = "\n".join(printable(f"{item['check']}: {item['message']} {item['remedy']}") for item in findings)
        if outcome:
            ElementTree.SubElement(element, outcome, message=printable(summary)).text = said
        elif said:
            ElementTree.SubElement(element, "system-out").text = said

    case("preflight", "verdict", None if report["passed"] else "failure", verdict_line(report), ())
    for item in (item for item in report["findings"] if item["severity"] == "fail"):
        case("preflight", f"{item['check']} {item['component']}", "failure", item["message"], [item])
    for name, host in report["hosts"].items():
        outcome = {"good": None, "bad": "failure", "suspect": "failure"}.get(host["verdict"], "error")
        case(
            f"preflight.{host['group'] or 'ungrouped'}", name, outcome, f"{name} is {host['verdict']}", host["findings"]
        )
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    document = ElementTree.Element("testsuites")
    document.append(suite)
    ElementTree.indent(document)
    return bytes(ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))


def prometheus(figures: Figures) -> str:
    lines = []
    for name, meaning, samples in _metrics(figures):
        lines += [f"# HELP preflight_{name} {meaning}", f"# TYPE preflight_{name} gauge"]
        for labels, value in samples:
            pairs = ",".join(f'{key}="{_label(text)}"' for key, text in labels.items())
            lines.append(f"preflight_{name}{f'{{{pairs}}}' if pairs else ''} {value!r}")
    return "\n".join([*lines, ""])


def _label(value: object) -> str:
    return printable(str(value or "")).replace("\\", "\\\\").replace('"', '\\"')


def _metrics(figures: Figures) -> Iterator[tuple[str, str, Iterable[Sample]]]:
    report, bests = figures.report, figures.bests.items()
    run, hosts = report["run"], report["hosts"]
    yield "passed", "Whether the run passed.", [({}, int(report["passed"]))]
    yield "start_time_seconds", "When it began.", [({}, datetime.fromisoformat(run["started"]).timestamp())]
    yield "duration_seconds", "How long it took.", [({}, run["duration_s"])]
    yield "hosts", "Hosts by verdict.", (({"verdict": key}, count) for key, count in report["counts"].items())
    verdicts: list[Sample] = [({"host": n, "group": h["group"], "verdict": h["verdict"]}, 1) for n, h in hosts.items()]
    yield "host_verdict", "1 for each host's verdict.", verdicts
    found = Counter(
        (name, item["check"], item["severity"], item["component"] or "")
        for name, part in {"": report, **hosts}.items()
        for item in part["findings"]
    )
    names = ("host", "check", "severity", "component")
    yield "findings", "Findings; top-level ones have no host.", ((dict(zip(names, key)), n) for key, n in found.items())
    yield "rail_bytes_per_second", "Each NIC's best speed.", (
        ({"host": part.host, "test": part.test, "rail": part.name, "direction": part.way}, speed * 1e9)
        for part, speed in bests
        if part.test in RAIL_TESTS
    )  # fmt: skip
    yield "gemm_flops", "Each device's best speed.", (
        ({"host": part.host, "device": part.name}, speed * 1e12) for part, speed in bests if part.test == "gemm"
    )  # fmt: skip
    yield "memory_bytes_per_second", "Each device's best speed.", (
        ({"host": part.host, "device": part.name, "copy": part.way}, speed * 1e9)
        for part, speed in bests
        if part.test == "memory"
    )  # fmt: skip
    yield "bus_bytes_per_second", "A collective's median bus bandwidth.", (
        ({"group": curves.group, "test": curves.test, "on": name, "size": point.size_bytes}, point.median * 1e9)
        for curves in figures.curves
        for name, points in curves.series.items()
        for point in points
        if point.median
    )  # fmt: skip


def measurements_csv(report: Json) -> str:
    text, columns = io.StringIO(), [item.name for item in fields(Measurement)]
    writer = csv.writer(text)
    writer.writerow(columns)
    for item in report["measurements"]:
        row = {**item, "hosts": " ".join(item["hosts"])}
        writer.writerow([_cell(value) if isinstance(value := row.get(column), str) else value for column in columns])
    return text.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
