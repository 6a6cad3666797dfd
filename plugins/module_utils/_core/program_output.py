"""The figures in a payload's output."""

from __future__ import annotations

import math
import re

from .errors import PreflightError
from .payloads import NCCL_TESTS, VALUE
from .records import Json

# NCCL logs from other threads, also in the middle of a row.
_LOG_LINE = re.compile(r"[\w.-]+:[0-9]+:[0-9]+ \[[0-9]+\] [^\n]*NCCL (?:INFO|WARN)[^\n]*\n")
_RANK_LABEL = re.compile(r"^(?:\[[0-9]+,[0-9]+\]<stdout>:| *[0-9]+: )", re.MULTILINE)
_OUT_OF_BOUNDS = re.compile(r"Out of bounds values\s*:\s*([1-9][0-9]*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class WrongResultsError(PreflightError):
    """The program has checked its own values, and found some wrong."""


def samples_in(output: str, figure: str) -> list[Json]:
    """Empty where it printed no figure."""
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    if figure == NCCL_TESTS:
        return _nccl_tests(_RANK_LABEL.sub("", _LOG_LINE.sub("", output)))
    found = re.findall(figure, output, re.MULTILINE)
    return [{"size_bytes": 0, VALUE: _number(found[-1])}] if found else []


def _number(text: str) -> float:
    plain = text.replace(",", "") if re.fullmatch(r"\s*[0-9]{1,3}(,[0-9]{3})+(\.[0-9]*)?\s*", text) else text
    try:
        number = float(plain)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or number < 0:
        raise PreflightError(f"its figure '{text[:40]}' is not a number from 0 up")
    return number


def _nccl_tests(output: str) -> list[Json]:
    """By the header's columns, which differ with the release and the collective. The first result is out of place."""
    columns: list[str] = []
    samples = []
    for line in output.splitlines():
        cells = line.split()
        if cells[:2] == ["#", "size"] and "busbw" in cells:
            columns = cells[1:]
        elif columns and len(cells) >= len(columns) - 2 and cells[0].isdecimal() and cells[1].isdecimal():
            blanks = [""] * (len(columns) - len(cells))  # some collectives leave the operation or the root empty
            samples.append(_row(list(zip(columns, [*cells[:3], *blanks, *cells[3:]]))))
    if wrong := _OUT_OF_BOUNDS.search(output):
        raise WrongResultsError(f"it counted {wrong[1]} out of bounds")
    return [sample for sample in samples if sample["size_bytes"]]


def _row(cells: list[tuple[str, str]]) -> Json:
    first = dict(reversed(cells))
    for column, cell in cells:
        if column == "#wrong" and cell != "N/A" and _number(cell):
            raise WrongResultsError(f"it counted {cell} wrong at {first['size']} bytes")
    busbw, time_us = _number(first["busbw"]), _number(first.get("time") or first.get("cputime", "0"))
    return {
        "size_bytes": int(first["size"]),
        "time_s": time_us / 1e6,
        "algbw_gb_per_s": _number(first["algbw"]),
        "busbw_gb_per_s": busbw,
        VALUE: busbw,
    }
