"""What a run did not check, so that a pass is not taken for more than it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.payloads import spec_of
from ....module_utils._core.probes import unchecked
from ....module_utils._core.records import Finding
from ....module_utils._core.report import HostReport, Report
from ....module_utils._core.spec import Kind
from ....module_utils._core.suite import SPECS, TESTS
from ....module_utils._core.text import MIB, figure, listing
from .criteria import required, title_of
from .naming import all_of

TITLE = "What this run did not check"
_NO_TRAFFIC = "Hosts were only inspected; no traffic was sent."


def left_out(report: Report) -> list[str]:
    """For the console, with few names in each line."""
    lines = [f"{note}, on {listing(names)}." for note, names in _hosts_by_note(notes_by_host(report)).items()]
    for item in report.findings:
        if item.severity == "info" and CHECKS[item.check].for_network_owner:
            lines.append(item.message)
    return lines if report.run.chosen_tests else [_NO_TRAFFIC, *lines]


def not_checked(report: Report, notes: Mapping[str, list[str]]) -> list[str]:
    """For a page, with every name."""
    lines = []
    for note, names in _hosts_by_note(notes).items():
        where = "every host" if len(names) == len(report.hosts) > 1 else all_of(names)
        lines.append(f"{note}, on {where}.")
    if not report.run.chosen_tests:
        return [_NO_TRAFFIC, *lines]
    if not_chosen := [test for test in TESTS if test not in report.run.chosen_tests]:
        return [f"Not run: {', '.join(not_chosen)} (the level or preflight_tests leaves them out).", *lines]
    return lines


def _hosts_by_note(notes: Mapping[str, list[str]]) -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for name, own in notes.items():
        for note in own:
            hosts[note].append(name)
    return hosts


def notes_by_host(report: Report) -> dict[str, list[str]]:
    notes = {name: list(_left_out_of(host)) for name, host in report.hosts.items()}
    for name, tests in only_within_the_host(report).items():
        notes[name].insert(0, f"Run only within the host, and not across hosts: {', '.join(tests)}")
    for note, names in _left_out_of_several(report):
        for name in names:
            if note not in notes[name]:
                notes[name].append(note)
    return notes


def only_within_the_host(report: Report) -> dict[str, list[str]]:
    """By host, the collectives that it never ran with another. A good host has none, unless it is alone."""
    hosts = {name for name, host in report.hosts.items() if host.verdict != "good" or host.not_applicable}
    if not hosts:
        return {}
    alone: set[tuple[str, str]] = set()  # each a host and a test
    together: set[tuple[str, str]] = set()
    for item in report.measurements:
        if item.rail is None and not hosts.isdisjoint(item.hosts) and item.ran:
            if len(item.hosts) > 1:
                together.update((name, item.test) for name in hosts.intersection(item.hosts))
            elif spec_of(item).kind is not Kind.DEVICE:
                alone.add((item.hosts[0], item.test))
    found, only_alone = {}, alone - together
    for name in {name for name, __ in only_alone}:
        found[name] = [test for test in report.hosts[name].tests if (name, test) in only_alone]
    return {name: tests for name, tests in found.items() if tests}


def _left_out_of_several(report: Report) -> Iterator[tuple[str, Iterable[str]]]:
    for item in report.findings:
        if item.waived:
            yield _waived(item), item.hosts or report.hosts
    for skipped in (each for each in report.measurements if each.status == "skipped" and each.size_bytes):
        yield f"Skipped: {skipped.test} at {figure(skipped.size_bytes / MIB)} MiB ({skipped.error})", skipped.hosts
    for criterion in report.criteria:
        for reading in criterion.readings:
            if reading.status == "not run":
                about, why = f"{title_of(criterion.name)}: {required(criterion)}", reading.text
                if criterion.name == "rail_gbps" and _has_tested_nics(report.hosts[reading.hosts[0]]):
                    why += "; the measured speeds were still compared with this rate"
                yield f"Not checked: the criterion “{about}” ({why})", reading.hosts
    for soak in report.run.soaks.values():
        for name, host in soak["hosts"].items():
            if any("temp_c" not in gpu for pci, gpu in host["gpus"].items() if pci != "cpu"):
                yield "Not checked: the GPUs' temperature and errors in the soak (no driver showed them)", (name,)


def _has_tested_nics(host: HostReport) -> bool:
    return any(test in SPECS and SPECS[test].kind is Kind.RAIL for test in host.tests)


def _left_out_of(host: HostReport) -> Iterator[str]:
    settings = host.record.settings
    for test, why in host.not_applicable.items():
        if test not in host.tests:
            yield f"Not applicable: {test} ({why})"
    tests_by_reason = defaultdict(list)
    for test, why in host.tests_not_run.items():
        tests_by_reason[why].append(test)
    for why, tests in tests_by_reason.items():
        yield f"Not run: {', '.join(tests)} ({why})"
    for probe in host.probes_not_run:
        yield f"Not run: the check of {unchecked(probe['probe'])} ({probe['reason']})"
    if settings.get("skip_checks"):
        yield f"Skipped by preflight_skip_checks: {listing(settings['skip_checks'], most=99)}"
    for item in host.findings:
        if item.waived:
            yield _waived(item)
    for waiver in settings.get("waivers", ()):
        if waiver.get("expired"):
            yield f"Expired on {waiver['expires']}: the waiver of {waiver['check']}"


def _waived(item: Finding) -> str:
    return f"Waived: {item.check} of {item.component} ({item.waived})"
