"""The user's own programs, each of which is one more test."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from . import values as read
from .errors import PreflightError
from .records import Json, Measurement
from .spec import Figure, Kind, Sizes, Spec
from .suite import SPECS

NCCL_TESTS = "nccl-tests"
VALUE = "value"  # the key of a payload's figure among a measurement's figures
STARTING, RUNNING = "start", "run"  # the phases in which it can fail
_KINDS = {"host": Kind.DEVICE, "gpu": Kind.DEVICE, "ranks": Kind.SET, "mpi": Kind.SET}
_NO_SIZE = Sizes(gpus_mb=(0,), cpus_mb=(0,))


@dataclass(frozen=True)
class Payload:
    name: str
    run: str
    push: tuple[str, ...] = ()
    launch: str = "host"
    hosts: tuple[int | str, ...] = (2, "all")
    figure: str | None = None
    unit: str = ""
    better: str = "higher"
    limit: float | None = None
    timeout_s: float = 300
    soak: bool = True

    @property
    def marks(self) -> Json:
        """What its measurements carry, so that they can be read without its definition."""
        return {"launch": self.launch, "unit": self.unit if self.figure else None, "better": self.better}

    @property
    def spec(self) -> Spec:
        return spec_for(self.name, **self.marks)


def spec_for(test: str, launch: str | None = None, unit: str | None = None, better: str | None = None) -> Spec:
    return SPECS[test] if launch is None else _spec_of_a_payload(test, launch, unit, better)


@cache
def _spec_of_a_payload(test: str, launch: str, unit: str | None, better: str | None) -> Spec:
    """One without a unit has no figure, and its exit code alone counts."""
    figure = Figure(VALUE, unit or "", lower_is_better=better == "lower")
    return Spec(
        test, _KINDS[launch], figure, judged=unit is not None, sizes=_NO_SIZE, steady_on_cpus=True, launch=launch
    )


def spec_of(item: Measurement) -> Spec:
    return spec_for(item.test, *item.marks) if item.launch else SPECS[item.test]


def with_zeros_failed(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Of whole trials. A payload's speed of 0 is a failure, also where all hosts agree on it."""
    largest = {}  # a trial's sizes come smallest first, and the small ones may round to 0
    for position, item in enumerate(measurements):
        if item.launch:
            largest[item.test, item.round, item.hosts, item.component] = position
    judged = list(measurements)
    for position in largest.values():
        if _has_no_speed(judged[position]):
            judged[position] = replace(judged[position], status="error", phase=RUNNING, error="its measurement is 0")
    return judged


def _has_no_speed(item: Measurement) -> bool:
    """Where lower is better, 0 may be a count of errors. The bus bandwidth of a single rank is 0 by definition."""
    if item.better != "higher" or item.algbw_gb_per_s or not item.figures:
        return False
    return item.figures[VALUE] == 0


def _name(value: Any) -> str:
    name = read.text(value)
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
        raise PreflightError(f"'{name}' must be up to 40 letters, digits, '_', '.' and '-'.")
    if name.lower() in (*SPECS, "inspect", "soak"):
        raise PreflightError(f"'{name}' is taken by one of our own tests.")
    return name


def _command(value: Any) -> str:
    if isinstance(value, bool):  # YAML's reading of the programs true and false
        return str(value).lower()
    if "\0" in read.text(value):
        raise PreflightError("a command cannot hold a NUL.")
    return read.text(value)


def _pattern(value: Any) -> str:
    pattern = read.text(value) and str(value).strip("\n")
    if pattern.strip().lower() in (NCCL_TESTS, "rccl-tests"):
        return NCCL_TESTS
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise PreflightError(f"'{pattern}' is not a regular expression: {error}.") from None
    if groups != 1:
        raise PreflightError(f"'{pattern}' must be {NCCL_TESTS}, or a regular expression with one group in brackets.")
    return pattern


def _set_size(value: Any) -> int | str:
    size: int | str = "all" if read.text(value).lower() == "all" else read.whole(1)(value)
    return size


_READERS = {
    "name": _name,
    "run": _command,
    "push": read.list_of(read.text, separator=","),
    "launch": read.choice(_KINDS),
    "hosts": read.list_of(_set_size),
    "figure": _pattern,
    "unit": read.text,
    "better": read.choice(("higher", "lower")),
    "limit": read.number,
    "timeout_s": read.number,
    "soak": read.flag,
}


def read_payload(entry: Any) -> Json:
    given = {key: value for key, value in read.mapping(entry).items() if value not in (None, "")}
    payload: Json = read.mapping_of(_READERS)(given)
    for key in ("name", "run"):
        if not payload.get(key):
            raise PreflightError(f"it has no '{key}'.")
    if "limit" in payload and "figure" not in payload:
        raise PreflightError("it has a 'limit', but no 'figure' to compare with it.")
    if "hosts" in payload and (not payload["hosts"] or _KINDS[payload.get("launch", "host")] is Kind.DEVICE):
        raise PreflightError("'hosts' takes one or more sizes of sets, and needs the launch ranks or mpi.")
    if payload.get("figure") == NCCL_TESTS:
        payload.setdefault("unit", "GB/s")
    return payload
