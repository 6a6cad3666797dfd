"""What `preflight_expect` may hold, and how a version is held against it."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

from . import values as read
from .errors import PreflightError
from .spec import Kind
from .suite import SPECS

# By key, the kind as a report names it.
VERSIONS = {
    "kernel": "kernel",
    "gpu_driver": "GPU driver",
    "gpu_firmware": "GPU firmware",
    "rocm": "ROCm",
    "nic_driver": "NIC driver",
    "nic_firmware": "NIC firmware",
    "torch": "torch",
    "nccl": "NCCL",
}
EVERY_SIZE = "any"
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "": operator.eq,
}
_CONDITION = re.compile(r"\s*(>=|<=|==|!=|>|<|=|)\s*v?([0-9][\w.+/-]*?)(?:\.[*x])?\s*")


def _conditions(value: Any) -> str:
    if isinstance(value, float):
        raise PreflightError(f"put {value} in quotes: as a number, it may have lost a last 0.")
    text = read.text(value).replace("≥", ">=").replace("≤", "<=")
    if not all(_CONDITION.fullmatch(part) for part in text.split(",")):
        raise PreflightError(f"expected a version such as 235.2, >=235.2 or >=550,<580, not {value!r}.")
    return text


def meets(version: str, conditions: str) -> bool:
    """Only as many parts are compared as a condition has, so 235.2.40 is 235.2."""
    for condition in filter(None, map(_CONDITION.fullmatch, conditions.split(","))):
        wanted = _parts(condition[2])
        actual = [*_parts(version), *[(0, "")] * len(wanted)][: len(wanted)]
        if not _COMPARISONS[condition[1]](actual, wanted):
            return False
    return True


def _parts(version: str) -> list[tuple[int, str]]:
    words = re.findall(r"[0-9]{1,20}|[a-z]+", version.lower().removeprefix("v"))
    return [(int(word), "") if word.isdecimal() else (-1, word) for word in words]


def _by_set_size(value: Any) -> float | dict[str, float]:
    if not isinstance(value, Mapping) and not (isinstance(value, str) and re.search("[={]", value)):
        return read.number(value)
    figures = {}
    for size, figure in read.mapping(value).items():
        figures["all" if size.strip().lower() == "all" else str(read.whole(1)(size))] = read.number(figure)
    return figures


def figures_by_size(expected: float | Mapping[str, float]) -> Mapping[str, float]:
    return expected if isinstance(expected, Mapping) else {EVERY_SIZE: expected}


def is_of_size(hosts: int, size: str, most_hosts: int) -> bool:
    """Whether a figure for sets of that `size` holds for a set of so many hosts."""
    if size == EVERY_SIZE:
        return hosts > 1 or most_hosts == 1
    return hosts == (most_hosts if size == "all" else int(size))


EXPECT: dict[str, read.Reader] = {
    "gpus": read.whole(0),
    "gpu_model": read.text,
    "rails": read.whole(0),
    "rail_gbps": read.number,
    **{
        spec.expectation: read.number if spec.kind is Kind.DEVICE else _by_set_size
        for spec in SPECS.values()
        if spec.expectation
    },
    "max_temp_c": read.number,
    "versions": read.mapping_of(dict.fromkeys(VERSIONS, _conditions)),
}
