"""Read the cabling plan, as a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.text import listing

_COLUMNS = ("host", "nic", "switch", "port")
_SEPARATORS = ",;\t|"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"[0-9]+[- ]({_MONTHS})|({_MONTHS})[- ][0-9]+|[0-9]+[/.][0-9]+[/.]20[0-9]{{2}}", re.IGNORECASE)


def read_plan(path: str, hosts: Collection[str]) -> dict[str, list[Json]]:
    """By host of the run. The plan may hold others."""
    try:
        return _by_host(list(_rows(Path(path).expanduser().read_text("utf-8-sig"))), hosts)
    except OSError as error:
        raise PreflightError(f"preflight_cabling: cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error):
        raise PreflightError(f"preflight_cabling: {path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except PreflightError as error:
        raise PreflightError(f"preflight_cabling: in {path}, {error}") from None


def _rows(text: str) -> Iterator[Json]:
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        table = [[cell.strip() for cell in row] for row in reader]
        for at, row in enumerate(table):
            header = [cell.lower() for cell in row]
            if set(_COLUMNS) <= set(header):
                yield from _below(header, table[at + 1 :], first_line=at + 2)
                return
    raise PreflightError(f"no row is a header with the columns {', '.join(_COLUMNS)}.")


def _below(header: list[str], table: list[list[str]], *, first_line: int) -> Iterator[Json]:
    for line, cells in enumerate(table, first_line):
        row = {name: [*cells, *[""] * len(header)][header.index(name)] for name in _COLUMNS}
        if not any(row.values()) or all(value.lower() == name for name, value in row.items()):
            continue
        if lacking := [name for name, value in row.items() if not value]:
            raise PreflightError(f"row {line} has no {listing(lacking)}.")
        if _DATE.fullmatch(row["port"]):
            raise PreflightError(f"the port in row {line} has become the date {row['port']}. Make that column text.")
        yield {**row, "row": line}


def _by_host(rows: list[Json], hosts: Collection[str]) -> dict[str, list[Json]]:
    spellings = {_short(name): name for name in hosts} | {name.lower(): name for name in hosts}
    found: dict[str, dict[str, Json]] = defaultdict(dict)
    for row in rows:
        host = spellings.get(row["host"].lower()) or spellings.get(_short(row["host"]))
        if host:
            first = found[host].setdefault(row["nic"].lower(), row)
            if any(first[name].lower() != row[name].lower() for name in ("switch", "port")):
                raise PreflightError(f"rows {first['row']} and {row['row']} differ on {row['nic']} of {host}.")
    if not found:
        raise PreflightError(f"no row is about a host of this run, such as {listing(hosts, most=3)}.")
    return {host: [{name: row[name] for name in _COLUMNS[1:]} for row in own.values()] for host, own in found.items()}


def _short(name: str) -> str:
    return name if name.replace(".", "").isdecimal() else name.lower().partition(".")[0]
