"""How every output names hosts, groups, libraries and units."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from ....module_utils._core.report import HostReport
from ....module_utils._core.spec import Figure
from ....module_utils._core.text import bit_rate, listing, natural

MOST_NAMED = 8  # more hosts than this are written as ranges
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


def all_of(names: Collection[str]) -> str:
    """It is never cut short."""
    if len(names) <= MOST_NAMED:
        return listing(names, most=MOST_NAMED)
    return host_ranges(names)


def host_ranges(names: Iterable[str]) -> str:
    """As Slurm writes them, and as the page's search reads them: gpu[01-03,07]."""
    numbers, parts = defaultdict(list), []
    for name in sorted(set(names), key=natural):
        if numbered := _NUMBERED.fullmatch(name):
            numbers[numbered[1], numbered[3]].append(numbered[2])
        else:
            parts.append(name)
    for (before, after), own in numbers.items():
        if len(own) == 1:
            parts.append(f"{before}{own[0]}{after}")
        else:
            parts.append(f"{before}[{_spans(own)}]{after}")
    return ", ".join(parts)


def _spans(numbers: Iterable[str]) -> str:
    spans: list[list[str]] = []
    for number in numbers:
        if spans and number == str(int(spans[-1][-1]) + 1).zfill(len(spans[-1][0])):
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    return ",".join("-".join(span) for span in spans)


def group_name(group: str | None) -> str:
    """A bare name such as g would read as a unit."""
    return f"group “{group}”"


def library_of(host: HostReport) -> str:
    """NCCL or RCCL."""
    return host.record.profile.library.upper() if host.record.profile else "NCCL"


def with_library(kind: str, host: HostReport) -> str:
    """The version of either library is stored under NCCL's name."""
    return library_of(host) if kind == "NCCL" else kind


def in_one_unit(measured: Figure, usual_speed: float | None) -> Figure:
    """For a table or a plot of NICs: in the unit in which a finding gives their usual speed."""
    if measured.in_words is not bit_rate:
        return measured
    if usual_speed and measured.shown(usual_speed) < 1:
        return replace(measured, unit="Mb/s", factor=measured.factor * 1000, in_words=None)
    return replace(measured, in_words=None)
