"""Read the cabling plan, as a spreadsheet saves it. A row that is not understood is refused, never dropped."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import is_same_name
from ....module_utils._core.records import Json
from ....module_utils._core.text import listing

_COLUMNS = ("host", "nic", "switch", "port")
_SEPARATORS = ",;\t|"
_HOST = re.compile(r"\w[\w.:-]*", re.ASCII)
# What a spreadsheet makes of a port such as 1/1, 1/1/1 or 1:1. No port's name has letters after its number.
_DATES = (
    r"[0-9]{1,2}[-./ ]+[^\W\d]{3,}\.?([-./ ]+[0-9]+)?",  # 1-Jan, 01. Mär
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]+[0-9]+(,? [0-9]+)?",
    r"[0-9]{1,2}[-./][0-9]{1,2}[-./](19|20)[0-9]{2}( .*)?",
    r"(19|20)[0-9]{2}[-./][0-9]{1,2}[-./][0-9]{1,2}([ T].*)?",
    r"[0-9]+月[0-9]+日",
    r"[0-9]{1,2}:[0-9]{2}:00( [ap]m)?",
    r"[34][0-9]{4}",  # a date's serial number, once the cell is no longer shown as a date
)
_DATE = re.compile("|".join(_DATES), re.IGNORECASE)


def read_plan(path: str, hosts: Collection[str]) -> dict[str, list[Json]]:
    """By host of the run. The plan may hold others."""
    try:
        return _by_host(list(_rows(Path(path).expanduser().read_text("utf-8-sig"))), hosts)
    except OSError as error:
        raise PreflightError(f"preflight_cabling: cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise PreflightError(f"preflight_cabling: {path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except PreflightError as error:
        raise PreflightError(f"preflight_cabling: in {path}, {error}") from None


def _table(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its number."""
    number = 0
    try:
        for number, cells in enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1):
            yield number, [_visible(cell).strip() for cell in cells]
    except csv.Error as error:
        raise PreflightError(f"row {number + 1} cannot be read: {error}. Is a quotation mark left open?") from None


def _visible(cell: str) -> str:
    """Text that was pasted from a page or a chat brings zero-width characters with it."""
    return "".join(each for each in cell if unicodedata.category(each) != "Cf")


def _is_header(cells: Iterable[str]) -> bool:
    return set(_COLUMNS) <= {cell.lower() for cell in cells}


def _rows(text: str) -> Iterator[Json]:
    for separator in _SEPARATORS:
        if any(_is_header(cells) for __, cells in _table(text, separator)):
            return _rows_below_headers(text, separator)
    raise PreflightError(f"no row is a header with the columns {', '.join(_COLUMNS)}.")


def _rows_below_headers(text: str, separator: str) -> Iterator[Json]:
    """Sheets that were joined each have their own header."""
    header: list[str] = []
    for number, cells in _table(text, separator):
        if _is_header(cells):
            header = [cell.lower() for cell in cells]
            if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                raise PreflightError(
                    f"row {number} has two columns named {twice[0]}. Rename the one that is not meant."
                )
        elif header and any(cells):
            _refuse_swallowed_rows(number, cells, separator)
            yield from _cable(number, header, cells)


def _refuse_swallowed_rows(number: int, cells: list[str], separator: str) -> None:
    """A note may have several lines, but those do not look like rows."""
    for cell in cells:
        if any(line.count(separator) >= len(_COLUMNS) - 1 for line in cell.splitlines()[1:]):
            raise PreflightError(f"row {number} opens a quotation mark that takes in the rows below it. Close it.")


def _cable(number: int, header: list[str], cells: list[str]) -> Iterator[Json]:
    """None for a row that has only a note."""
    row = {name: [*cells, *[""] * len(header)][header.index(name)] for name in _COLUMNS}
    if not any(row.values()):
        return
    if lacking := [name for name, value in row.items() if not value]:
        raise PreflightError(f"row {number} has no {listing(lacking)}.")
    may_have_moved = set(header[: len(_COLUMNS)]) != set(_COLUMNS)
    if may_have_moved and any(cells[len(header) :]):
        raise PreflightError(f"row {number} has more cells than the header. Quote the text that holds the separator.")
    for name, value in row.items():
        if "\n" in value:
            raise PreflightError(f"the {name} in row {number} has several lines.")
    if _DATE.fullmatch(row["port"]):
        raise PreflightError(f"the port in row {number} has become the date {row['port']}. Make that column text.")
    port = re.sub(r"^([0-9]+)[.,]0+$", r"\1", row["port"])  # a column of numbers may be saved with decimals
    yield {**row, "port": port, "row": number}


def _by_host(rows: list[Json], hosts: Collection[str]) -> dict[str, list[Json]]:
    alike = defaultdict(list)
    for name in hosts:
        alike[_outline(name)].append(name)
    found: dict[str, dict[str, Json]] = defaultdict(dict)
    others = []
    for row in rows:
        if host := _host_of(row, alike[_outline(row["host"])]):
            _add(row, host, found[host])
        else:
            others.append(row)
    for row in others:
        _refuse_a_misspelt_host(row, alike[_outline(row["host"])], found)
    if not found:
        raise PreflightError(f"no row is about a host of this run, such as {listing(hosts, most=3)}.")
    return {host: [{name: row[name] for name in _COLUMNS[1:]} for row in own.values()] for host, own in found.items()}


def _outline(name: str) -> str:
    """What stays of a name however it is spelt: gpu-04.dc1 and GPU4 have the same."""
    if name.replace(".", "").isdecimal():
        return name
    words = re.findall(r"[0-9]+|[^\W\d_]+", name.lower().partition(".")[0])
    return " ".join(word.lstrip("0") for word in words)


def _host_of(row: Json, candidates: list[str]) -> str | None:
    exact = [name for name in candidates if name.lower() == row["host"].lower()]
    fitting = exact or [name for name in candidates if is_same_name(name, row["host"])]
    if len(fitting) > 1:
        raise PreflightError(f"{row['host']} in row {row['row']} may be {listing(fitting)}. Write its whole name.")
    return fitting[0] if fitting else None


def _add(row: Json, host: str, own: dict[str, Json]) -> None:
    for other in own.values():
        if not is_same_name(other["host"], row["host"]):
            raise PreflightError(
                f"{other['host']} in row {other['row']} and {row['host']} in row {row['row']} may both be {host}."
            )
    first = own.setdefault(row["nic"].lower(), row)
    if any(first[name].lower() != row[name].lower() for name in ("switch", "port")):
        raise PreflightError(f"rows {first['row']} and {row['row']} differ on {row['nic']} of {host}.")


def _refuse_a_misspelt_host(row: Json, candidates: list[str], found: dict[str, dict[str, Json]]) -> None:
    """The row must name a host, and a host of the run with a similar name must have its own row for that NIC."""
    if not _HOST.fullmatch(row["host"]):
        raise PreflightError(f"row {row['row']} has {row['host']!a} as its host. Each row is one cable of one host.")
    for host in candidates:
        if row["nic"].lower() not in found.get(host, {}):
            raise PreflightError(f"{row['host']} in row {row['row']} is no host of this run. Did you mean {host}?")
