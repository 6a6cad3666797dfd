"""What each chart shows, and where that goes in the page's drawings. The template turns this into SVG."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ....module_utils._core.records import Json
from ....module_utils._core.settings import CURRENT
from ....module_utils._core.text import MIB, figure
from .figures import Curves, RailMap, Spread

LEFT, RIGHT, TOP, BOTTOM = 58, 406, 18, 170  # the plot's edges, in a picture of 420 by 210
_BINS = 60
Tick = tuple[float, str]
Spot = tuple[float, float]
MARKS = {"thresholds": "threshold", "dips": "transient slowdown", "failures": "slow until its host was removed"}


def level(share: float | None, slow_ratio: float) -> str:
    """A heat map's classes, which differ in lightness and not only in hue."""
    if share is None:
        return "none"
    if not share:
        return "dead"
    if share < slow_ratio:
        return "slow"
    return "low" if share < low_below(slow_ratio) else "ok"


def low_below(slow_ratio: float) -> float:
    return (1 + slow_ratio) / 2


def strips(rail_map: RailMap, way: str) -> Iterator[tuple[str, str]]:
    """For hosts along x and rails along y: a path for each class but `ok`, which is the background. Worst last."""
    paths = defaultdict(list)
    for row, rail in enumerate(rail_map.expected):
        for column, host in enumerate(rail_map.speeds):
            paths[level(rail_map.share(host, rail, way), rail_map.slow_ratio)].append(f"M{column}.5 {row}v1")
    return ((name, "".join(paths[name])) for name in ("none", "low", "slow", "dead") if paths[name])


def landmarks(rail_map: RailMap) -> list[str]:
    """The hosts that label the overview's axis, evenly spread."""
    names = list(rail_map.speeds)
    return [names[round((len(names) - 1) * part / 4)] for part in range(5)]


def slow_hosts(rail_map: RailMap) -> list[str]:
    return [name for name, speeds in rail_map.speeds.items() if speeds and rail_map.lowest(name) < rail_map.slow_ratio]


@dataclass(frozen=True)
class LineChart:
    x_title: str
    y_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: dict[str, list[Spot]]
    limit: Tick | None = None  # a horizontal line
    marks: Mapping[str, Sequence[Spot]] = field(default_factory=dict)  # by a key of MARKS
    events: Sequence[Tick] = ()  # vertical lines


