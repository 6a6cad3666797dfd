"""A soak as the outputs show it: in a sentence, over time, and for one host."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ....module_utils._core.checks import CHECKS, verdict_of
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.soak import Dip, PartRecord, Soak, SoakedHost, busy_shares
from ....module_utils._core.suite import LINK_SPEED
from ....module_utils._core.text import MIB, counted, duration, figure, listing
from .naming import all_of, group_name, in_one_unit

EXPLANATION = (
    "Each plot has the lowest, the median and the highest value among the parts that were under load at that time. "
    "So a curve recovers when a failing host is removed from the soak."
)


class _Quantity(NamedTuple):
    title: str
    unit: str | None  # None for a NIC's speed, whose unit depends on its size
    parts: str | None = None  # those whose slowdowns it shows
    criterion: str | None = None  # the key of preflight_expect that is drawn as its limit


_QUANTITIES = {
    "tflops": _Quantity("Matrix multiplication speed", "TFLOPS", "gpus", "gemm_tflops"),
    "gb_per_s": _Quantity("NIC speed, in both directions at once,", None, "nics"),
    "temp_c": _Quantity("GPU temperature", "°C", criterion="max_temp_c"),
    "power_w": _Quantity("GPU power", "W"),
}


def summary_lines(report: Report) -> Iterator[str]:
    for group, soak in report.run.soaks.items():
        line = f"The soak of {group_name(group)} ran for {duration(soak['elapsed_s'])}"
        line += f" on {counted(len(soak['hosts']), 'host')}, in {counted(soak['cycles'], 'cycle')} of load"
        if shares := busy_shares(soak):
            line += f". {'CPUs' if _on_cpus(soak) else 'GPUs'} were busy for {statistics.fmean(shares):.0%} of the time"
            line += f", the least busy for {min(shares):.0%}"
        if soak["leaders"] > 1:
            line += f". It paused {counted(soak['leaders'] - 1, 'time')}, as the host that coordinated it was lost"
        yield f"{line}."


def _on_cpus(soak: Soak) -> bool:
    return any("cpu" in host["gpus"] for host in soak["hosts"].values())


def timelines(report: Report) -> list[Json]:
    """Each has `points` of time, lowest, median and highest. Its `dips` and `failures` are of time and value.

    An acceptance report keeps them, and those of releases before 0.4.0 have only a title, unit, points and dips.
    """
    found = []
    for group, soak in report.run.soaks.items():
        removals = _removals(report, soak)
        for name, quantity in _QUANTITIES.items():
            if timeline := _timeline(soak, name, quantity):
                about = {"title": f"{quantity.title} in {group_name(group)}", "group": group, "quantity": name}
                limit = _limit(report, soak, quantity.criterion)
                found.append({**about, **timeline, "criterion": quantity.criterion, "limit": limit, **removals})
    return found


def _timeline(soak: Soak, name: str, quantity: _Quantity) -> Json | None:
    bands = [(each["at_s"], each["bands"][name]) for each in soak["slices"] if name in each["bands"]]
    if not bands:
        return None
    usual = statistics.median(band["usual"] for __, band in bands)
    unit, factor = quantity.unit, 1.0
    if unit is None:
        link = in_one_unit(LINK_SPEED, usual)
        unit, factor = link.unit, link.factor
    points = [[at_s, band["low"] * factor, band["usual"] * factor, band["high"] * factor] for at_s, band in bands]
    return {"unit": unit, "points": points, **_slowdowns(soak, quantity.parts, usual * factor)}


def sustained(timeline: Json) -> float:
    """What the median part held for most of the soak."""
    return float(statistics.median(point[2] for point in timeline["points"]))


def _limit(report: Report, soak: Soak, criterion: str | None) -> float | None:
    """Only one that all hosts of the soak share."""
    limits = {report.hosts[name].record.settings.get("expect", {}).get(criterion) for name in soak["hosts"]}
    return limits.pop() if len(limits) == 1 else None


def _removals(report: Report, soak: Soak) -> Json:
    """The hosts that left the soak, by the time at which they did."""
    by_time = defaultdict(list)
    for name, host in soak["hosts"].items():
        if host["is_set_aside"] or host["held_s"] < soak["elapsed_s"] - 1:
            by_time[round(host["held_s"])].append(name)
    removals = []
    for at_s, names in sorted(by_time.items()):
        checks = {item.check for name in names for item in report.hosts[name].findings if verdict_of(item)}
        reasons = [CHECKS[check].meaning for check in sorted(checks)]
        text = " ".join((f"After {duration(at_s)}, {all_of(names)} left the soak.", *reasons))
        removals.append({"at_s": at_s, "label": listing(names, most=1), "text": text})
    return {"removals": removals}


def _is_lasting(host: SoakedHost, record: PartRecord, dip: Dip) -> bool:
    """The part was still slow when its host was removed."""
    return host["is_set_aside"] and "slow_cycles" in record and dip["at_s"] >= record["slow_since_s"]


def _slowdowns(soak: Soak, parts: str | None, usual: float) -> Json:
    """Those of one slice and the same percent lie on each other."""
    marks: dict[str, dict[tuple[str, float], list[float]]] = {"dips": {}, "failures": {}}
    for host in soak["hosts"].values() if parts else ():
        for record in (host["gpus"] if parts == "gpus" else host["nics"]).values():
            for number, dip in record.get("dips", {}).items():
                kind = "failures" if _is_lasting(host, record, dip) else "dips"
                marks[kind][number, round(dip["share"], 2)] = [dip["at_s"], dip["share"] * usual]
    return {kind: list(own.values()) for kind, own in marks.items()}


def in_run(timeline: Json) -> str:
    """Empty, unless it is shown beside the soaks of other runs."""
    return str(timeline.get("in_run", ""))


def removal_lines(timelines: list[Json]) -> list[str]:
    lines = [each["text"] + in_run(timeline) for timeline in timelines for each in timeline.get("removals", ())]
    return list(dict.fromkeys(lines))


def lines_of_host(report: Report, name: str) -> list[str]:
    soak = report.run.soaks.get(report.hosts[name].group or "")
    host = soak["hosts"].get(name) if soak else None
    if not host:
        return []
    ending = ", and was then removed from the soak" if host["is_set_aside"] else ""
    lines = [f"It ran under load for {duration(host['held_s'])}{ending}."]
    for part, record in (*host["gpus"].items(), *host["nics"].items()):
        if said := "; ".join(_about(host, record)):
            lines.append(f"{part}: {said}")
    return lines


def _about(host: SoakedHost, record: PartRecord) -> Iterator[str]:
    if "memory_bytes" in record:
        yield f"{figure(record['memory_bytes'] / MIB)} MiB tested"
    if "temp_c" in record:
        yield f"up to {record['temp_c']:.0f} °C"
    if "power_w" in record:
        yield f"up to {record['power_w']:.0f} W"
    if "clock_mhz" in record:
        yield f"down to {record['clock_mhz']:.0f} MHz"
    lasting = []
    for dip in record.get("dips", {}).values():
        if _is_lasting(host, record, dip):
            lasting.append(dip["share"])
        else:
            yield f"a transient slowdown to {dip['share']:.0%} of the expected speed after {duration(dip['at_s'])}"
    if lasting:
        yield f"slow from {duration(record['slow_since_s'])} on, at {min(lasting):.0%} of the expected speed"
