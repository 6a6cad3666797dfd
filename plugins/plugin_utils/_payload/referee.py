"""The leader's side of one trial: bring its ranks together, and turn their reports into measurements."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from ...module_utils._core.records import Json, Measurement, Trial
from .roster import Roster


async def conduct(
    roster: Roster, number: int, trial: Trial, ranks: Mapping[str, int], blank: Measurement
) -> list[Measurement]:
    """`blank` holds what all the trial's measurements share."""
    inbox = roster.open_inbox(number, trial.hosts)
    first_rank = 0
    for host in trial.hosts:
        roster.joined[host].send(
            "prepare", number=number, trial=asdict(trial), first_rank=first_rank, ranks=blank.ranks
        )
        first_rank += ranks[host]
    prepared: dict[str, Json] = {}
    results: list[Json] = []
    failure = None
    # No deadline is needed here: each runner has its own, and one that falls silent is reported as lost.
    while len(results) < len(trial.hosts) and not failure:
        host, message = await inbox.get()
        if message["kind"] == "prepared":
            prepared[host] = message
            # Ranks start to connect only now, so that a slow start on one host is not a timeout on another.
            for member in trial.hosts if len(prepared) == len(trial.hosts) else ():
                store = prepared[trial.hosts[0]]
                roster.joined[member].send("go", number=number, address=store["address"], port=store["port"])
        elif message["status"] == "ok":
            results.append(message)
        else:
            failure = message
    for host in trial.hosts:
        roster.joined[host].send("end", number=number, ok=not failure)
    if failure:
        failure = await _root_cause(roster, number, trial, failure)
    del roster.inboxes[number]
    if failure:
        details: Json = {key: failure.get(key) for key in ("status", "phase", "error")}
        return [replace(blank, size_bytes=max(trial.sizes_bytes), **details)]
    return _measurements(blank, [item for result in results for item in result["samples"]])


async def _root_cause(roster: Roster, number: int, trial: Trial, first: Json) -> Json:
    """Wait until every host has let go of the trial. The first error is often only the echo of another."""
    failures = [first]
    pending = {host for host in trial.hosts if host not in roster.lost}
    while pending:
        host, message = await roster.inboxes[number].get()
        if message["kind"] == "ended" or message.get("status") == "lost":
            pending.discard(host)
        elif message["kind"] == "result" and message["status"] != "ok":
            failures.append(message)
    if any(host in roster.lost for host in trial.hosts):
        return {"status": "lost"}
    return min(failures, key=lambda item: ("wrong", "crashed", "invalid", "timeout", "error").index(item["status"]))


def _measurements(blank: Measurement, samples: Sequence[Json]) -> list[Measurement]:
    by_case = defaultdict(list)
    for item in samples:
        by_case[item["size_bytes"], item.get("sender", 0)].append(item)
    measurements = []
    for (size_bytes, sender), items in sorted(by_case.items()):
        # As in nccl-tests, the time is the mean over the ranks.
        time_s = statistics.fmean(item["time_s"] for item in items)
        scale = items[0]["time_s"] / time_s
        measurements.append(
            replace(
                blank,
                hosts=blank.hosts[::-1] if sender else blank.hosts,
                size_bytes=size_bytes,
                time_s=time_s,
                algbw_gb_per_s=items[0]["algbw_gb_per_s"] * scale,
                busbw_gb_per_s=items[0]["busbw_gb_per_s"] * scale,
                retransmitted=items[0].get("retransmitted"),
            )
        )
    return measurements
