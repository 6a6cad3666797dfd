"""The least speed that each collective and each NIC had to reach, for the report to show."""

from __future__ import annotations

from collections import Counter

from ....module_utils._core.report import Thresholds
from ..search.planner import Investigation

DUPLEX, LOSS = "{}.duplex", "{}.loss"  # the keys of a rail test's other thresholds


def thresholds_of(investigation: Investigation) -> Thresholds:
    return {**_of_rails(investigation), **_of_collectives(investigation)}


def _of_rails(investigation: Investigation) -> Thresholds:
    found: Thresholds = {}
    for search in investigation.rails:
        test, shown = search.spec.name, search.spec.figure.shown
        for label, rail in search.rails.items():
            yardstick = rail.evidence.yardstick
            own = {test: shown(yardstick.threshold)}
            if search.spec.duplex:
                own[DUPLEX.format(test)] = shown(yardstick.duplex_threshold)
                own[LOSS.format(test)] = yardstick.most_loss
            for key, value in own.items():
                if value:
                    found.setdefault(key, {}).setdefault(label, value)  # as in the references, the first variant's
    return found


def _of_collectives(investigation: Investigation) -> Thresholds:
    """Only where the speed is judged, and all variants of the test share one threshold."""
    # Where racks are tested within and across, the lower thresholds across them hold for every set.
    across = {search.spec.name for search in investigation.collectives if search.lane.in_one_rack is False}
    searches = [each for each in investigation.collectives if not (each.lane.in_one_rack and each.spec.name in across)]
    variants = Counter(search.spec.name for search in searches)
    found: Thresholds = {}
    for search in searches:
        if variants[search.spec.name] > 1:
            continue
        found[search.spec.name] = {}
        for hosts, outcomes in sorted(search.bars.by_count.items()):
            least = search.bars.binding_bar_for(hosts).least
            if least and any(item.speeds for item in outcomes):
                found[search.spec.name][str(hosts)] = search.spec.figure.shown(least)
    return found
