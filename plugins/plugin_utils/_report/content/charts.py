"""Where things go in the page's drawings. The template turns this into SVG."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils._core.records import Json
from ....module_utils._core.text import MIB, figure
from .figures import Curves, RailMap, Spread

LEFT, RIGHT, TOP, BOTTOM = 52, 400, 14, 170  # the plot's edges, in a picture of 420 by 210
_BINS = 60
Tick = tuple[float, str]


def level(share: float | None, slow_ratio: float) -> str:
    """A heat map's classes, which differ in lightness and not only in hue."""
    if share is None:
        return "none"
    return "dead" if not share else "slow" if share < slow_ratio else "low" if share < (1 + slow_ratio) / 2 else "ok"


def strips(rail_map: RailMap, way: str, slow_ratio: float) -> Iterator[tuple[str, str]]:
    """For hosts along x and rails along y: a path for each class but `ok`, which is the background. Worst last."""
    paths = defaultdict(list)
    for row, rail in enumerate(rail_map.expected):
        for column, host in enumerate(rail_map.speeds):
            paths[level(rail_map.share(host, rail, way), slow_ratio)].append(f"M{column}.5 {row}v1")
    return ((name, "".join(paths[name])) for name in ("none", "low", "slow", "dead") if paths[name])


def landmarks(rail_map: RailMap) -> list[str]:
    """The hosts that label the overview's axis, evenly spread."""
    names = list(rail_map.speeds)
    return [names[round((len(names) - 1) * part / 4)] for part in range(5)]


def slow_hosts(rail_map: RailMap, slow_ratio: float) -> list[str]:
    return [name for name, speeds in rail_map.speeds.items() if speeds and rail_map.lowest(name) < slow_ratio]


@dataclass(frozen=True)
class LineChart:
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    limit_y: float | None
    lines: dict[str, list[tuple[float, float]]]
    marks: Sequence[tuple[float, float]] = ()


def by_size(curves: Curves) -> LineChart | None:
    """One size makes no curve."""
    lines = {
        name: [(p.size_bytes / MIB, p.median) for p in points if p.median] for name, points in curves.series.items()
    }
    return line_chart(lines, curves.limit) if max(map(len, lines.values())) > 1 else None


def by_hosts(curves: Curves) -> LineChart | None:
    has_several_counts = any(len(points) > 1 for points in curves.by_hosts.values())
    return (
        line_chart(curves.by_hosts, curves.limit)
        if curves.by_hosts and (has_several_counts or not by_size(curves))
        else None
    )


def line_chart(lines: Mapping[str, Sequence[tuple[float, float]]], limit: float | None = None) -> LineChart:
    """With a logarithmic x axis."""
    points = [point for own in lines.values() for point in own]
    top = _round_up(max([limit or 0, *(value for __, value in points)]) or 1)
    powers = {
        round(math.log2(at), 1): at for at in sorted(at for at, __ in points)
    }  # sizes are rounded to suit the ranks
    low, high = min(powers), max(powers)

    def x(power: float) -> float:
        return round(LEFT + 20 + (RIGHT - LEFT - 40) * ((power - low) / (high - low) if high - low > 0.3 else 0.5), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    return LineChart(
        x_ticks=[(x(power), figure(at)) for power, at in list(powers.items())[:: len(powers) // 11 + 1]],
        y_ticks=[(y(top * part / 4), figure(top * part / 4)) for part in range(5)],
        limit_y=y(limit) if limit else None,
        lines={name: [(x(math.log2(at)), y(value)) for at, value in own] for name, own in lines.items()},
    )


def linear_chart(
    lines: Mapping[str, Sequence[tuple[float, float]]],
    labels: Mapping[float, str],
    marks: Sequence[Sequence[float]] = (),
) -> LineChart:
    """`labels` are those of the x axis, and span it."""
    top = _round_up(max(value for own in lines.values() for __, value in own) or 1)
    first, span = min(labels), max(labels) - min(labels) or 1

    def point(at: float, value: float) -> tuple[float, float]:
        x = LEFT + 10 + (RIGHT - LEFT - 20) * (at - first) / span
        return round(x, 1), round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    return LineChart(
        x_ticks=[(point(at, 0)[0], label) for at, label in labels.items()],
        y_ticks=[(point(0, top * part / 4)[1], figure(top * part / 4)) for part in range(5)],
        limit_y=None,
        lines={name: [point(*each) for each in own] for name, own in lines.items()},
        marks=sorted({point(*each) for each in marks}),
    )


def over_time(timeline: Json) -> tuple[LineChart, str]:
    """With the title of its x axis."""
    points = timeline["points"]
    end_s = max(point[0] for point in (*points, *timeline["dips"]))
    unit, unit_s = next((each for each in (("hours", 3600), ("minutes", 60)) if end_s >= 3 * each[1]), ("seconds", 1))
    columns = {"median": 2, "lowest": 1, "highest": 3}
    lines = {name: [(point[0], point[column]) for point in points] for name, column in columns.items()}
    end = math.ceil(round(end_s / unit_s, 1)) or 1
    labels = {end * unit_s * part / 4: figure(end * part / 4) for part in range(5)}
    return linear_chart(lines, labels, timeline["dips"]), unit


def of_tuning(result: Json) -> LineChart | None:
    lines = {
        name: [(max(point["size_bytes"], 1) / MIB, point["figure"]) for point in variant["sizes"]]
        for name, variant in result["variants"].items()
        if variant.get("sizes")
    }
    return line_chart(lines) if lines else None


@dataclass(frozen=True)
class Histogram:
    x_ticks: list[Tick]
    bars: list[tuple[float, float, int]]  # x, height and count
    reference_x: float | None


def histogram(spread: Spread) -> Histogram:
    """From zero, so that a small spread looks small; with heights by the logarithm, so that one device shows."""
    top = _round_up(spread.values[-1])
    counts = Counter(round(value / top * _BINS) for value in spread.values)
    tallest = math.log(1 + max(counts.values()))

    def x(share: float) -> float:
        return round(20 + 380 * share, 1)

    return Histogram(
        x_ticks=[(x(part / 4), figure(top * part / 4)) for part in range(5)],
        bars=[(x(slot / _BINS), round(56 * math.log(1 + count) / tallest, 1), count) for slot, count in counts.items()],
        reference_x=x(spread.reference / top) if spread.reference else None,
    )


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10, 12) if step * unit >= 1.03 * value)
