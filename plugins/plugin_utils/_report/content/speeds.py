"""The main speeds of a run, in a few lines."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from ....module_utils._core.report import Report
from ....module_utils._core.text import counted, figure
from .figures import Curves, Figures, Spread
from .naming import group_name


def speed_lines(report: Report) -> Iterator[str]:
    figures = Figures(report)
    groups = dict.fromkeys(host.group for host in report.hosts.values() if host.tests)
    for group in groups:
        where = f" in {group_name(group)}" if len(groups) > 1 else ""
        if network := list(_of_the_network(figures, group)):
            yield f"Network{where}: {'; '.join(network)}."
        if devices := [_median(each) for each in figures.spreads if each.group == group and _is_of_gpus(each)]:
            yield f"Median GPU{where}: {'; '.join(devices)}."
        if payloads := list(_of_payloads(figures, group)):
            yield f"Payloads{where}: {'; '.join(payloads)}."


def _of_the_network(figures: Figures, group: str | None) -> Iterator[str]:
    for rails in figures.rail_maps:
        speeds = [speed for of_a_host in rails.speeds.values() for speed in of_a_host.values()]
        if rails.group == group and not rails.spec.by_perftest and speeds:
            yield f"the median NIC carries {rails.spec.figure.text(statistics.median(speeds))}"
    for curves in figures.curves:
        if curves.group == group and curves.spec.fills_the_rails and (result := _on_the_most_hosts(curves)):
            yield f"{result} (bus bandwidth)"


def _of_payloads(figures: Figures, group: str | None) -> Iterator[str]:
    for spread in figures.spreads:
        if spread.group == group and spread.spec.launch:
            yield _median(spread)
    for curves in figures.curves:
        if curves.group == group and curves.spec.launch and (result := _on_the_most_hosts(curves)):
            yield result


def _is_of_gpus(spread: Spread) -> bool:
    return spread.devices[0].is_gpu and spread.threshold is not None and not spread.spec.launch


def _median(spread: Spread) -> str:
    return f"{spread.title} {figure(statistics.median(spread.values))} {spread.unit}".rstrip()


def _on_the_most_hosts(curves: Curves) -> str | None:
    """At the largest size."""
    results = [result for of_a_variant in curves.by_hosts.values() for result in of_a_variant]
    if not results:
        return None
    hosts, median = max(results, key=lambda result: result[0])
    value = f"{figure(median)} {curves.spec.figure.unit}".rstrip()
    return f"{curves.spec.name} on {counted(hosts, 'host')} gives {value}"
