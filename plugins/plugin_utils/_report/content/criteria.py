"""The acceptance criteria in words, each with how it was checked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ....module_utils._core.expectations import VERSIONS
from ....module_utils._core.records import Json
from ....module_utils._core.report import Criterion, Report
from ....module_utils._core.soak import SOAK
from ....module_utils._core.spec import Kind
from ....module_utils._core.text import bit_rate, figure, listing
from ..._diagnosis.verdict.bests import best_speeds
from .naming import all_of, group_name
from .soaks import in_run, sustained
from .table import Cell, Table

HEADER = ("Criterion", "Required", "Result", "Worst value", "Hosts", "How it was checked")
_LINK_RATE, _COMPUTE = "rail_gbps", "gemm_tflops"


class _Words(NamedTuple):
    title: str
    method: str
    unit: str = ""  # where the stored values have none


_WORDS = {
    "gpus": _Words("Number of GPUs", "Counted on each host."),
    "gpu_model": _Words("GPU model", "As each GPU's driver reports it."),
    "rails": _Words("Number of NICs with a link", "Counted on each host."),
    _LINK_RATE: _Words("Link rate of each NIC", "The rate that the port reports, not a measured speed.", " Gb/s"),
    _COMPUTE: _Words("Matrix multiplication speed", "Each GPU's best of up to three short tests."),
    "memory_gb_per_s": _Words("GPU memory bandwidth", "Each GPU's best of up to three short tests."),
    "allreduce_gb_per_s": _Words(
        "All-reduce bus bandwidth", "The best test of each set of hosts, at the largest size."
    ),
    "max_temp_c": _Words("GPU temperature", "Each GPU's highest temperature in the soak."),
    "cabling": _Words("Cabling", "Each NIC's switch and port, compared with the plan."),
    SOAK: _Words("Soak", "The time for which each host ran under full load."),
    **{key: _Words(f"Version of {what}", "As each host reports it.") for key, what in VERSIONS.items()},
    "nccl": _Words("Version of NCCL or RCCL", "As torch reports it on each host."),
}


def _words(name: str) -> _Words:
    return _WORDS.get(name) or _Words(name, "")


def title_of(name: str) -> str:
    return _words(name).title


def required(item: Criterion) -> str:
    return item.wanted + _words(item.name).unit


def _worst_value(item: Criterion) -> str:
    return item.worst.text + ("" if item.status == "not run" else _words(item.name).unit)


def _hosts_of(item: Criterion) -> list[str]:
    """Those that keep it from being met, or else those with the worst value. None where all have the same."""
    if len(item.readings) > 1 and len({reading.text for reading in item.readings}) == 1:
        return []
    status = item.status
    if status == "met":
        return list(item.worst.hosts)
    return list({host for reading in item.readings if reading.status == status for host in reading.hosts})


def status_cell(status: str) -> Cell:
    return Cell(status, is_bad=status != "met")


def criteria_table(criteria: Sequence[Criterion], slowest: Mapping[str, Json], timelines: Sequence[Json]) -> Table:
    """A criterion says less than a reader may take it to, so what was measured under load stands beside it."""
    beside = {_LINK_RATE: _slowest_of_all(slowest), _COMPUTE: " ".join(map(_sustained, _of_compute(timelines)))}
    rows = []
    for item in criteria:
        method = f"{_words(item.name).method} {beside.get(item.name, '')}".strip()
        where = all_of(_hosts_of(item)) or "all"
        rows.append((title_of(item.name), required(item), status_cell(item.status), _worst_value(item), where, method))
    note = "“Hosts” are those that keep a criterion from being met. Where it is met, they have the worst value."
    return Table("Acceptance criteria", note, HEADER, rows)


def slowest_nics(report: Report) -> dict[str, Json]:
    """By host, where a link rate is among the criteria: the NIC whose best test was the slowest."""
    if all(item.name != _LINK_RATE for item in report.criteria):
        return {}
    found: dict[str, Json] = {}
    for part, speed in best_speeds(item for item in report.measurements if item.rail).items():
        if part.spec.kind is Kind.RAIL and (part.host not in found or speed < found[part.host]["gb_per_s"]):
            names = {rail.label: rail.name for rail in report.hosts[part.host].rails}
            found[part.host] = {"nic": names.get(part.name, part.name), "gb_per_s": speed}
    return found


def _slowest_of_all(slowest: Mapping[str, Json]) -> str:
    if not slowest:
        return ""
    host = min(slowest, key=lambda name: slowest[name]["gb_per_s"])
    nic, speed = slowest[host]["nic"], slowest[host]["gb_per_s"]
    if not speed:
        return f"In the tests, {nic} of {host} carried no traffic."
    return f"In the tests, the slowest NIC carried {bit_rate(speed)} ({nic} of {host})."


def _of_compute(timelines: Sequence[Json]) -> list[Json]:
    return [timeline for timeline in timelines if timeline.get("criterion") == _COMPUTE]


def _sustained(timeline: Json) -> str:
    speed = f"{figure(sustained(timeline))} {timeline['unit']}"
    return f"In the soak of {group_name(timeline['group'])}{in_run(timeline)}, the median GPU sustained {speed}."


def shortfalls(timelines: Sequence[Json]) -> Iterator[str]:
    """Where short tests meet the criterion, and the soak does not."""
    for timeline in _of_compute(timelines):
        if timeline["limit"] and sustained(timeline) < timeline["limit"]:
            least = f"{figure(timeline['limit'])} {timeline['unit']}"
            yield f"{_sustained(timeline)} That is below the {least} which the criterion requires of short tests."


def summary_lines(report: Report) -> Iterator[str]:
    """For the console, which names the criteria that were not checked elsewhere."""
    for item in report.criteria:
        if item.status != "not run" and item.name != SOAK:
            where = listing(_hosts_of(item), most=4) or "all hosts"
            result = f"Criterion {item.status}: {title_of(item.name)}."
            yield f"{result} Required: {required(item)}. Worst value: {_worst_value(item)}, on {where}."
