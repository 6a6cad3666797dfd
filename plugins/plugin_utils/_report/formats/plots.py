"""PNG plots, through matplotlib."""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....module_utils._core.records import Json
from ....module_utils._core.text import printable
from ..._diagnosis.verdict.bests import WAYS
from ..content import charts
from ..content.figures import Figures, RailMap, Spread
from ..content.naming import group_name
from ..content.soaks import in_run
from ..content.tables import MOST_ROWS
from ..content.tuning import tuned_groups
from .evidence_files import file_name

_MARKS: dict[str, dict[str, Any]] = {
    "thresholds": {"marker": "_", "color": "darkred", "markersize": 24, "markeredgewidth": 2},
    "dips": {"marker": ".", "color": "darkgoldenrod"},
    "failures": {"marker": "x", "color": "darkred"},
}


def plots(figures: Figures) -> Iterator[tuple[str, bytes]]:
    """Each with a name for its file."""
    drawings: list[tuple[str, Any, Any]] = []
    drawings += ((f"{item.spec.name} {item.group}", _heat_map, item) for item in figures.rail_maps)
    for curves in figures.curves:
        if own := charts.of_curves(curves):
            drawings.append((f"{curves.spec.name} {curves.group}", _lines, (curves.title, own)))
    for spread in figures.spreads:
        drawings.append((f"{re.sub(r'[()]', '', spread.title)} {spread.group}", _spread, spread))
    for tuned in tuned_groups(figures.report):
        if plot := charts.of_tuning(tuned.result):
            drawings.append((f"tuning {tuned.group}", _lines, (tuned.table.title, [plot])))
    yield from _drawn(drawings)
    yield from timeline_plots(figures.timelines)


def timeline_plots(timelines: Iterable[Json]) -> Iterator[tuple[str, bytes]]:
    for item in timelines:
        name = f"soak {item.get('quantity')} {item.get('group')}"
        yield from _drawn([(name, _lines, (item["title"] + in_run(item), [charts.over_time(item)]))])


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
    figure.suptitle(printable(f"{rail_map.title}: percent of the expected speed"))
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


def _lines(figure: Figure, titled: tuple[str, list[charts.Plot]]) -> None:
    title, own = titled
    figure.suptitle(printable(title))
    for axes, plot in zip(figure.subplots(1, len(own), squeeze=False)[0], own):
        _draw(axes, plot)


def _draw(axes: Axes, plot: charts.Plot) -> None:
    for index, (name, line) in enumerate(plot.lines.items()):
        if line:
            marker = "os^DvP"[index % 6] if len(line) <= 16 else ""
            axes.plot(*zip(*line), marker=marker, color=f"C{charts.colour(index)}", label=printable(name))
    for kind, spots in plot.marks.items():
        if spots:
            axes.plot(*zip(*spots), linestyle="", label=charts.MARKS[kind], **_MARKS[kind])
    if plot.limit:
        axes.axhline(plot.limit[0], color="black", linestyle="--", label=plot.limit[1])
    for at, label in plot.events:
        axes.axvline(at, color="darkred", linestyle=":")
        axes.text(at, 0.03 * plot.top, printable(f"{label} left"), rotation=90, ha="right", fontsize=7)
    if not plot.x_labels:
        axes.set_xscale("log", base=2)
    axes.set_xticks(list(plot.ticks), list(plot.ticks.values()), fontsize=8)
    axes.set(xlabel=plot.x_title, ylabel=printable(plot.y_title), ylim=(0, plot.top))
    axes.legend(fontsize=7)


def _spread(figure: Figure, spread: Spread) -> None:
    axes, values = figure.subplots(), spread.values
    axes.plot(range(1, len(values) + 1), values, ".")
    if spread.threshold:
        axes.axhline(spread.threshold, color="black", linestyle="--", label="threshold")
        axes.legend()
    axes.set_ylim(0, 1.1 * max(values[-1], spread.threshold or 0))
    title = printable(f"{spread.title} in {group_name(spread.group)}")
    axes.set(title=title, xlabel="devices, the lowest result first", ylabel=printable(spread.unit))
