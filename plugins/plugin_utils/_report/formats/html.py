"""The pages. Each is one file that loads nothing."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import pkgutil
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from urllib.parse import quote

import jinja2

from ....module_utils._core import text
from ....module_utils._core.records import Json
from ....module_utils._core.report import VERDICTS, HostReport, Report
from ....module_utils._core.spec import Figure
from ..._diagnosis.verdict.bests import WAYS, Part
from ..content import acceptance, acceptance_tables, charts, glossary, naming, network, omissions, proofs, soaks, tables
from ..content.figures import Figures
from ..content.problems import problems_of_hosts, run_line, verdict_line
from ..content.table import Cell
from ..content.tuning import tuned_groups
from .evidence_files import evidence_path, ticket

HOSTS_PER_BUNDLE = 64
_MOST_TICKETS_PRINTED = 12
_CONTENT = (acceptance, acceptance_tables, charts, glossary, naming, network, omissions, proofs, soaks, tables, text)


def _part(name: str) -> str:
    return (pkgutil.get_data(__package__, f"page/{name}") or b"").decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_part),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update({module.__name__.rpartition(".")[2]: module for module in _CONTENT})
    environment.globals.update(anchor=_anchor, WAYS=WAYS, VERDICTS=VERDICTS, style=_part("report.css"))
    environment.tests["rich"] = lambda cell: isinstance(cell, Cell)
    environment.filters["printable"] = text.printable
    return environment


def render(template: str, **values: object) -> str:
    """No control character of a host or a user stays in a page, by whichever way it came."""
    page = _environment().get_template(template).render(values)
    return "\n".join(map(text.printable, page.split("\n")))


def acceptance_html(sheet: Json) -> str:
    return render("acceptance.html.j2", title=acceptance.headline(sheet), sheet=sheet)


def html(figures: Figures) -> str:
    report, script = figures.report, _part("report.js")
    names = sorted(report.hosts, key=lambda name: VERDICTS.index(report.hosts[name].verdict))
    parts = {name: _parts(host) for name, host in report.hosts.items()}
    with_a_file = [name for name in names if evidence_path(report, name)]
    return render(
        "report.html.j2",
        report=report,
        figures=figures,
        settings=report.run.shared,
        title=verdict_line(report),
        run_line=run_line(report),
        problems=problems_of_hosts(report),
        tuned_groups=tuned_groups(report),
        tickets=[list(ticket(figures, name)) for name in with_a_file[:_MOST_TICKETS_PRINTED]],
        tickets_not_printed=with_a_file[_MOST_TICKETS_PRINTED:],
        names=names,
        good=[name for name, host in report.hosts.items() if host.verdict == "good"],
        files=_files_beside(report),
        parts=parts,
        named_addresses=_named_addresses,
        kinds={own: number for number, own in enumerate(dict.fromkeys(parts.values()))},  # most hosts have the same
        bundles=_bundles(figures, names),
        hosts_per_bundle=HOSTS_PER_BUNDLE,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _anchor(name: str) -> str:
    """By name, so that a link still leads to its host in the next run's page."""
    return f"host-{quote(name, safe='', errors='replace')}"


def _parts(host: HostReport) -> str:
    """The names, addresses and models by which the search finds a host."""
    words: list[str | None] = []
    if facts := host.record.facts:
        for gpu in facts["gpus"]:
            words += (gpu["pci"], gpu["model"])
        words += (port["netdev"] for port in facts["rdma"])
    for rail in host.rails:
        words += (rail.name, rail.netdev, rail.pci, rail.switch)
    return " ".join(filter(None, dict.fromkeys(words)))


def _named_addresses(host: HostReport) -> str:
    """Those of the NICs that its findings name."""
    named = {item.component for item in host.findings}
    return " ".join(rail.pci for rail in host.rails if rail.name in named and rail.pci)


def _files_beside(report: Report) -> list[str]:
    names = ["nodelist.txt", "exclude.txt", "hostfile", "report.json", "report.md", "measurements.csv"]
    only_some = {
        "selected_hosts.txt": report.selected_hosts is not None,
        "acceptance.html": report.run.shared.accept,
        "tuned.yml": report.run.shared.tune,
    }
    return [name for name, is_there in only_some.items() if is_there] + names


def _speeds(figures: Figures, parts: list[Part], of_nics: Mapping[tuple[str, str], Figure]) -> dict[str, str]:
    """Those of NICs are in the unit of their heat map, which `of_nics` has by group and test."""
    speeds = {}
    for part in parts:
        measured, speed = of_nics.get((part.group, part.test)) or part.spec.figure, figures.bests[part]
        speeds[f"{part.test} {part.name} {part.way}".strip()] = measured.text(speed) if speed else "failed"
    return speeds


def _bundles(figures: Figures, names: list[str]) -> list[str]:
    """The hosts' details, compressed. The page unpacks a bundle when one of its hosts is opened."""
    report, texts = figures.report, figures.host_texts
    parts = defaultdict(list)
    for part in figures.bests:
        parts[part.host].append(part)
    of_nics = {(each.group, each.spec.name): each.figure for each in figures.rail_maps}
    within = omissions.only_within_the_host(report)

    def details(name: str) -> str:
        host = report.hosts[name]
        has_a_fault = host.verdict != "good" or any(item.severity != "info" for item in host.findings)
        more = {
            "speeds": _speeds(figures, parts[name], of_nics),
            "ran": tables.tests_that_ran(host.tests, within.get(name, ())),
            "notes": figures.notes[name],
            "soak": soaks.lines_of_host(report, name),
            "ticket": list(ticket(figures, name)) if has_a_fault else [],
            "ticket_file": evidence_path(report, name),
        }
        return f"{texts[name].removesuffix('}')}, {json.dumps(more).removeprefix('{')}"

    def bundle(start: int) -> str:
        hosts = ", ".join(map(details, names[start : start + HOSTS_PER_BUNDLE]))
        return base64.b64encode(gzip.compress(f"[{hosts}]".encode(), 4, mtime=0)).decode()

    # Not in threads: after Ctrl-C this runs while Python shuts down, and none can be started then.
    return [bundle(start) for start in range(0, len(names), HOSTS_PER_BUNDLE)]
