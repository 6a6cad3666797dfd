"""Findings for the network's owner: leaves, uplinks and paths. They make no host bad."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding
from ....module_utils._core.text import bit_rate, counted, listing
from ..search.outcomes import ALIKE, Outcome
from ..search.pair_search import PairSearch
from ..search.paths import Pair
from ..search.rail_search import RailSearch, RailState
from ..search.significance import is_faster
from .wording import symptom, times

_MOST_PATHS_NAMED = 4
_MOST_PAIRS_KEPT = 64
_FALSE_WARNINGS = 0.001  # for each rail
_LEAST_OTHER_RAILS = 3
_SLOWEST_PAIRS = 4  # by so many, a rail is compared with the others


def failed_leaves(search: PairSearch, reference: float | None) -> Iterator[Finding]:
    evidence, lane = search.evidence, search.lane.name
    for leaf, failures in sorted(evidence.failed_leaves.items()):
        hosts = [host for host, name in evidence.trials.leaves.items() if name == leaf]
        crossings = evidence.paths.crossings(leaf)
        if any(map(evidence.yardstick.passes, crossings)) and leaf in evidence.paths.failed_leaves:
            check = "switch.paths"
            message = f"On {lane}, {len(failures)} of {len(crossings)} paths through leaf {leaf} are slow or lost, "
            message += f"even with the network to themselves. They {symptom(failures, reference)}."
        else:
            check = "switch.failed"
            message = f"On {lane}, traffic between switch {leaf} and others {symptom(failures, reference)}"
            message += f" ({counted(len(failures), 'test run')})."
        if leaf not in evidence.paths.failed_leaves:
            message += " No host of this switch passes with anybody, so their own NICs may be the cause."
        elif len(set(evidence.trials.leaves.values())) == 2:
            message += " With only two switches, the fault may be at either end of the link."
        yield _with_pairs(replace(finding(check, hosts, message, leaf), leaf=leaf), failures)


def broken_paths(search: PairSearch, reference: float | None) -> Iterator[Finding]:
    lane, paths = search.lane, search.evidence.paths
    for pairs in [list(paths.broken)] if paths.are_widespread else _connected(paths.broken):
        failures = [item for pair in pairs for item in paths.broken[pair]]
        ends = "; ".join(sorted(listing(pair) for pair in pairs)[:_MOST_PATHS_NAMED])
        if len(pairs) > _MOST_PATHS_NAMED:
            ends += f"; and {counted(len(pairs) - _MOST_PATHS_NAMED, 'more pair')}"
        message = f"On {lane.name}, traffic between {ends} {symptom(failures, reference)}, {times(len(failures))}."
        message += " Each end passes with others."
        check = "rail.path" if lane.rail else "collective.group"
        yield _with_pairs(finding(check, frozenset().union(*pairs), message, lane.name), failures)


def uplink_findings(search: RailSearch) -> Iterator[Finding]:
    alike = {}
    for label, rail in search.rails.items():
        yield from _narrow_leaves(label, rail)
        if rail.uplinks.is_uneven or _is_slower_than_other_rails(rail, search):
            slowed = rail.uplinks.slowed
            message = f"When all pairs send at once on {label}, {_how_many_slow_down([rail])}. "
            message += "Each is fast by itself, and the rest of the fabric slows down far less."
            yield _with_pairs(finding("rail.congested", _ends(slowed), message, label), slowed)
        elif len(rail.uplinks.slowed) > 1:
            alike[label] = rail
    ratios = [ratio for rail in alike.values() if (ratio := rail.uplinks.oversubscription)]
    if 2 * len(ratios) > len(alike):
        message = f"The uplinks of {listing(alike)} are oversubscribed by about {statistics.median(ratios):.1f}:1. "
        message += f"When all pairs send at once, {_how_many_slow_down(alike.values())}."
        yield finding("rail.oversubscribed", search.hosts, message, "rails")
    elif any(rail.uplinks.worst_share < 1 for rail in alike.values()):
        message = f"When all pairs send at once on {listing(alike)}, {_how_many_slow_down(alike.values())}. "
        message += "Flows that collide under ECMP do this on any fabric, and so does slight oversubscription."
        yield finding("rail.collisions", search.hosts, message, "rails")


def _narrow_leaves(label: str, rail: RailState) -> Iterator[Finding]:
    for leaf, loads in sorted(rail.uplinks.narrow.items()):
        hosts = [host for host, name in rail.evidence.trials.leaves.items() if name == leaf]
        usual = sorted(loads, key=lambda load: load.carried)[len(loads) // 2]
        own = statistics.median(item.loaded for item in usual.own)
        others = statistics.median(
            each for load in loads for each in rail.uplinks.on_other_leaves(load, rail.uplinks.narrow)
        )
        message = f"On {label}, leaf {leaf} carries {bit_rate(usual.carried, others)} up; "
        message += f"its peers carry {bit_rate(usual.peers_carried, others)}. "
        message += f"When all hosts send at once, its pairs reach {bit_rate(own, others)} "
        message += f"and other pairs {bit_rate(others)}, in {counted(len(loads), 'round')}."
        yield _with_pairs(replace(finding("switch.narrow", hosts, message, leaf), leaf=leaf), usual.own)


def _is_slower_than_other_rails(rail: RailState, search: RailSearch) -> bool:
    """By more than those differ among themselves, as they do where flows collide."""
    own = _slowest_under_load(rail)
    others = [_slowest_under_load(other) for other in search.rails.values() if other is not rail]
    if len(others) < _LEAST_OTHER_RAILS or len(rail.uplinks.slowed) < _SLOWEST_PAIRS:
        return False
    return own < ALIKE * statistics.median(others) and is_faster(others, [own], chance=_FALSE_WARNINGS)


def _slowest_under_load(rail: RailState) -> float:
    """The share of their speed that its few slowest pairs keep."""
    shares = sorted(map(rail.uplinks.share_of, rail.uplinks.fullest))
    return statistics.fmean(shares[:_SLOWEST_PAIRS] or [1.0])


def _how_many_slow_down(rails: Collection[RailState]) -> str:
    shares = [rail.uplinks.share_of(item) for rail in rails for item in rail.uplinks.slowed]
    pairs = sum(len(rail.uplinks.fullest) for rail in rails)
    return f"{len(shares)} of {pairs} slow down, typically to {statistics.median(shares):.0%} of their speed"


def _ends(trials: Iterable[Outcome]) -> set[str]:
    return {host for item in trials for host in item.hosts}


def _with_pairs(item: Finding, trials: Sequence[Outcome]) -> Finding:
    """Each pair once, in its slower direction."""
    pairs = {}
    for trial in trials:
        record = trial.failure or trial.timed[trial.speeds.index(min(trial.speeds))]
        pairs[trial.hosts] = record.hosts[0], record.hosts[1]
    return replace(item, pairs=tuple(pairs.values())[:_MOST_PAIRS_KEPT])


def _connected(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """Paths that share an end most likely share a cause, and are one finding."""
    groups: list[list[Pair]] = []
    for pair in pairs:
        touching = [group for group in groups if any(pair & other for other in group)]
        groups = [group for group in groups if group not in touching]
        groups.append([pair, *(other for group in touching for other in group)])
    return groups
