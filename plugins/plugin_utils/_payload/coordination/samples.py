"""From the samples of a trial's ranks to its measurements."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace

from ....module_utils._core.payloads import VALUE, spec_of
from ....module_utils._core.records import Json, Measurement, from_json
from ....module_utils._core.suite import SPECS

_FIELDS = {item.name for item in fields(Measurement)}
_TIMES = {"time_s", "latency_s"}
_BANDWIDTHS = {"algbw_gb_per_s", "busbw_gb_per_s"}


def merge(blank: Measurement, samples: Sequence[Json]) -> list[Measurement]:
    """`blank` holds what all the trial's measurements share."""
    if blank.launch:
        return _of_a_payload(blank, samples)
    alike = defaultdict(list)
    for item in samples:
        key = item["size_bytes"], tuple(item.get("hop", ())), item.get("variant") or "", item.get("component")
        alike[key].append(item)
    if not alike:
        return [_in_error(blank, "the benchmark gave no sample")]
    return [_checked(blank, alike[key]) for key in sorted(alike)]


def _of_a_payload(blank: Measurement, samples: Sequence[Json]) -> list[Measurement]:
    """Often one rank prints for all. Where several do, the worst figure counts."""
    spec = spec_of(blank)
    by_component = defaultdict(list)
    for item in samples:
        by_component[item["component"]].append(item)
    merged = []
    for component, own in by_component.items():
        part = replace(blank, component=component)
        timed = [
            from_json(Measurement, {**vars(part), **item, "figures": {VALUE: item[VALUE]}})
            for item in own
            if VALUE in item
        ]
        if spec.judged and not timed:
            error = f"{blank.hosts[0]}: its output holds no measurement"
            return [replace(part, status="error", phase="run", error=error, output=own[0]["output"])]
        best_first = sorted(timed, key=lambda item: -(spec.figure.speed(item) or 0))
        worst = {item.size_bytes: item for item in best_first}
        merged += [worst[size] for size in sorted(worst)] or [part]
    return merged


def _checked(blank: Measurement, samples: Sequence[Json]) -> Measurement:
    """A mistake in a benchmark must be heard of, and neither pass nor be measured again for ever."""
    own = sorted(samples[0].keys() - _FIELDS - {"hop"})
    for name in own:
        if not all(isinstance(item.get(name), (int, float)) for item in samples):
            return _in_error(blank, f"the benchmark's measurement '{name}' is not a number on every rank")
    merged = _over_all_ranks(blank, samples, own)
    figure = SPECS[blank.test].figure
    if merged.status == "ok" and figure.value(merged) is None:
        return _in_error(merged, f"the benchmark gave no '{figure.name}', which its spec names")
    return merged


def _over_all_ranks(blank: Measurement, samples: Sequence[Json], own_figures: Sequence[str]) -> Measurement:
    first = samples[0]
    merged = {**vars(blank), **first, "hosts": [blank.hosts[end] for end in first.get("hop", ())] or blank.hosts}
    # As in nccl-tests, times are the mean over the ranks, and bandwidths follow from that.
    for time in first.keys() & _TIMES:
        merged[time] = statistics.fmean(item[time] for item in samples)
    for bandwidth in first.keys() & _BANDWIDTHS:
        merged[bandwidth] *= first["time_s"] / merged["time_s"]
    merged["figures"] = {name: statistics.fmean(item[name] for item in samples) for name in own_figures} or None
    return from_json(Measurement, merged)


def _in_error(item: Measurement, error: str) -> Measurement:
    return replace(item, status="error", phase="measure", error=error)
