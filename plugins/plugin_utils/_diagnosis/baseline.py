"""What has slowed, and what has changed, since an earlier run."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...module_utils._core.checks import finding
from ...module_utils._core.records import Finding, Json, Rail
from ...module_utils._core.settings import Settings
from ...module_utils._core.suite import RAIL_TESTS
from ...module_utils._core.text import MIB, bit_rate, byte_rate, counted, figure, listing
from .bests import Part
from .snapshot import Snapshot
from .votes import most_common

Lane = tuple[str, str, int, str]  # a group, test and size; and a rail, or a kind of copy
_SOFTWARE = ("torch", "NCCL")  # known only from a run that measures


class Comparison:
    def __init__(self, before: Snapshot, now: Snapshot, settings: Settings) -> None:
        self._before, self._now, self._settings = before, now, settings
        self._alike = {group for group, kind in now.hardware.items() if before.hardware.get(group) == kind}
        old, self._lanes = _by_lane(before.parts), _by_lane(now.parts)
        # By the median part, so that a job's allocation of other hosts can be compared too.
        self._medians = {
            lane: (statistics.median_high(old[lane].values()), statistics.median_high(parts.values()))
            for lane, parts in self._lanes.items()
            if lane in old and lane[0] in self._alike
        }
        self._cases = [case for case in now.collectives if case in before.collectives and case[0] in self._alike]
        self.changes = self._changes()

    def about(self) -> Json:
        compared = sum(len(self._lanes[lane]) for lane in self._medians) + len(self._cases)
        run = self._before.run
        return {"id": run["id"], "started": run["started"], "figures_compared": compared, "changes": self.changes}

    def findings(self, rails: Mapping[str, Sequence[Rail]], unproven: Collection[str]) -> Iterator[Finding]:
        """A host in `unproven` may have had no healthy partner, so its own figures prove nothing."""
        slowed = {lane for lane, (old, new) in self._medians.items() if new < self._settings.baseline_ratio * old}
        yield from self._groups(slowed)
        yield from self._parts(slowed, rails, unproven)
        yield from self._collectives({lane[0] for lane in slowed})
        measured = {lane[0] for lane in self._lanes} | {case[0] for case in self._now.collectives}
        for group in sorted(measured - {item[0] for item in (*self._medians, *self._cases)}):
            message = f"No figure of group {group} can be compared with the baseline {self._before.run['id']}."
            yield finding("baseline.unlike", (), message, group)

    def _groups(self, slowed: Collection[Lane]) -> Iterator[Finding]:
        by_test = defaultdict(list)
        for lane in sorted(slowed):
            by_test[lane[:2]].append(lane)
        for (__, test), lanes in by_test.items():
            hosts = {part.host for lane in lanes for part in self._lanes[lane]}
            names, (old, new) = listing(lane[3] or test for lane in lanes), self._medians[lanes[0]]
            subject = f"The typical NIC on {names}" if test in RAIL_TESTS else f"In {test}, the typical GPU"
            component = test if test not in RAIL_TESTS else names if len(lanes) == 1 else "rails"
            yield finding("baseline.group", hosts, f"{subject} {self._slowed(test, old, new, hosts)}", component)

    def _parts(
        self, slowed: Collection[Lane], rails: Mapping[str, Sequence[Rail]], unproven: Collection[str]
    ) -> Iterator[Finding]:
        worst: dict[tuple[str, str], tuple[float, Part]] = {}
        for lane, (old, new) in self._medians.items():
            usual = new / old if lane in slowed else 1
            for part, speed in self._lanes[lane].items():
                share = speed / self._before.parts.get(part, speed) / usual
                # The NUMA node of the host's buffer moves a copy from the host by a third.
                least = self._settings.baseline_ratio * (0.7 if part.way == "host to device" else 1)
                if share < least and part.host not in unproven:
                    worst[part.host, part.name] = min((share, part), worst.get((part.host, part.name), (share, part)))
        for (host, label), (__, part) in worst.items():
            name = next((rail.name for rail in rails[host] if rail.label == label), label)
            change = self._slowed(part.test, self._before.parts[part], self._now.parts[part], {host})
            yield finding("baseline.part", host, f"{name} ({part.way or part.test}) {change}", name)

    def _collectives(self, explained: Collection[str]) -> Iterator[Finding]:
        largest = {(case[0], case[1]): case for case in sorted(self._cases, key=lambda case: (case[3], case[2]))}
        for (group, test), case in largest.items():
            old, new = self._before.collectives[case], self._now.collectives[case]
            if new < self._settings.collective_ratio * old and group not in explained:
                hosts = {host for host, own in self._now.group_of.items() if own == group}
                subject = f"{test} of {figure(case[2] / MIB)} MiB on {counted(case[3], 'host')}"
                yield finding("baseline.collective", hosts, f"{subject} {self._slowed(test, old, new, hosts)}", test)

    def _slowed(self, test: str, old: float, new: float, hosts: set[str]) -> str:
        unit = bit_rate if test in RAIL_TESTS else byte_rate if test != "gemm" else lambda x: f"{figure(x)} TFLOPS"
        changes = [change for change in self.changes if not hosts.isdisjoint(change["hosts"])]
        listed = listing((f"{item['what']} ({item['before']} to {item['now']})" for item in changes), most=4)
        since = f"Changed since then: {listed}." if changes else "No version or setting has changed since then."
        day = self._before.run["started"][:10]
        return f"reaches {unit(new)}, {new / old:.0%} of its {unit(old)} in the baseline of {day}. {since}"

    def _changes(self) -> list[Json]:
        """A host that the baseline lacks is compared with what was usual in its group."""
        seen: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for host, traits in self._before.traits.items():
            for what, value in traits.items():
                seen[self._before.group_of[host]][what].append(value)
        usual = {group: {what: most_common(values) for what, values in own.items()} for group, own in seen.items()}
        changed = defaultdict(list)
        for host, new in self._now.traits.items():
            old = self._before.traits.get(host) or usual.get(self._now.group_of[host], new)
            for what in old.keys() | new.keys():
                if old.get(what) != new.get(what) and (what not in _SOFTWARE or (what in old and what in new)):
                    changed[what, old.get(what, "unset"), new.get(what, "unset")].append(host)
        return [
            {"what": what, "before": old, "now": new, "hosts": hosts}
            for (what, old, new), hosts in sorted(changed.items())
        ]


def _by_lane(parts: Mapping[Part, float]) -> dict[Lane, dict[Part, float]]:
    lanes: dict[Lane, dict[Part, float]] = defaultdict(dict)
    for part, speed in parts.items():
        lanes[part.group, part.test, part.size_bytes, part.name if part.test in RAIL_TESTS else part.way][part] = speed
    return lanes
