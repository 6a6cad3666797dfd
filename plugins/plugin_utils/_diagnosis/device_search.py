"""One device test on every GPU of a group. A device needs no partner, so its own repeated failure convicts it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...module_utils._core.checks import finding
from ...module_utils._core.records import Finding, Group, Measurement
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import counted, figure
from .outcomes import near_the_top
from .rounds import Lane, Round
from .votes import majority
from .wording import failure_text, times

_HOST_COPY = "host to device"
_HOST_COPY_RATIO = 0.6  # the NUMA node of the host's buffer moves it by a third; half the PCIe lanes halve it
_WARN_UNDER_MODEL, _FAIL_UNDER_MODEL = 0.6, 0.4

Records = list[Measurement]


def speed_of(item: Measurement) -> float:
    return item.tflops or item.busbw_gb_per_s or 0.0


class DeviceSearch:
    def __init__(
        self, test: str, group: Group, settings: Settings, hosts: Sequence[str], measurements: Iterable[Measurement]
    ) -> None:
        self.lane, self.hosts, self._group = Lane(test, settings.sizes_bytes(test, gpus=group.gpus)), hosts, group
        present = set(hosts)
        self._tried: set[str] = set()
        self._failures: dict[str, Records] = {}  # each host's, since it last finished
        self._recovered: set[str] = set()
        self._results: dict[tuple[str, str | None, str | None], Records] = defaultdict(list)
        for item in sorted((item for item in measurements if item.test == test), key=lambda item: item.round):
            host = item.hosts[0]
            if host in present and item.status != "lost":
                self._tried.add(host)
                if item.status not in ("ok", "skipped"):
                    self._failures.setdefault(host, []).append(item)
                elif self._failures.pop(host, None):
                    self._recovered.add(host)
                if item.status == "ok":
                    self._results[host, item.component, item.variant].append(item)

        bests = defaultdict(list)
        for (*__, variant), seen in self._results.items() if group.gpus else ():  # a CPU's speed is only its load
            bests[variant].append(max(map(speed_of, seen)))
        self.references = {name: near_the_top(own, own, settings.device_ratio) for name, own in bests.items()}
        self._floors = {
            name: speed * min(settings.device_ratio, _HOST_COPY_RATIO if name == _HOST_COPY else 1)
            for name, speed in self.references.items()
        }
        digests = defaultdict(list)  # a slow GPU multiplies smaller matrices
        for seen in self._results.values():
            for size_bytes, digest in {item.size_bytes: item.detail or "" for item in seen}.items():
                digests[size_bytes].append(digest)
        self._digests = {size_bytes: majority(own) for size_bytes, own in digests.items()}
        self._slow = [seen for seen in self._results.values() if all(map(self._is_slow, seen))]
        self._differing = [seen for seen in self._results.values() if any(map(self._differs, seen))]
        blamed = {*self._failures, *(seen[0].hosts[0] for seen in self._slow + self._differing)}
        self.passed = {host for host, __, __ in self._results} - blamed
        self.survivors = [host for host in hosts if host not in blamed]

    def _is_slow(self, item: Measurement) -> bool:
        return speed_of(item) < self._floors.get(item.variant, 0)

    def _differs(self, item: Measurement) -> bool:
        return (item.detail or "") != self._digests[item.size_bytes]

    def not_tried_alone(self) -> set[str]:
        return set(self.hosts) - self._tried

    def plan(self, round_: Round) -> None:
        again = {seen[0].hosts[0] for seen in self._slow if len(seen) < 3}
        again |= {seen[0].hosts[0] for seen in self._differing if len(seen) < 2}
        for host in self.hosts:
            if len(self._failures[host]) < 2 if host in self._failures else host in again or host not in self._tried:
                round_.add(self.lane, (host,), "recheck" if host in self._tried else "survey")

    def findings(self) -> Iterator[Finding]:
        yield from self._hard_failures()
        yield from self._wrong_products()
        for seen in (seen for seen in self._slow if len(seen) >= 3):
            best = max(seen, key=speed_of)
            message = f"GPU {best.component} {self._does(best.variant, speed_of(best))} at best in "
            message += f"{counted(len(seen), 'trial')}; its peers reach {figure(self.references[best.variant])}."
            yield finding("gpu.slow", best.hosts, message, best.component)
        yield from self._against_the_model()
        dipped = {seen[0].hosts[0] for seen in self._results.values() if self._is_slow(seen[0])}
        if passing := (dipped | self._recovered) & self.passed:
            message = f"{self.lane.test} was slow or failed once, and passed when repeated."
            yield finding("trial.transient", passing, message, self.lane.test)

    def _does(self, variant: str | None, speed: float) -> str:
        if self.lane.test == "gemm":
            return f"multiplies at {figure(speed)} TFLOPS"
        return f"copies {'from the host' if variant == _HOST_COPY else 'in its memory'} at {figure(speed)} GB/s"

    def _hard_failures(self) -> Iterator[Finding]:
        test, established = self.lane.test, [seen for seen in self._failures.values() if len(seen) > 1]
        if len(established) == len(self.hosts) > 1:
            yield finding("gpu.group", self.hosts, f"On every host, {test} {failure_text(established[0])}.", test)
            return
        for seen in established:
            check = "values.wrong" if any(item.status == "wrong" for item in seen) else "worker.failed"
            message = f"{test} {failure_text(seen)}, {times(len(seen))}."
            yield finding(check, seen[0].hosts, message, seen[-1].component or test)

    def _wrong_products(self) -> Iterator[Finding]:
        undecided, outvoted = [], []
        for seen in self._differing:
            if any(self._digests[item.size_bytes] is None for item in seen):
                undecided.append(seen[0].hosts[0])
            else:
                outvoted.append(seen)
        if undecided:
            message = "The devices' products differ, and no result has a majority."
            yield finding("values.unexplained", undecided, message, "gemm")
        for seen in outvoted:
            wrong, device = sum(map(self._differs, seen)), seen[0].component
            message = f"The product computed on {device} differed from all other devices' {times(wrong)}."
            yield finding("values.wrong" if wrong > 1 else "values.unexplained", seen[0].hosts, message, device)

    def _against_the_model(self) -> Iterator[Finding]:
        test = self.lane.test
        variant = None if test == "gemm" else "device"
        speed, limit = self.references.get(variant), self._group.gpu_limits.get(test)
        if speed and limit and speed < _WARN_UNDER_MODEL * limit:
            message = f"A typical GPU {self._does(variant, speed)}, {speed / limit:.0%} of its model's {figure(limit)}."
            # The limit for products was measured on such GPUs. That for memory is only the data sheet's peak.
            fails = test == "gemm" and speed < _FAIL_UNDER_MODEL * limit
            yield finding("gpu.group" if fails else "gpu.below_model", self.hosts, message, test)
