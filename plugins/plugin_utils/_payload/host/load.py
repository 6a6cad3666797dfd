"""One host's side of a soak: a worker that loads each GPU, and a watch on the GPUs, links, counters and log."""

from __future__ import annotations

import asyncio
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....module_utils._core.counters import LINK_ERRORS, growth
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.facts import Afterwards
from ....module_utils._core.job import Job
from ....module_utils._core.records import Json
from ....module_utils._core.settings import Settings
from ....module_utils._core.soak import Event
from ....module_utils._core.spec import Kind
from ....module_utils._core.text import listing
from ....module_utils._node.telemetry import Sample, sample_gpus
from ....module_utils._node.tools import Tools
from .pool import Pool, WorkerError

_SAMPLE_EVERY_S = 3.0
_LEAST_TO_SHUTDOWN_C = 3
_COUNTERS = {
    "uncorrected": "counted uncorrectable memory errors",
    "corrected": "counted corrected memory errors",
    "replays": "counted PCIe replays",
}


class Load:
    def __init__(self, job: Job, settings: Settings, pool: Pool, gpus: Sequence[str]) -> None:
        self._job, self._settings, self._pool, self._gpus = job, settings, pool, gpus
        self._burning: dict[str, asyncio.Task[None]] = {}
        self._watching: asyncio.Task[None] | None = None
        self._figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))  # of this cycle
        self._events: dict[tuple[str, str | None], Event] = {}
        self._last_samples: dict[str, Sample] = {}
        self._at_first: Afterwards | None = None
        self._signs: set[tuple[str, str]] = set()

    async def start(self) -> None:
        """Returns once every device is under load, or has failed."""
        starting = []
        for index, name in enumerate(self._gpus or ["cpu"]):
            starting.append(asyncio.Event())
            self._burning[name] = asyncio.create_task(self._burn(index if self._gpus else None, name, starting[-1]))
        if self._gpus and not self._watching:
            self._watching = asyncio.create_task(self._watch())
        for started in starting:
            await started.wait()

    async def stop(self) -> None:
        for task in self._burning.values():
            task.cancel()
        await asyncio.gather(*self._burning.values(), return_exceptions=True)
        self._burning.clear()

    def reading(self, after: Afterwards) -> Json:
        """Since the one before. `after` is passed on only where it shows something new."""
        new_signs = set(self._signs_in(after)) - self._signs
        self._signs |= new_signs
        for kind, __ in new_signs:
            self._note(kind, None, "")
        gpus = {name: _summary(figures) for name, figures in self._figures.items()}
        events, self._events = list(self._events.values()), {}
        self._figures.clear()
        return {"gpus": gpus, "events": events, "after": after if new_signs else None}

    def _signs_in(self, after: Afterwards) -> Iterator[tuple[str, str]]:
        first = self._at_first = self._at_first or after
        yield from (("link", name) for name in after.get("link_drops", ()))
        yield from (("kernel", f"{item['device']} {item['kind']}") for item in after.get("kernel_log", ()))
        for port, counters in after.get("counters", {}).items():
            rises = growth(first.get("counters", {}).get(port), counters)
            yield from (("errors", f"{port} {name}") for name in rises if name in LINK_ERRORS)
        for name, counts in after.get("wire_counters", {}).items():
            if "fec_uncorrected" in growth(first.get("wire_counters", {}).get(name), counts):
                yield "fec", name

    def _note(self, kind: str, component: str | None, text: str, count: int = 1) -> None:
        event = self._events.setdefault((kind, component), Event(kind=kind, component=component, text=text, count=0))
        event["count"] += count

    async def _burn(self, index: int | None, name: str, started: asyncio.Event) -> None:
        spec = next(spec for spec in self._settings.specs if spec.in_soak and spec.kind is Kind.DEVICE)
        size_bytes = max(self._settings.sizes_bytes(spec, gpus=bool(self._gpus)))
        worker = await self._pool.take(index, {}, unused=True)
        try:
            worker.send(do="burn", device=index, pci=name if self._gpus else None, size_bytes=size_bytes)
            while True:
                result = (await worker.answer({"device": self._settings.device_timeout_s}))["result"]
                for quantity, value in result.items():
                    self._figures[name][quantity].append(value)
                started.set()
        except WorkerError as error:
            if error.status == "wrong":
                self._note("wrong", name, f"gave a wrong value: {error.error}")
            else:
                self._note("failed", name, f"failed under load: {error.error or 'it stopped answering'}")
        finally:
            self._pool.retire(worker, keep_logs=any(component == name for __, component in self._events))
            started.set()

    async def _watch(self) -> None:
        tools = Tools(Path("/"), self._settings.probe_timeout_s)
        while True:
            try:
                samples = await asyncio.to_thread(sample_gpus, tools, self._job.hardware.gpus)
            except (PreflightError, OSError, subprocess.TimeoutExpired) as error:
                if self._last_samples:  # a tool that never worked is the inspection's finding
                    self._note("unreadable", None, f"could no longer read its GPUs: {error}")
            else:
                for pci in samples.keys() & self._burning.keys():
                    self._take_sample(pci, samples[pci])
            await asyncio.sleep(_SAMPLE_EVERY_S)

    def _take_sample(self, pci: str, sample: Sample) -> None:
        for quantity in ("temp_c", "power_w", "clock_mhz"):
            if (value := getattr(sample, quantity)) is not None:
                self._figures[pci][quantity].append(value)
        if sample.throttled:
            self._note("throttled", pci, f"was slowed by {listing(sample.throttled)}")
        before, self._last_samples[pci] = self._last_samples.get(pci, sample), sample
        for kind, text in _COUNTERS.items():
            then, now = getattr(before, kind), getattr(sample, kind)
            if then is not None and now is not None and now > then:
                self._note(kind, pci, text, int(now - then))
        if sample.to_shutdown_c is not None and sample.to_shutdown_c <= _LEAST_TO_SHUTDOWN_C:
            text = f"came within {max(0, sample.to_shutdown_c):.0f} °C of its shutdown temperature"
            self._note("overheated", pci, f"{text}, and the load was taken off")
            self._burning[pci].cancel()


def _summary(figures: dict[str, list[float]]) -> dict[str, float]:
    how = {"tflops": statistics.median_high, "busy_s": sum, "clock_mhz": min}
    return {quantity: how.get(quantity, max)(values) for quantity, values in figures.items()}  # type: ignore[operator]
