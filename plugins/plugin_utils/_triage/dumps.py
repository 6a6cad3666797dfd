"""Files that are not logs: torch's flight-recorder dumps, and NCCL's RAS report in JSON."""

from __future__ import annotations

import io
import json
import pickle
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from . import ras
from .evidence import Evidence
from .logs import UNREADABLE, open_log
from .progress import Position

_MOST_BYTES = 256 * 1024**2
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_JSON = re.compile(rb'\s*\{.*"(?:entries|pg_config|comm_lib_version|communicators)"\s*:', re.DOTALL)
_MOST_RANKS = 1_000_000
# All of their ranks give tensors of the same shapes.
_EVEN = re.compile("(all_?reduce|broadcast|_base)$")


class _DataOnly(pickle.Unpickler):
    """Every object but numbers, text and containers comes through this one method."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is read")


def read_dump(path: Path, evidence: Evidence) -> bool:
    """Returns whether it is one."""
    try:
        with open_log(path) as stream:
            head = stream.read(512)
            if not _PICKLE.match(head) and not _JSON.match(head):
                return False
            content = head + stream.read(_MOST_BYTES)
    except UNREADABLE:
        return False  # what can be read of it is read as a log
    try:
        data = _DataOnly(io.BytesIO(content)).load() if _PICKLE.match(content) else json.loads(content)
        if "communicators" in data:
            ras.read_json(data, evidence.add)
        else:
            _read_flight_record(data, _rank_in(path), evidence)
    except Exception as error:  # damaged input makes pickle raise errors of any class
        raise PreflightError(f"cannot read {path} as a dump: {error!s:.200}.") from None
    return True


def _rank_in(path: Path) -> int:
    numbers = re.findall(r"[0-9]{1,6}", path.name)
    if not numbers:
        raise ValueError("its name does not end in its rank")
    return int(numbers[-1])


def _read_flight_record(dump: Json, rank: int, evidence: Evidence) -> None:
    by_group = defaultdict(list)
    for entry in dump.get("entries", ()):
        if not entry.get("is_p2p"):
            by_group[_short(entry["process_group"][0])].append(entry)
    for name, config in dump["pg_config"].items():
        if config.get("desc") == "default_pg" and isinstance(config["ranks"], str) and config["ranks"] != "[]":
            size = min(_MOST_RANKS, config["ranks"].count(",") + 1)
            evidence.placement.world_size = max(evidence.placement.world_size, size)
            by_group.setdefault(_short(name), [])
    for group, entries in by_group.items():
        evidence.progress.note(group, rank, _position(entries))
    evidence.counts["a flight-recorder dump"] += 1


def _position(entries: list[Json]) -> Position:
    numbers = [int(entry.get("collective_seq_id") or entry.get("seq_id") or 0) for entry in entries]
    done = [number for number, entry in zip(numbers, entries) if entry["state"] == "completed"]
    completed = max(done, default=min(numbers, default=1) - 1)
    awaited = next((entry for number, entry in zip(numbers, entries) if number > completed), None)
    return Position(max(numbers, default=0), completed, _operation(awaited) if awaited else None)


def _operation(entry: Json) -> str:
    name = _short(entry["profiling_name"]).rpartition(":")[2]
    if not _EVEN.search(name):
        return name
    shapes = ("x".join(str(int(length)) for length in shape[:8]) for shape in entry["input_sizes"][:8])
    return f"{name} of {', '.join(shapes)}"


def _short(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError("a name is not text")
    return text[:80]