@dataclass(frozen=True)
class Plot:
    """What a chart shows, in its own units. The pages and the PNG files both draw it."""

    x_title: str
    y_title: str
    lines: Mapping[str, Sequence[Spot]]
    x_labels: Mapping[float, str] | None = None  # they span a linear axis; without them, it is logarithmic
    limit: Tick | None = None
    marks: Mapping[str, Sequence[Spot]] = field(default_factory=dict)
    events: Sequence[Tick] = ()

    @property
    def top(self) -> float:
        spots = [spot for own in (*self.lines.values(), *self.marks.values()) for spot in own]
        return _round_up(max([self.limit[0] if self.limit else 0, *(value for __, value in spots)]) or 1)

    @property
    def ticks(self) -> Mapping[float, str]:
        if self.x_labels:
            return self.x_labels
        places = sorted(at for own in self.lines.values() for at, __ in own)
        distinct = list({round(math.log2(at), 1): at for at in places}.values())  # sizes are rounded to suit the ranks
        return {at: figure(at) for at in distinct[::-1][:: len(distinct) // 11 + 1]}


def of_curves(curves: Curves) -> list[Plot]:
    """By message size, by the number of hosts, or both: whichever makes a curve."""
    sizes = {name: [(p.size_bytes / MIB, p.median) for p in own if p.median] for name, own in curves.series.items()}
    has_several_sizes = max(map(len, sizes.values())) > 1
    has_several_counts = any(len(points) > 1 for points in curves.by_hosts.values())
    limit = None
    if curves.limit and not curves.is_bound_by_latency:
        limit = (curves.limit, f"estimated limit across hosts, {curves.spec.figure.text(curves.limit)}")
    thresholds = {int(hosts): value for hosts, value in curves.thresholds.items()}
    plots = []
    if has_several_sizes:
        # With several numbers of hosts, only the other chart can show which threshold is whose.
        marks = [] if has_several_counts else [(curves.sizes[-1] / MIB, value) for value in thresholds.values()]
        plots.append(Plot("message size, MiB", curves.quantity, sizes, limit=limit, marks={"thresholds": marks}))
    if curves.by_hosts and (has_several_counts or not has_several_sizes):
        x_title = f"hosts, with messages of {curves.largest_size}" if curves.largest_size else "hosts"
        drawn = {hosts for line in curves.by_hosts.values() for hosts, __ in line}
        marks = [(hosts, value) for hosts, value in thresholds.items() if hosts in drawn]
        plots.append(Plot(x_title, curves.quantity, curves.by_hosts, limit=limit, marks={"thresholds": marks}))
    return plots


def over_time(timeline: Json) -> Plot:
    points, removals = timeline["points"], timeline.get("removals", ())
    marks = {kind: [(at_s, value) for at_s, value in timeline.get(kind, ())] for kind in ("dips", "failures")}
    events = [(each["at_s"], each["label"]) for each in removals]
    end_s = max(spot[0] for spot in (*points, *marks["dips"], *marks["failures"], *events))
    unit, unit_s = next((each for each in (("hours", 3600), ("minutes", 60)) if end_s >= 3 * each[1]), ("seconds", 1))
    columns = {"median": 2, "lowest": 1, "highest": 3}
    lines = {name: [(point[0], point[column]) for point in points] for name, column in columns.items()}
    end = 4 * math.ceil(round(end_s / unit_s, 1) / 4) or 4
    labels = {end * unit_s * part / 4: figure(end * part / 4) for part in range(5)}
    limit = None
    if value := timeline.get("limit"):
        limit = (value, f"criterion, {figure(value)} {timeline['unit']}")
    return Plot(unit, timeline["unit"], lines, labels, limit, marks, events)


def of_tuning(result: Json) -> Plot | None:
    """The current settings and the winner come first, where no other line has their colours."""
    variants, lines = result["variants"], {}
    for name in sorted(variants, key=lambda name: (name != CURRENT, name != result["winner"])):
        if len(variants[name].get("sizes", ())) > 1:
            lines[name] = [(max(point["size_bytes"], 1) / MIB, point["figure"]) for point in variants[name]["sizes"]]
    return Plot("message size, MiB", result["unit"], lines) if lines else None


def colour(line: int) -> int:
    """Of seven. Those of the first two lines are never used again."""
    return line if line < 2 else 2 + (line - 2) % 5


def laid_out(plot: Plot) -> LineChart:
    along: Callable[[float], float] = float if plot.x_labels else math.log2
    places = [along(at) for at in plot.x_labels or [at for own in plot.lines.values() for at, __ in own]]
    low, span, top = min(places), max(places) - min(places), plot.top

    def x(at: float) -> float:
        share = (along(at) - low) / span if span > 0.3 else 0.5
        return round(LEFT + 15 + (RIGHT - LEFT - 30) * share, 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    return LineChart(
        plot.x_title,
        plot.y_title,
        x_ticks=[(x(at), label) for at, label in plot.ticks.items()],
        y_ticks=[(y(top * part / 4), figure(top * part / 4)) for part in range(5)],
        lines={name: [(x(at), y(value)) for at, value in own] for name, own in plot.lines.items()},
        limit=plot.limit and (y(plot.limit[0]), plot.limit[1]),
        marks={kind: sorted({(x(at), y(value)) for at, value in own}) for kind, own in plot.marks.items() if own},
        events=[(x(at), label) for at, label in plot.events],
    )


@dataclass(frozen=True)
class Histogram:
    x_ticks: list[Tick]
    bars: list[tuple[float, float, int]]  # x, height and count
    threshold_x: float | None


def histogram(spread: Spread) -> Histogram:
    """From zero, so that a small spread looks small; with heights by the logarithm, so that one device shows."""
    top = _round_up(max(spread.values[-1], spread.threshold or 0) or 1)
    counts = Counter(round(value / top * _BINS) for value in spread.values)
    tallest = math.log(1 + max(counts.values()))

    def x(share: float) -> float:
        return round(20 + 380 * share, 1)

    return Histogram(
        x_ticks=[(x(part / 4), figure(top * part / 4)) for part in range(5)],
        bars=[(x(slot / _BINS), round(56 * math.log(1 + count) / tallest, 1), count) for slot, count in counts.items()],
        threshold_x=x(spread.threshold / top) if spread.threshold else None,
    )


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10, 12) if step * unit >= 1.03 * value)
