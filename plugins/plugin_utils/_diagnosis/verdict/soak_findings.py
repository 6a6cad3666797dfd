"""Findings from a soak's record. Each says when."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding, Group, Measurement, from_json
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.soak import SOAK, Episode, Event, PartRecord, Soak
from ....module_utils._core.text import bit_rate, counted, duration, figure
from ..search.planner import Investigation
from .traffic_findings import traffic_findings

# By the kind of event: its check, and how often it must have happened.
_CHECKS = {
    "wrong": ("values.wrong", 1),
    "failed": ("soak.failed", 1),
    "slow": ("soak.slow", 1),
    "overheated": ("soak.throttled", 1),
    "throttled": ("soak.throttled", 3),
    "uncorrected": ("gpu.ecc", 1),
    "unreadable": ("gpu.unreadable", 3),
    "hot": ("soak.hot", 1),
    "corrected": ("soak.errors", 100),
    "replays": ("soak.errors", 100),
}
_COUNTED = ("uncorrected", "corrected", "replays")
_MAY_BE_THE_ROOMS = ("failed", "slow", "overheated", "throttled")
# These come from what a host reads after the traffic. Its events tell when it first saw one.
_SIGNS = {"rail.flapped": "link", "rdma.errors": "errors", "rail.fec": "fec", "kernel": "kernel"}
_MOST_WITHOUT_TRAFFIC = 0.1
_WARM_UP_S = 300
_SLICES_TO_AGREE = 3
_LEAST_DIPS, _TIMES_THE_USUAL_DIPS, _SHARE_OF_THE_MOST_DIPS = 8, 5, 0.75


def investigation_of(group: Group, settings: RunSettings, episode: Episode) -> Investigation:
    return Investigation(replace(group, expected={}), settings.with_only(episode["tests"]))


def episode_findings(group: Group, settings: RunSettings, episode: Episode) -> list[Finding]:
    measured = [from_json(Measurement, item) for item in episode["measurements"]]
    found = traffic_findings(investigation_of(group, settings, episode).update(episode["hosts"], measured), measured)
    return [item for item in found if item.severity == "fail"]


def soak_findings(group: Group, settings: RunSettings, soak: Soak, before: Mapping[str, float | None]) -> list[Finding]:
    """`before` has each rail's speed in the tests."""
    found: dict[tuple[object, ...], Finding] = {}
    for episode in soak["episodes"]:
        for item in episode_findings(group, settings, episode):
            said = replace(item, message=f"{_after(episode['at_s'])}: {item.message}")
            found.setdefault((item.check, item.component, item.hosts), said)
    findings = [*found.values(), *_of_events(soak), *_all_slow_down(soak, settings, before, gpus=group.gpus)]
    findings += _unsteady_nics(group, soak, _failing(findings))
    return findings + list(_other_dips(soak, _failing(findings)))


def why_incomplete(soak: Soak | None, because: str, *, alone: bool) -> str | None:
    if not soak:
        return f"The soak did not begin{because}"
    if not soak["is_done"]:
        return f"It has held {duration(soak['elapsed_s'])} of a soak of {duration(soak['planned_s'])}{because}"
    if not alone and soak["cycles_without_traffic"] > _MOST_WITHOUT_TRAFFIC * soak["cycles"]:
        return f"It had no partner in {soak['cycles_without_traffic']} of the soak's {soak['cycles']} cycles."
    return None


def _after(at_s: float) -> str:
    return f"After {duration(at_s)} of the soak"


def _of_events(soak: Soak) -> Iterator[Finding]:
    by_kind = defaultdict(list)
    for name, host in soak["hosts"].items():
        for event in host["events"]:
            if event["kind"] in _CHECKS and event["count"] >= _least_count(event, host["held_s"]):
                by_kind[event["kind"]].append((name, event))
    for kind, seen in by_kind.items():
        if kind in _MAY_BE_THE_ROOMS and len({name for name, __ in seen}) == len(soak["hosts"]) > 1:
            name, event = min(seen, key=lambda entry: entry[1]["at_s"])
            yield finding("soak.group", soak["hosts"], f"On every host, first on {name}: {_told(event)}", SOAK)
        else:
            yield from (finding(_CHECKS[kind][0], name, _told(event), event["component"]) for name, event in seen)


def _least_count(event: Event, held_s: float) -> float:
    """Errors that the hardware mends by itself are allowed for each hour."""
    check, least = _CHECKS[event["kind"]]
    return least * max(1, held_s / 3600) if check == "soak.errors" else least


def _told(event: Event) -> str:
    part = {None: "it", "cpu": "its CPU"}.get(event["component"], f"GPU {event['component']}")
    in_all = f": {event['count']} by the end" if event["kind"] in _COUNTED else ""
    return f"{_after(event['at_s'])}, {part} {event['text']}{in_all}."


