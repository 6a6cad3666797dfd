"""The pairs that led to each conviction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...module_utils._core.checks import CHECKS
from ...module_utils._core.records import Json
from .._diagnosis.bests import WAYS, Part
from .figures import Figures


@dataclass(frozen=True)
class Pairing:
    round: int
    partner: str
    speeds: tuple[float | None, float | None]  # of the convicted host, sending and receiving
    failure: str | None
    partners_best: float | None  # with any host, in its slower direction


@dataclass(frozen=True)
class Conviction:
    host: str
    component: str
    is_rail: bool
    expected: float | None
    pairings: list[Pairing]


def convictions(figures: Figures) -> list[Conviction]:
    report = figures.report
    trials: dict[tuple[str, str], dict[tuple[int, str], list[Json]]] = defaultdict(lambda: defaultdict(list))
    for item in report["measurements"]:
        if len(item["hosts"]) == 2 and item["status"] not in ("lost", "skipped"):
            for host, partner in (item["hosts"], item["hosts"][::-1]):
                if report["hosts"][host]["verdict"] == "bad":
                    trials[host, item["rail"] or item["test"]][item["round"], partner].append(item)
    found = []
    for name, host in report["hosts"].items():
        labels = {rail["name"]: rail["label"] for rail in host["rails"]}
        blamed = (item["component"] for item in host["findings"] if _rests_on_pairs(item))
        for component in dict.fromkeys(blamed):
            if seen := trials.get((name, labels.get(component, component))):
                last = seen[max(seen)][0]
                expected = report["references"][last["group"]].get(last["test"], {}).get(last["rail"] or "hosts")
                pairings = [_pairing(figures, name, partner, items) for (__, partner), items in sorted(seen.items())]
                found.append(Conviction(name, component, bool(last["rail"]), expected, pairings))
    return found


def _rests_on_pairs(item: Json) -> bool:
    return CHECKS[item["check"]].verdict == "bad" and not CHECKS[item["check"]].skippable


def _pairing(figures: Figures, host: str, partner: str, items: list[Json]) -> Pairing:
    first, largest = items[0], max(item["size_bytes"] for item in items)
    by_sender = {item["hosts"][0]: item["busbw_gb_per_s"] for item in items if item["size_bytes"] == largest}
    either = next(iter(by_sender.values()))  # a collective has one figure for both
    bests = [figures.bests.get(Part(first["group"], first["test"], 0, partner, first["rail"], way)) for way in WAYS]
    return Pairing(
        first["round"],
        partner,
        (by_sender.get(host, either), by_sender.get(partner, either)),
        None if first["status"] == "ok" else f"{first['status']} in phase '{first['phase']}'",
        min(filter(None, bests), default=None),
    )
