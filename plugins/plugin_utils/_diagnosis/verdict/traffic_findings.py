"""Findings from all of a group's trials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ....module_utils._core.checks import CHECKS, finding
from ....module_utils._core.records import Finding, Measurement
from ....module_utils._core.text import listing
from ..search.planner import Investigation
from .collective_findings import collective_findings
from .device_findings import device_findings
from .payload_findings import payload_findings
from .rail_findings import rail_findings
from .remedies import by_nccls_reason


def traffic_findings(investigation: Investigation, measurements: Iterable[Measurement]) -> list[Finding]:
    group = investigation.group
    members = {member.name: member for member in group.members}
    findings: list[Finding] = []
    for devices in investigation.devices:
        findings += device_findings(devices, group)
    findings += rail_findings(investigation, members)
    for search in investigation.collectives:
        findings += collective_findings(search, group, members)
    # The searches of two variants see the same errors.
    findings = [by_nccls_reason(item) for item in dict.fromkeys(findings)]
    for payload in investigation.payloads:
        findings += payload_findings(payload, group, members)
    bad = {host for item in findings if CHECKS[item.check].verdict == "bad" for host in item.hosts}
    blamed_on_payloads = {item.component for item in findings if item.check == "payload.group"}
    others = (item for item in measurements if item.test not in blamed_on_payloads)
    return findings + list(_unexplained_values(others, bad))


def _unexplained_values(measurements: Iterable[Measurement], bad: set[str]) -> Iterator[Finding]:
    """Corruption that comes and goes is still corruption, so a later pass does not clear it."""
    named = set(bad)
    wrong = [item for item in measurements if item.status == "wrong"]
    for item in sorted(wrong, key=lambda item: len(item.hosts)):
        if named.isdisjoint(item.hosts):
            named.update(item.hosts)
            message = f"{item.test} on {listing(item.hosts)} gave wrong values: {item.error}."
            yield finding("values.unexplained", item.hosts, message, item.rail or item.test)
