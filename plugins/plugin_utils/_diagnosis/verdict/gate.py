"""Whether a run passes, and which of the good hosts a job gets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....module_utils._core.records import Finding
from ....module_utils._core.text import natural


class Gate(NamedTuple):
    passed: bool
    selected: list[str] | None = None  # only with preflight_min_good


def decide(
    verdicts: Mapping[str, str],
    findings: Sequence[Finding],
    group_of: Mapping[str, str],
    switches: Mapping[str, str | None],
    min_good: int | None,
) -> Gate:
    usable = _usable(verdicts, findings)
    if min_good is None:
        return Gate(passed=0 < len(usable) == len(verdicts))
    by_group = defaultdict(list)
    for name in usable:
        by_group[group_of[name]].append(name)
    choices = [on_fewest_switches(names, switches, min_good) for names in by_group.values() if len(names) >= min_good]
    selected = min(choices, key=lambda names: len({switches[name] for name in names}), default=[])
    return Gate(bool(choices), selected)


def _usable(verdicts: Mapping[str, str], findings: Sequence[Finding]) -> list[str]:
    """The good hosts that no failure names. A failure that names nobody applies to everybody."""
    failing: set[str] = set()
    for item in findings:
        if item.severity == "fail":
            failing.update(item.hosts or verdicts)
    return [name for name, verdict in verdicts.items() if verdict == "good" and name not in failing]


def on_fewest_switches(hosts: Sequence[str], switches: Mapping[str, str | None], count: int) -> list[str]:
    """The fullest switches first, and for the rest the smallest that holds it, which leaves the spares together."""
    behind = defaultdict(list)
    for host in hosts:
        behind[switches[host]].append(host)
    leaves = sorted(behind.values(), key=len, reverse=True)
    chosen: list[str] = []
    while len(leaves[0]) < count - len(chosen):
        chosen += leaves.pop(0)
    last = min((leaf for leaf in leaves if len(leaf) >= count - len(chosen)), key=len)
    return sorted((chosen + last)[:count], key=natural)
