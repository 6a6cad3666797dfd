"""Whether a run passes, and which of the good hosts a job gets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ....module_utils._core.host_choice import closest_together, spread_of
from ....module_utils._core.records import Finding, Group


class Gate(NamedTuple):
    passed: bool
    selected: list[str] | None = None  # only with preflight_min_good


def decide(
    verdicts: Mapping[str, str], findings: Sequence[Finding], groups: Iterable[Group], min_good: int | None
) -> Gate:
    usable = set(usable_hosts(verdicts, findings))
    if min_good is None:
        return Gate(passed=0 < len(usable) == len(verdicts))
    choices = []
    for group in groups:
        hosts = [member.name for member in group.members if member.name in usable]
        if len(hosts) >= min_good:
            chosen = closest_together(group.topology, hosts, min_good)
            choices.append((spread_of(group.topology, chosen), chosen))
    if not choices:
        return Gate(passed=False, selected=[])
    __, selected = min(choices, key=lambda choice: choice[0])
    return Gate(passed=True, selected=selected)


def usable_hosts(verdicts: Mapping[str, str], findings: Sequence[Finding]) -> list[str]:
    """The good hosts that no failure names. A failure that names nobody applies to everybody."""
    failing: set[str] = set()
    for item in findings:
        if item.severity == "fail":
            failing.update(item.hosts or verdicts)
    return [name for name, verdict in verdicts.items() if verdict == "good" and name not in failing]
