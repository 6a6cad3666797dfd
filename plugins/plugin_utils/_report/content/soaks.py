"""A soak as the outputs show it: in a sentence, over time, and for one host."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.soak import PartRecord, Soak, busy_shares
from ....module_utils._core.text import MIB, counted, duration, figure

# By quantity: its title, its unit, the factor to that unit, and the parts whose dips it shows.
_QUANTITIES = {
    "tflops": ("Matrix products", "TFLOPS", 1, "gpus"),
    "gb_per_s": ("Rails, each way at once", "Gb/s", 8, "nics"),
    "temp_c": ("Heat", "°C", 1, None),
    "power_w": ("Power", "W", 1, None),
}


def summary_lines(report: Report) -> Iterator[str]:
    for group, soak in report.run.soaks.items():
        line = f"Soak of {group}: {duration(soak['elapsed_s'])} in {counted(soak['cycles'], 'cycle')}"
        line += f" on {counted(len(soak['hosts']), 'host')}"
        if shares := busy_shares(soak):
            line += f". {'CPUs' if _on_cpus(soak) else 'GPUs'} were busy for {statistics.fmean(shares):.0%} of the time"
            line += f", the least busy for {min(shares):.0%}"
        if soak["leaders"] > 1:
            line += f". It paused for {counted(soak['leaders'] - 1, 'lost leader')}"
        yield f"{line}."


def _on_cpus(soak: Soak) -> bool:
    return any("cpu" in host["gpus"] for host in soak["hosts"].values())


def timelines(report: Report) -> list[Json]:
    """Each has `points` of time, lowest, usual and highest, and `dips` of time and figure."""
    found = []
    for group, soak in report.run.soaks.items():
        for quantity, (title, unit, factor, parts) in _QUANTITIES.items():
            bands = [(each["at_s"], each["bands"][quantity]) for each in soak["slices"] if quantity in each["bands"]]
            points = [[at_s, b["low"] * factor, b["usual"] * factor, b["high"] * factor] for at_s, b in bands]
            if points:
                dips = _dips(soak, parts, statistics.median(point[2] for point in points))
                found.append({"title": f"{title} in {group}", "unit": unit, "points": points, "dips": dips})
    return found


def _dips(soak: Soak, parts: str | None, usual: float) -> list[list[float]]:
    """Those of one slice and the same percent lie on each other."""
    marks = {}
    for host in soak["hosts"].values() if parts else ():
        for record in (host["gpus"] if parts == "gpus" else host["nics"]).values():
            for number, dip in record.get("dips", {}).items():
                marks[number, round(dip["share"], 2)] = [dip["at_s"], dip["share"] * usual]
    return list(marks.values())


def lines_of_host(report: Report, name: str) -> list[str]:
    soak = report.run.soaks.get(report.hosts[name].group or "")
    host = soak["hosts"].get(name) if soak else None
    if not host:
        return []
    lines = [f"Held {duration(host['held_s'])}{', and was set aside' if host['is_set_aside'] else ''}."]
    for part, record in (*host["gpus"].items(), *host["nics"].items()):
        if said := "; ".join(_about(record)):
            lines.append(f"{part}: {said}")
    return lines


def _about(record: PartRecord) -> Iterator[str]:
    if "memory_bytes" in record:
        yield f"{figure(record['memory_bytes'] / MIB)} MiB tested"
    if "temp_c" in record:
        yield f"up to {record['temp_c']:.0f} °C"
    if "power_w" in record:
        yield f"up to {record['power_w']:.0f} W"
    if "clock_mhz" in record:
        yield f"down to {record['clock_mhz']:.0f} MHz"
    for dip in record.get("dips", {}).values():
        yield f"{counted(dip['count'], 'dip')} to {dip['share']:.0%} after {duration(dip['at_s'])}"