def _all_slow_down(
    soak: Soak, settings: RunSettings, before: Mapping[str, float | None], *, gpus: bool
) -> Iterator[Finding]:
    hosts = [name for name, host in soak["hosts"].items() if not host["is_set_aside"]]
    for label, speed in soak["last_speeds"].items():
        at_first = before.get(label)
        if speed and at_first and speed < settings.slow_ratio * at_first:
            message = f"At the end of the soak {label} reaches {bit_rate(speed, at_first)}, "
            message += f"and before it {bit_rate(at_first)}."
            yield finding("soak.group", hosts, message, label)
    warm = [each for each in soak["slices"] if each["at_s"] >= _WARM_UP_S and "tflops" in each["bands"]]
    speeds = [each["bands"]["tflops"]["usual"] for each in warm] if gpus else []
    for at in range(_SLICES_TO_AGREE, len(speeds) - _SLICES_TO_AGREE + 1):
        start, now = statistics.median(speeds[:_SLICES_TO_AGREE]), max(speeds[at : at + _SLICES_TO_AGREE])
        if now < settings.device_ratio * start:
            message = f"a typical GPU multiplies at {figure(now)} TFLOPS; once warm, it did at {figure(start)}."
            yield finding("soak.group", hosts, f"{_after(warm[at]['at_s'])}, {message}", "gpus")
            return


def _dips(record: PartRecord) -> int:
    return sum(dip["count"] for dip in record.get("dips", {}).values())


def _unsteady_nics(group: Group, soak: Soak, named: Collection[str]) -> Iterator[Finding]:
    """Each dip counts against both ends, so a NIC that is to blame has more of them than any partner."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)  # by rail and host
    for name, host in soak["hosts"].items():
        for label, record in host["nics"].items():
            counts[label][name] = _dips(record)
    usual = statistics.median_low([count for own in counts.values() for count in own.values()] or [0])
    members = {member.name: member for member in group.members}
    for label, own in counts.items():
        least = max(_LEAST_DIPS + _TIMES_THE_USUAL_DIPS * usual, _SHARE_OF_THE_MOST_DIPS * max(own.values()))
        for name, count in own.items():
            if count < least or name in named:
                continue
            nic, dips = members[name].rail(label).name, soak["hosts"][name]["nics"][label]["dips"].values()
            message = f"{_after(min(dip['at_s'] for dip in dips))}, {nic} began to slow down: in {count} of "
            message += f"{soak['cycles']} cycles, down to {min(dip['share'] for dip in dips):.0%} of its peers' speed."
            yield finding("soak.unsteady", name, message, nic)


def _other_dips(soak: Soak, named: Collection[str]) -> Iterator[Finding]:
    """Those that no finding explains. A NIC that has one explains its partners' too."""
    hosts = soak["hosts"]
    explained = {label for name in named for label, nic in hosts[name]["nics"].items() if _dips(nic)}
    gpus, nics = [], []
    for name in hosts.keys() - named:
        gpus += [(name, gpu) for gpu in hosts[name]["gpus"].values() if _dips(gpu)]
        nics += [(name, nic) for label, nic in hosts[name]["nics"].items() if label not in explained and _dips(nic)]
    if dipped := gpus + nics:
        share, at_s = min((dip["share"], dip["at_s"]) for __, part in dipped for dip in part["dips"].values())
        parts = " and ".join(counted(len(own), kind) for kind, own in (("GPU", gpus), ("NIC", nics)) if own)
        message = f"{parts} slowed down in the soak and recovered; at worst to {share:.0%} after {duration(at_s)}."
        if len(nics) > 1:
            message += " A NIC also slows down its partner in a test, so some of them may be healthy."
        yield finding("soak.dips", (name for name, __ in dipped), message, SOAK)


def _failing(findings: Sequence[Finding]) -> set[str]:
    return {host for item in findings if item.severity == "fail" for host in item.hosts}


def with_times(findings: Sequence[Finding], soaks: Mapping[str, Soak]) -> list[Finding]:
    """Of what the hosts' counters and logs show at the end."""
    hosts = {name: host for soak in soaks.values() for name, host in soak["hosts"].items()}
    timed = []
    for item in findings:
        sign = _SIGNS.get(item.check) or _SIGNS.get(item.check.partition(".")[0])
        events = hosts[item.hosts[0]]["events"] if sign and item.hosts[0] in hosts else []
        at_s = next((event["at_s"] for event in events if event["kind"] == sign), None)
        when = "" if at_s is None else f" The first sign came after {duration(at_s)} of the soak."
        timed.append(replace(item, message=item.message + when) if when else item)
    return timed
