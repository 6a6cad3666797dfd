"""Plans a soak's cycles, and takes their figures into its record."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ....module_utils._core.records import Group, Json, Measurement, Trial
from ....module_utils._core.settings import RunSettings
from ....module_utils._core.soak import SLICES, SOAK, Band, Dip, Event, PartRecord, Slice, Soak, SoakedHost
from ....module_utils._core.text import figure
from .outcomes import REPEATS
from .rounds import tournament

_CYCLES, _LONGEST_CYCLE_S = 20, 60.0
_SHORTEST_CYCLE_S, _SHORTEST_CYCLE_ON_GPUS_S = 2.0, 10.0  # NCCL takes seconds to connect
_FIRST_CYCLES = 3  # make a GPU's own start
_CYCLES_TO_DOUBT_A_NIC = 2
_HOTTER_C = 15
_HOSTS_TO_COMPARE_SLOTS = 3
_ENDS_A_HOSTS_SOAK = ("wrong", "failed", "overheated", "uncorrected", "slow")

_Gpu = tuple[str, str]  # a host and a PCI address


def new_soak(tested: Iterable[str], hosts: Iterable[str], planned_s: float) -> Soak:
    return Soak(
        planned_s=planned_s,
        elapsed_s=0,
        cycles=0,
        cycles_without_traffic=0,
        leaders=0,
        is_done=False,
        tested_hosts=list(tested),
        hosts={name: SoakedHost(held_s=0, is_set_aside=False, gpus={}, nics={}, events=[]) for name in hosts},
        rails_out=[],
        slices=[],
        episodes=[],
        idle_search_s=0,
        payload_s=0,
        last_speeds={},
    )


class SoakLog:
    def __init__(self, group: Group, settings: RunSettings, soak: Soak) -> None:
        self.soak, self._group, self._settings = soak, group, settings
        self._rates = {rail.label: rail.rate_gbps for rail in group.members[0].rails}

    @property
    def left_s(self) -> float:
        return max(0.0, self.soak["planned_s"] - self.soak["elapsed_s"])

    @property
    def cycle_s(self) -> float:
        least_s = _SHORTEST_CYCLE_ON_GPUS_S if self._group.gpus else _SHORTEST_CYCLE_S
        return min(self.left_s, _LONGEST_CYCLE_S, max(least_s, self.soak["planned_s"] / _CYCLES))

    def still_in(self, present: set[str]) -> list[str]:
        return [name for name, host in self.soak["hosts"].items() if name in present and not host["is_set_aside"]]

    def next_trials(self, hosts: Sequence[str]) -> list[Trial]:
        """Every rail at once, and each NIC with a new partner."""
        spec, trials = self._settings.rail_test, []
        for index, label in enumerate(self._group.labels):
            if spec and label not in self.soak["rails_out"]:
                sizes_bytes = self._settings.sizes_bytes(spec, gpus=self._group.gpus)
                for pair in tournament(hosts, start=self.soak["cycles"] + index, rounds=1):
                    trials.append(Trial(spec.name, pair, sizes_bytes, label, SOAK, hold_s=self.cycle_s))
        return trials

    def pass_time(self, hosts: Iterable[str], seconds: float) -> None:
        self.soak["elapsed_s"] += seconds
        for name in hosts:
            self.soak["hosts"][name]["held_s"] += seconds

    def note(self, name: str, event: Event) -> None:
        host = self.soak["hosts"][name]
        host["is_set_aside"] |= event["kind"] in _ENDS_A_HOSTS_SOAK
        for known in host["events"]:
            if (known["kind"], known["component"]) == (event["kind"], event["component"]):
                known["count"] += event["count"]
                return
        host["events"].append({"at_s": self._now_s, **event})

    def take_readings(self, readings: Mapping[str, Json]) -> None:
        """What each host's GPUs did in a cycle."""
        by_quantity: dict[str, dict[_Gpu, float]] = defaultdict(dict)
        for name, reading in readings.items():
            for event in reading["events"]:
                self.note(name, event)
            for pci, gpu in reading["gpus"].items():
                self._add_to_totals(self.soak["hosts"][name]["gpus"].setdefault(pci, {}), gpu)
                for quantity in gpu.keys() & {"tflops", "temp_c", "power_w"}:
                    by_quantity[quantity][name, pci] = gpu[quantity]
        for quantity, values in by_quantity.items():
            self._add_band(quantity, list(values.values()))
        if self._group.gpus and by_quantity["tflops"]:  # a CPU's speed is only its load
            self._compare_gpus(by_quantity["tflops"])
        self._compare_heat(by_quantity["temp_c"])

    def take_traffic(self, measured: Sequence[Measurement]) -> set[str]:
        """Ends a cycle. Returns the hosts with a NIC that has been slow with two partners in a row."""
        self.soak["cycles"] += 1
        self.soak["cycles_without_traffic"] += not measured
        by_rate = defaultdict(list)
        for item in measured:
            if item.status == "ok" and item.busbw_gb_per_s:
                by_rate[self._rates[item.rail or ""]].append((item.hosts[0], item.rail or "", item.busbw_gb_per_s))
        doubted = set()
        for speeds in by_rate.values():
            # The median, since on narrow uplinks most pairs are slower than the best.
            usual = statistics.median_high(speed for *__, speed in speeds)
            for name, label, speed in speeds:
                nic = self.soak["hosts"][name]["nics"].setdefault(label, {})
                if self._count_if_slow(nic, speed / usual, self._settings.slow_ratio) >= _CYCLES_TO_DOUBT_A_NIC:
                    doubted.add(name)
        self._add_band("gb_per_s", [speed for speeds in by_rate.values() for *__, speed in speeds])
        return doubted

    @property
    def _now_s(self) -> float:
        return round(self.soak["elapsed_s"], 1)

    @property
    def _slice_number(self) -> int:
        return self._slice_at(self._now_s)

    def _slice_at(self, at_s: float) -> int:
        return min(SLICES - 1, int(SLICES * at_s / self.soak["planned_s"]))

    def _add_band(self, quantity: str, values: Sequence[float]) -> None:
        if not values:
            return
        slices = self.soak["slices"]
        if not slices or self._slice_at(slices[-1]["at_s"]) != self._slice_number:
            slices.append(Slice(at_s=self._now_s, bands={}))
        band = slices[-1]["bands"].setdefault(quantity, Band(low=values[0], usual=0, high=values[0], cycles=0))
        band["low"], band["high"] = min(band["low"], *values), max(band["high"], *values)
        band["cycles"] += 1
        band["usual"] += (statistics.median_high(values) - band["usual"]) / band["cycles"]

    def _add_to_totals(self, record: PartRecord, gpu: Json) -> None:
        record["busy_s"] = round(record.get("busy_s", 0) + gpu.get("busy_s", 0), 2)
        if "memory_bytes" in gpu:
            record["memory_bytes"] = gpu["memory_bytes"]
        if gpu.get("temp_c", 0) > record.get("temp_c", 0):
            record["temp_c"], record["temp_at_s"] = gpu["temp_c"], self._now_s
            record.setdefault("temp_rises", []).append([self._now_s, gpu["temp_c"]])
        if gpu.get("power_w", 0) > record.get("power_w", 0):
            record["power_w"] = gpu["power_w"]
        if "clock_mhz" in gpu:
            record["clock_mhz"] = min(gpu["clock_mhz"], record.get("clock_mhz", gpu["clock_mhz"]))

    def _count_if_slow(self, record: PartRecord, share: float, least_share: float) -> int:
        """Returns for how many cycles in a row it has been slow."""
        if share >= least_share:
            record.pop("slow_cycles", None)
            return 0
        if "slow_cycles" not in record:
            record["slow_since_s"] = self._now_s
        record["slow_cycles"] = record.get("slow_cycles", 0) + 1
        dip = record.setdefault("dips", {}).setdefault(str(self._slice_number), Dip(at_s=0, share=1, count=0))
        dip["count"] += 1
        if share < dip["share"]:
            dip["at_s"], dip["share"] = self._now_s, round(share, 3)
        return record["slow_cycles"]

    def _compare_gpus(self, speeds: Mapping[_Gpu, float]) -> None:
        """All GPUs slow a little as they warm up, so a GPU's own start is scaled by what its peers have lost."""
        records = {(name, pci): self.soak["hosts"][name]["gpus"][pci] for name, pci in speeds}
        starts = {}
        for gpu, record in records.items():
            first = record.setdefault("first_tflops", [])
            if len(first) < _FIRST_CYCLES:
                first.append(float(f"{speeds[gpu]:.4g}"))
            starts[gpu] = statistics.median_low(first)
        usual, usual_start = statistics.median_high(speeds.values()), statistics.median_high(starts.values())
        for (name, pci), record in records.items():
            speed, expected = speeds[name, pci], usual * max(1, starts[name, pci] / usual_start)
            if self._count_if_slow(record, speed / expected, self._settings.device_ratio) == REPEATS:
                text = f"multiplies at {figure(speed)} TFLOPS; it began at {figure(starts[name, pci])}, "
                text += f"and its peers reach {figure(usual)}"
                self.note(name, Event(kind="slow", component=pci, at_s=record["slow_since_s"], count=1, text=text))

    def _compare_heat(self, temperatures: Mapping[_Gpu, float]) -> None:
        """With the same slot of the other hosts, since the air is warmer at the back of a chassis."""
        by_slot = defaultdict(list)
        for (__, pci), temp_c in temperatures.items():
            by_slot[pci].append(temp_c)
        of_all = statistics.median_low(temperatures.values() or [0])
        usual = {
            pci: statistics.median_low(own) if len(own) >= _HOSTS_TO_COMPARE_SLOTS else of_all
            for pci, own in by_slot.items()
        }
        for (name, pci), temp_c in temperatures.items():
            record = self.soak["hosts"][name]["gpus"][pci]
            if temp_c < usual[pci] + _HOTTER_C:
                record.pop("hot_cycles", None)
                continue
            record["hot_cycles"] = record.get("hot_cycles", 0) + 1
            if record["hot_cycles"] >= REPEATS:
                text = f"runs at {temp_c:.0f} °C, and its peers at {usual[pci]:.0f}"
                self.note(name, Event(kind="hot", component=pci, count=1, text=text))
