"""What a test is, as the planner, the judge and the report need to know it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Callable, Protocol

from .records import Finding, Measurement
from .text import figure

_LEAST_DIVISOR = 1e-30


class Kind(Enum):
    DEVICE = "each device by itself"
    RAIL = "one NIC on each of two hosts, one direction at a time; its figure is held against the port rate, in GB/s"
    HOP = "from host to host over all rails, one direction at a time"
    SET = "all ranks of a set of hosts together"


class Sets(Enum):
    """The sets of hosts that a test of kind HOP or SET runs on."""

    CHOSEN = "each host alone, and then those of preflight_group_sizes"
    PAIRS = "pairs"
    EVERYONE = "all hosts at once"


class Rails(Enum):
    """What a test's figure is held against, of the speeds that the rails have shown."""

    TOGETHER = "their sum"
    PER_RANK = "one rank's share of that, because the figure is for one rank and all ranks cross at once"


@dataclass(frozen=True)
class Figure:
    """What a test measures. The judge compares speeds: a figure that is better when lower is inverted for that."""

    name: str  # its key in a benchmark's samples
    unit: str
    lower_is_better: bool = False
    factor: float = 1  # from the stored number to `unit`
    in_words: Callable[[float], str] | None = None  # where the unit depends on the number

    def value(self, item: Measurement) -> float | None:
        if item.figures and self.name in item.figures:
            return item.figures[self.name]
        return getattr(item, self.name, None)

    def speed(self, item: Measurement) -> float | None:
        value = self.value(item)
        if value is not None and self.lower_is_better:
            return 1 / max(value, _LEAST_DIVISOR)
        return value

    def value_at(self, speed: float) -> float:
        if not self.lower_is_better or not speed:
            return speed
        return 0.0 if speed >= 1 / _LEAST_DIVISOR else 1 / speed

    def shown(self, speed: float) -> float:
        """In `unit`."""
        return self.value_at(speed) * self.factor

    def text(self, speed: float) -> str:
        if self.in_words:
            return self.in_words(self.value_at(speed))
        return f"{figure(self.shown(speed))} {self.unit}".rstrip()


@dataclass(frozen=True)
class Sizes:
    gpus_mb: tuple[float, ...]
    cpus_mb: tuple[float, ...]

    def on(self, *, gpus: bool) -> tuple[float, ...]:
        return self.gpus_mb if gpus else self.cpus_mb


@dataclass(frozen=True)
class Variant:
    """One of several things that a test measures in each trial. Each is compared only with its like."""

    name: str | None
    judged: bool = True
    does: str = "reaches"  # what a device does, before its figure
    most_ratio: float = 1.0  # it may be this share of its peers' speed, whatever preflight_device_ratio says
    baseline_leeway: float = 1.0  # on top of preflight_baseline_ratio
    has_model_limit: bool = False  # the table of GPU models has a figure for it


@dataclass(frozen=True)
class Metric:
    """A device test's own gauge in metrics.prom."""

    name: str
    factor: float  # from the figure to the metric's base unit
    variant_label: str | None = None


class JobShape(Protocol):
    """The settings that describe the user's job, for the tests that imitate it."""

    @property
    def mesh(self) -> tuple[tuple[str, int], ...]: ...

    @property
    def gradsync(self) -> dict[str, Any]: ...


Misfits = Callable[[JobShape, int], Iterator[str]]  # why the user's settings do not fit so many ranks
Warnings = Callable[[JobShape, Sequence[int]], Iterator[Finding]]  # given each host's ranks
MESSAGES = Sizes(gpus_mb=(256,), cpus_mb=(2,))  # large enough to be bound by bandwidth


@dataclass(frozen=True)
class Spec:
    """One test. Unless it is the user's, its benchmark is the file of the same name in `_payload/benchmarks`."""

    name: str
    kind: Kind
    figure: Figure
    judged: bool = True  # otherwise only errors and wrong values fail it
    variants: tuple[Variant, ...] = ()  # those that are special; any other is judged
    in_quick: bool = False
    in_soak: bool = False  # a run that soaks has it, before the soak and after

    # How it runs
    sizes: Sizes = MESSAGES
    sweep: Sizes | None = None  # at level `full`; such a test also runs every one of preflight_sizes_mb
    sets: Sets = Sets.CHOSEN
    connects_every_pair: bool = False  # of ranks, so its sets are kept small; in `quick` it only proves the routes
    by_perftest: bool = False  # and not by torch
    launch: str | None = None  # only a payload of the user's has one
    communicator: Mapping[str, Any] = field(default_factory=dict)  # its defaults for preflight_communicator
    misfits: Misfits | None = None
    warnings: Warnings | None = None

    # What it is held against, besides its peers
    duplex: Figure | None = None  # what a rail carries each way while both directions run, where that is measured too
    expectation: str | None = None  # its key in preflight_expect
    rails: Rails | None = None  # set only where the figure is a bus bandwidth, which also compares sets of unlike size
    fills_the_rails: bool = False  # in every library, so that it can vouch for them
    steady_on_cpus: bool = False  # most of gloo's collectives vary by a third, as ACKs queue behind data
    model_limit_was_measured: bool = False  # otherwise it is a data sheet's peak, and fails nothing

    # How it is shown
    meaning: str = ""  # what it measures, in a sentence for a reader who has no manual
    ranks_its_variants: bool = False  # in a table of steps, in place of a curve
    metric: Metric | None = None

    @property
    def is_collective(self) -> bool:
        return self.kind is Kind.SET and self.sets is Sets.CHOSEN

    @property
    def needs_two_hosts(self) -> bool:
        return self.kind in (Kind.RAIL, Kind.HOP)

    @property
    def runs_in_workers(self) -> bool:
        """And not as a program of its own, which keeps no connection open between two turns."""
        return not self.by_perftest and not self.launch

    @property
    def makes_communicator(self) -> bool:
        return self.kind is not Kind.DEVICE and not self.by_perftest

    def variant(self, name: str | None) -> Variant:
        for variant in self.variants:
            if variant.name == name:
                return variant
        return Variant(name)

    def judges(self, variant: str | None) -> bool:
        for each in self.variants:
            if each.name == variant and not each.judged:
                return False
        return self.judged
