"""What has slowed, and what has changed, since an earlier run."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ....module_utils._core.checks import finding
from ....module_utils._core.payloads import spec_for
from ....module_utils._core.records import Finding, Rail
from ....module_utils._core.report import Baseline, Change
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.spec import Kind, Spec
from ....module_utils._core.text import MIB, counted, figure, listing
from ..votes import most_common
from .bests import Part
from .snapshot import Shape, Snapshot

AUTO = "auto"  # in place of a path, and then as the baseline's id
_SOFTWARE = ("torch", "NCCL")  # known only from a run that measures


class _Peers(NamedTuple):
    """Parts that do the same."""

    group: str
    test: str
    size_bytes: int
    name: str  # a rail, or a device test's variant
    marks: tuple[str | None, ...]


class _Medians(NamedTuple):
    before: float
    now: float


class Comparison:
    def __init__(self, before: Snapshot, now: Snapshot, settings: RunSettings) -> None:
        self._before, self._now, self._settings = before, now, settings

    def _has_the_same_hardware(self, group: str) -> bool:
        return group in self._now.hardware and self._before.hardware.get(group) == self._now.hardware[group]

    @cached_property
    def _peers(self) -> dict[_Peers, dict[Part, float]]:
        return _by_peers(self._now.parts)

    @cached_property
    def _medians(self) -> dict[_Peers, _Medians]:
        """By the median part, so that a job's allocation of other hosts can be compared too."""
        before, medians = _by_peers(self._before.parts), {}
        for peers, parts in self._peers.items():
            if peers in before and self._has_the_same_hardware(peers.group):
                old, new = statistics.median_high(before[peers].values()), statistics.median_high(parts.values())
                medians[peers] = _Medians(old, new)
        return medians

    @cached_property
    def _shapes(self) -> list[Shape]:
        in_both = [shape for shape in self._now.collectives if shape in self._before.collectives]
        return [shape for shape in in_both if self._has_the_same_hardware(shape.group)]

    def about(self) -> Baseline:
        compared = sum(len(self._peers[peers]) for peers in self._medians) + len(self._shapes)
        return Baseline(self._before.run.id, self._before.run.started, compared, self._changes)

    def findings(self, rails: Mapping[str, Sequence[Rail]], unproven: Collection[str]) -> Iterator[Finding]:
        """A host in `unproven` may have had no healthy partner, so its own figures prove nothing."""
        ratio = self._settings.baseline_ratio
        slowed = {peers for peers, medians in self._medians.items() if medians.now < ratio * medians.before}
        yield from self._slowed_groups(slowed)
        yield from self._slowed_parts(slowed, rails, unproven)
        yield from self._slowed_collectives(explained={peers.group for peers in slowed})
        yield from self._groups_without_a_like()

    def _slowed_groups(self, slowed: Collection[_Peers]) -> Iterator[Finding]:
        by_test = defaultdict(list)
        for peers in sorted(slowed):
            by_test[peers.group, peers.test].append(peers)
        for (__, test), affected in by_test.items():
            hosts = {part.host for peers in affected for part in self._peers[peers]}
            spec = spec_for(test, *affected[0].marks)
            if spec.kind is Kind.RAIL:
                names = listing(peers.name for peers in affected)
                subject, component = f"The typical NIC on {names}", names if len(affected) == 1 else "rails"
            else:
                subject, component = f"In {test}, the typical {'host' if spec.launch == 'host' else 'GPU'}", test
            change = self._in_words(spec, *self._medians[affected[0]], hosts)
            yield finding("baseline.group", hosts, f"{subject} {change}", component)

    def _slowed_parts(
        self, slowed: Collection[_Peers], rails: Mapping[str, Sequence[Rail]], unproven: Collection[str]
    ) -> Iterator[Finding]:
        """Those that have slowed by more than their peers have."""
        drops = defaultdict(list)
        for peers, medians in self._medians.items():
            usual = medians.now / medians.before if peers in slowed else 1
            for part, speed in self._peers[peers].items():
                share = speed / self._before.parts.get(part, speed) / usual
                least = self._settings.baseline_ratio * part.spec.variant(part.way or None).baseline_leeway
                if share < least and part.host not in unproven:
                    drops[part.host, part.name].append((share, part))
        for (host, label), own in drops.items():
            __, part = min(own)
            name = next((rail.name for rail in rails[host] if rail.label == label), label)
            change = self._in_words(part.spec, self._before.parts[part], self._now.parts[part], {host})
            yield finding("baseline.part", host, f"{name} ({part.way or part.test}) {change}", name)

    def _slowed_collectives(self, explained: Collection[str]) -> Iterator[Finding]:
        by_size = sorted(self._shapes, key=lambda shape: (shape.hosts, shape.size_bytes))
        largest = {(shape.group, shape.test, shape.variant): shape for shape in by_size}
        for shape in largest.values():
            old, new = self._before.collectives[shape], self._now.collectives[shape]
            if new < self._settings.collective_ratio * old and shape.group not in explained:
                hosts = {host for host, group in self._now.group_of.items() if group == shape.group}
                size = f" of {figure(shape.size_bytes / MIB)} MiB" if shape.size_bytes else ""
                subject = f"{shape.test}{size} on {counted(shape.hosts, 'host')}"
                message = f"{subject} {self._in_words(shape.spec, old, new, hosts)}"
                yield finding("baseline.collective", hosts, message, shape.test)

    def _groups_without_a_like(self) -> Iterator[Finding]:
        measured = {peers.group for peers in self._peers} | {shape.group for shape in self._now.collectives}
        compared = {peers.group for peers in self._medians} | {shape.group for shape in self._shapes}
        for group in sorted(measured - compared):
            message = f"No measurement of group {group} can be compared with the baseline {self._before.run.id}."
            yield finding("baseline.unlike", (), message, group)

    def _in_words(self, spec: Spec, old: float, new: float, hosts: set[str]) -> str:
        shown, day = spec.figure, self._before.run.started[:10]
        share = shown.value_at(new) / shown.value_at(old)
        is_auto = self._before.run.id == AUTO
        said = f"reaches {shown.text(new)}, {share:.0%} of its {shown.text(old)} in "
        said += "its best earlier runs." if is_auto else f"the baseline of {day}."
        since = f"since {day}" if is_auto else "since then"
        changes = [change for change in self._changes if not hosts.isdisjoint(change.hosts)]
        if not changes:
            return f"{said} No version or setting has changed {since}."
        listed = listing((f"{change.what} ({change.before} to {change.now})" for change in changes), most=4)
        return f"{said} Changed {since}: {listed}."

    @cached_property
    def _changes(self) -> tuple[Change, ...]:
        """A host that the baseline lacks is compared with what was usual in its group."""
        usual, changed = _usual_traits(self._before), defaultdict(list)
        for host, new in self._now.traits.items():
            old = self._before.traits.get(host) or usual.get(self._now.group_of[host], new)
            for what in old.keys() | new.keys():
                is_unknown = what in _SOFTWARE and not (what in old and what in new)
                if old.get(what) != new.get(what) and not is_unknown:
                    changed[what, old.get(what, "unset"), new.get(what, "unset")].append(host)
        return tuple(Change(*change, tuple(hosts)) for change, hosts in sorted(changed.items()))


def _usual_traits(snapshot: Snapshot) -> dict[str, dict[str, str]]:
    """By group."""
    seen: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host, traits in snapshot.traits.items():
        for what, value in traits.items():
            seen[snapshot.group_of[host]][what].append(value)
    return {group: {what: most_common(values) for what, values in own.items()} for group, own in seen.items()}


def _by_peers(parts: Mapping[Part, float]) -> dict[_Peers, dict[Part, float]]:
    found: dict[_Peers, dict[Part, float]] = defaultdict(dict)
    for part, speed in parts.items():
        name = part.name if part.spec.kind is Kind.RAIL else part.way
        found[_Peers(part.group, part.test, part.size_bytes, name, part.marks)][part] = speed
    return found
