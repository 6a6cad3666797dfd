"""PNG plots, through matplotlib."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from ....module_utils._core.records import Json
from ....module_utils._core.text import MIB, printable
from ..._diagnosis.verdict.bests import WAYS
from ..content.figures import Curves, Figures, RailMap, Spread
from ..content.tables import MOST_ROWS
from .evidence_files import file_name


def plots(figures: Figures) -> Iterator[tuple[str, bytes]]:
    """Each with a name for its file."""
    drawings = (
        *((f"{item.spec.name} {item.group}", _heat_map, item) for item in figures.rail_maps),
        *((f"{item.spec.name} {item.group}", _bandwidth, item) for item in figures.curves),
        *((f"{item.title.replace(',', '')} {item.group}", _spread, item) for item in figures.spreads),
        *((f"tuning {group}", _tuning, result) for group, result in figures.report.tuning.items()),
    )
    yield from _drawn(drawings)
    yield from timeline_plots(figures.timelines)


def timeline_plots(timelines: Iterable[Json]) -> Iterator[tuple[str, bytes]]:
    return _drawn((f"soak {item['title'].replace(',', '').lower()}", _timeline, item) for item in timelines)


def _drawn(drawings: Iterable[tuple[str, Any, Any]]) -> Iterator[tuple[str, bytes]]:
    for name, draw, item in drawings:
        picture = io.BytesIO()
        with rc_context({"text.parse_math": False}), warnings.catch_warnings():  # a '$' in a name is no formula
            warnings.filterwarnings("ignore", "Glyph")
            figure = Figure(figsize=(8, 4), layout="constrained")
            draw(figure, item)
            figure.savefig(picture, format="png", dpi=130)
        yield file_name(name.replace(" ", "-")), picture.getvalue()


def _heat_map(figure: Figure, rail_map: RailMap) -> None:
    figure.suptitle(printable(f"{rail_map.spec.name} in {rail_map.group}: percent of the expected speed"))
    hosts, rails = list(rail_map.speeds), list(rail_map.expected)
    step = math.ceil(2 * len(hosts) / MOST_ROWS)
    for axes, way in zip(figure.subplots(2, sharex=True), WAYS):
        shares = [[rail_map.share(host, rail, way) for host in hosts] for rail in rails]
        percent = [[math.nan if share is None else 100 * share for share in row] for row in shares]
        image = axes.imshow(percent, cmap="cividis", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
        axes.set_yticks(range(len(rails)), map(printable, rails), fontsize=7)
        axes.set_xticks(range(0, len(hosts), step), map(printable, hosts[::step]), rotation=90, fontsize=7)
        axes.set_ylabel(way)
    figure.colorbar(image, ax=figure.axes)


def _bandwidth(figure: Figure, curves: Curves) -> None:
    axes = figure.subplots()
    if len(curves.sizes) == 1:
        for name, line in curves.by_hosts.items():
            axes.plot(*zip(*line), marker="o", label=printable(name))
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.set(
            title=printable(f"{curves.spec.name} in {curves.group}"), xlabel="hosts", ylabel=printable(curves.quantity)
        )
        return
    for index, (name, points) in enumerate(curves.series.items()):
        sizes, speeds = [point.size_bytes / MIB for point in points], [point.median or math.nan for point in points]
        axes.plot(sizes, speeds, marker="os^Dv"[index % 5], label=printable(name))
    if curves.limit:
        axes.axhline(curves.limit, color="black", linestyle="--", label="what the rails allow")
    axes.set_xscale("log", base=2)
    axes.set_xlim(curves.sizes[0] / MIB / 2, curves.sizes[-1] / MIB * 2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    title = printable(f"{curves.spec.name} in {curves.group}")
    axes.set(title=title, xlabel="message size, MiB", ylabel=printable(curves.quantity))
    axes.legend()


def _spread(figure: Figure, spread: Spread) -> None:
    axes, speeds = figure.subplots(), [device.value for device in spread.devices]
    axes.plot(range(1, len(speeds) + 1), speeds, ".")
    if spread.reference:
        axes.axhline(spread.reference, color="black", linestyle="--")
    axes.set_ylim(0, 1.1 * max(speeds))
    axes.set(
        title=printable(f"{spread.title} in {spread.group}"),
        xlabel="devices, slowest first",
        ylabel=printable(spread.unit),
    )


def _tuning(figure: Figure, result: Json) -> None:
    axes = figure.subplots()
    for name, variant in result["variants"].items():
        if points := variant.get("sizes"):
            sizes, values = (
                [max(1, point["size_bytes"]) / MIB for point in points],
                [point["figure"] for point in points],
            )
            spreads = [point["figure"] * point["spread"] for point in points]
            axes.errorbar(sizes, values, spreads, marker="o", capsize=3, label=printable(name))
            axes.legend()
    axes.set_xscale("log", base=2)
    axes.set(
        title=printable(f"{result['test']}: {result['winner']} wins"),
        xlabel="message size, MiB",
        ylabel=printable(result["unit"]),
    )


def _timeline(figure: Figure, timeline: Json) -> None:
    axes = figure.subplots()
    seconds, low, usual, high = zip(*timeline["points"])
    minutes = [each / 60 for each in seconds]
    axes.fill_between(minutes, low, high, alpha=0.25, label="lowest to highest")
    axes.plot(minutes, usual, label="median")
    if dips := timeline["dips"]:
        axes.plot([at_s / 60 for at_s, __ in dips], [value for __, value in dips], "r.", label="dips")
    axes.set_ylim(0, 1.1 * max(high))
    axes.set(title=printable(timeline["title"]), xlabel="minutes", ylabel=printable(timeline["unit"]))
    axes.legend()
