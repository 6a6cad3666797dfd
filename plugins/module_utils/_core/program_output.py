"""The figures in a payload's output."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from typing import NamedTuple

from .errors import PreflightError
from .payloads import NCCL_TESTS, VALUE
from .records import Json

# NCCL logs from other threads, also in the middle of a row.
_LOG_LINE = re.compile(r"[\w.-]+:[0-9]+:[0-9]+ \[[0-9]+\] [^\n]*NCCL (?:INFO|WARN)[^\n]*\n")
_SRUN_LABEL = re.compile(r"^ *[0-9]+: ", re.MULTILINE)
_MPIRUN_TAG = re.compile(r"\[[\w@.-]+,([0-9]+)\]<(std\w+)>:")
_OUT_OF_BOUNDS = re.compile(r"Out of bounds values\s*:\s*([1-9][0-9]*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class WrongResultsError(PreflightError):
    """The program has checked its own values, and found some wrong."""


class Line(NamedTuple):
    rank: str | None  # None where no tag says whose it is, as with mpirun's own messages
    text: str


def lines_in(output: str) -> list[Line]:
    """By the tags of `mpirun --tag-output`. One rank's line may be cut by another's, and is put together again."""
    first, *tagged = _MPIRUN_TAG.split(output)
    texts = tagged[2::3]
    is_padded = all(text.startswith(" ") for text in texts)  # Open MPI 5 puts a space after the tag, and 4 does not
    lines = [Line(None, first)]
    begun: dict[tuple[str, str], list[str]] = defaultdict(list)
    for rank, stream, text in zip(tagged[::3], tagged[1::3], texts):
        piece, ending, untagged = text[is_padded:].partition("\n")
        begun[rank, stream].append(piece + ending)
        if ending:
            lines.append(Line(rank, "".join(begun.pop((rank, stream)))))
        if untagged:
            lines.append(Line(None, untagged))
    return lines + [Line(rank, "".join(pieces) + "\n") for (rank, __), pieces in begun.items()]


def samples_in(output: str, figure: str) -> list[Json]:
    """Each rank's last figure, or its figure for each size. Empty where none was printed."""
    by_rank = defaultdict(list)
    for line in lines_in(output):
        by_rank[line.rank].append(line.text)
    return [sample for lines in by_rank.values() for sample in _samples_of_a_rank("".join(lines), figure)]


def _samples_of_a_rank(output: str, figure: str) -> list[Json]:
    output = _COLOUR.sub("", output).replace("\r\n", "\n")
    if figure == NCCL_TESTS:
        return _nccl_tests(_SRUN_LABEL.sub("", _LOG_LINE.sub("", output)))
    found = re.findall(figure, output, re.MULTILINE)
    return [{"size_bytes": 0, VALUE: _number(found[-1])}] if found else []


def _number(text: str) -> float:
    plain = text.replace(",", "") if re.fullmatch(r"\s*[0-9]{1,3}(,[0-9]{3})+(\.[0-9]*)?\s*", text) else text
    try:
        number = float(plain)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or number < 0:
        raise PreflightError(f"its measurement '{text}' is not a number from 0 up")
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
