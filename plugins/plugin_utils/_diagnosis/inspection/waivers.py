"""Findings that the user has skipped or waived."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from ....module_utils._core.checks import CHECKS, finding
from ....module_utils._core.host_patterns import matches_host
from ....module_utils._core.records import Finding
from ....module_utils._core.settings import Settings


def excused(item: Finding, hosts: Mapping[str, Settings]) -> list[Finding]:
    """What is left of a finding: split where only some of its hosts are excused."""
    if item.waived or not CHECKS[item.check].skippable:
        return [item]
    by_reason = defaultdict(list)
    for name in item.hosts or hosts:
        if item.check not in hosts[name].skip_checks:
            by_reason[_reason(item, name, hosts[name])].append(name)
    parts = [replace(item, hosts=tuple(names) if item.hosts else ()) for names in by_reason.values()]
    return [replace(part, severity="info", waived=why) if why else part for part, why in zip(parts, by_reason)]


def _reason(item: Finding, host: str, settings: Settings) -> str | None:
    for waiver in settings.waivers:
        wanted = ((item.check, "check"), (item.component or "", "component"))
        matches = all(actual == waiver.get(key) or fnmatchcase(actual, waiver.get(key, "*")) for actual, key in wanted)
        if matches and matches_host(waiver.get("host", "*"), host) and not waiver.get("expired"):
            return str(waiver["reason"]) + (f" (until {waiver['expires']})" if "expires" in waiver else "")
    return None


def waivers_for_nobody(hosts: Mapping[str, Settings]) -> Iterator[Finding]:
    used: dict[tuple[str, str], bool] = {}
    for name, settings in hosts.items():
        for waiver in settings.waivers:
            if "host" in waiver and not waiver.get("expired"):
                key = waiver["check"], waiver["host"]
                used[key] = used.get(key) or matches_host(waiver["host"], name)
    for (check, pattern), is_used in used.items():
        if not is_used:
            message = f"The waiver of {check} for '{pattern}' matches no host of this run."
            yield from excused(finding("waiver.unused", (), message, check), hosts)
