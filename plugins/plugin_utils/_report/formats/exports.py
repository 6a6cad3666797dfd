"""Outputs for other programs: host lists, JUnit XML and CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from xml.etree import ElementTree

from ....module_utils._core.records import Finding, Measurement
from ....module_utils._core.report import ONLY_WHERE_SET, HostReport, Report
from ....module_utils._core.text import printable
from ..content.problems import verdict_line

HOST_LISTS = ("good_hosts.txt", "bad_hosts.txt", "nodelist.txt", "exclude.txt", "hostfile", "selected_hosts.txt")
_NOT_ALWAYS = set(ONLY_WHERE_SET) - {"planned_bytes"}
_TEXT_COLUMNS = {item.name for item in fields(Measurement) if "str" in str(item.type)}


def host_lists(report: Report) -> Iterator[tuple[str, str]]:
    hosts = {printable(name): host for name, host in report.hosts.items()}
    good = [name for name, host in hosts.items() if host.verdict == "good"]
    gated = report.selected_hosts is not None
    chosen = dict.fromkeys(good if report.selected_hosts is None else map(printable, report.selected_hosts))
    lines = {
        "good_hosts.txt": good,
        "bad_hosts.txt": list(map(printable, report.bad_hosts)),
        "nodelist.txt": [",".join(chosen)],
        "exclude.txt": [",".join(name for name in hosts if name not in chosen)],
        "hostfile": [f"{name} slots={_slots(hosts[name])}" for name in chosen],
        **({"selected_hosts.txt": list(chosen)} if gated else {}),  # last, since job scripts go by it
    }
    return ((name, "".join(f"{line}\n" for line in own if line)) for name, own in lines.items())


def _slots(host: HostReport) -> int:
    gpus = host.record.facts["gpus"] if host.record.facts else []
    return int(host.record.settings.get("ranks_per_host") or len(gpus) or 1)


def junit(report: Report) -> bytes:
    """A case for each host, one for each top-level failure, and one for the run."""
    suite = ElementTree.Element("testsuite", name="preflight", time=str(report.run.duration_s))

    def case(group: str, name: str, outcome: str | None, summary: str, findings: Iterable[Finding]) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        said = "\n".join(printable(f"{item.check}: {item.message} {item.remedy}") for item in findings)
        if outcome:
            ElementTree.SubElement(element, outcome, message=printable(summary)).text = said
        elif said:
            ElementTree.SubElement(element, "system-out").text = said

    case("preflight", "verdict", None if report.passed else "failure", verdict_line(report), ())
    for item in (item for item in report.findings if item.severity == "fail"):
        case("preflight", f"{item.check} {item.component}", "failure", item.message, [item])
    for name, host in report.hosts.items():
        outcome = {"good": None, "bad": "failure", "suspect": "failure"}.get(host.verdict, "error")
        case(f"preflight.{host.group or 'ungrouped'}", name, outcome, f"{name} is {host.verdict}", host.findings)
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    document = ElementTree.Element("testsuites")
    document.append(suite)
    ElementTree.indent(document)
    return bytes(ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))


def measurements_csv(report: Report) -> str:
    """The environment, the unit and a benchmark's own figures have columns only where a run has them."""
    columns = [item.name for item in fields(Measurement) if item.name not in _NOT_ALWAYS]
    columns += [name for name in ("environment", "unit") if any(map(attrgetter(name), report.measurements))]
    own = sorted({name for item in report.measurements if item.figures for name in item.figures})
    cells = [_column(report.measurements, name) for name in columns]
    cells += [_own_figures(report.measurements, name) for name in own]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*columns, *map(_cell, own)])
    writer.writerows(zip(*cells))
    return text.getvalue()


def _column(measurements: Sequence[Measurement], name: str) -> Iterator[object]:
    """A column has far fewer different texts than rows."""
    values = map(attrgetter(name), measurements)
    if name == "hosts":
        return map(cache(_cell), map(" ".join, values))
    if name in _TEXT_COLUMNS:
        return map(cache(_cell), values)
    return values


def _own_figures(measurements: Sequence[Measurement], name: str) -> Iterator[object]:
    return (item.figures and item.figures.get(name) for item in measurements)


def _cell(text: str | None) -> str:
    """A spreadsheet would run text that begins like a formula."""
    text = printable(text or "")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
