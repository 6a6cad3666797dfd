"""The least speed that each collective had to reach, for the report to show."""

from __future__ import annotations

from collections import Counter

from ....module_utils._core.report import Thresholds
from ..search.planner import Investigation


def thresholds_of(investigation: Investigation) -> Thresholds:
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
