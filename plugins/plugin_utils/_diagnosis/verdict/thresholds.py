"""The least speed that each collective had to reach, for the report to show."""

from __future__ import annotations

from collections import Counter

from ....module_utils._core.report import Thresholds
from ..search.planner import Investigation


def thresholds_of(investigation: Investigation) -> Thresholds:
    """Only where the speed is judged, and all variants of the test share one threshold."""
    variants = Counter(search.spec.name for search in investigation.collectives)
    found: Thresholds = {}
    for search in investigation.collectives:
        if variants[search.spec.name] > 1:
            continue
        found[search.spec.name] = {}
        for hosts, outcomes in sorted(search.bars.by_count.items()):
            least = search.bars.binding_bar_for(hosts).least
            if least and any(item.speeds for item in outcomes):
                found[search.spec.name][str(hosts)] = search.spec.figure.shown(least)
    return found
