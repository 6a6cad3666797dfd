"""Which faults a reboot may mend, and the record that keeps us from rebooting twice for one."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import listing
from ..._schedulers.policy import Mark
from ..run.next_steps import local_time

_REMEMBERED_DAYS = 30
Fault = tuple[str, str]  # check and part


class RebootLog:
    """Our mark tells of a reboot only until the host is resumed, and a fault may come back after that."""

    def __init__(self, reports: Path) -> None:
        self._path = reports / "reboots.jsonl"

    def add(self, node: str, mark: Mark) -> None:
        self._append(_entry(node, mark))

    def withdraw(self, node: str, mark: Mark) -> None:
        """The reboot that was added has been refused."""
        self._append({**_entry(node, mark), "refused": True})

    def _append(self, entry: Json) -> None:
        line = f"{json.dumps(entry)}\n".encode()
        try:
            with self._path.open("a+b") as stream:
                size = stream.tell()
                is_torn = size > 0 and os.pread(stream.fileno(), 1, size - 1) != b"\n"
                if is_torn:
                    stream.write(b"\n")
                stream.write(line)
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise PreflightError(f"cannot write {self._path}: {error.strerror}.") from None

    def recent(self, node: str) -> dict[Fault, int]:
        """By fault, when the node was last rebooted for it."""
        try:
            lines = self._path.read_bytes().splitlines()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise PreflightError(f"cannot read {self._path}: {error.strerror}.") from None
        found: dict[Fault, int] = {}
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # a full disk may have cut it short
                entry = json.loads(line)
                if entry["node"] != node or time.time() - entry["time_s"] >= _REMEMBERED_DAYS * 86400:
                    continue
                for check, part in entry["faults"]:
                    if entry.get("refused"):
                        found.pop((check, part), None)
                    else:
                        found[check, part] = entry["time_s"]
        return found


def _entry(node: str, mark: Mark) -> Json:
    return {"node": node, "time_s": int(time.time()), "faults": own_faults(mark), "reason": mark.reason}


def own_faults(mark: Mark) -> list[Fault]:
    """Without those of a link, a rail or the whole run. A check of a later release counts as the host's own."""
    return [(check, part) for check, part in mark.retest.faults if check not in CHECKS or not CHECKS[check].shared]


def awaits_its_recheck(mark: Mark) -> bool:
    return bool(mark.reboot and not mark.reboot.is_rechecked)


def why_no_reboot(node: str, mark: Mark, log: RebootLog) -> str | None:
    """Every fault must call for one: a reboot also erases the counters and logs that show a part to be replaced."""
    faults = own_faults(mark)
    if mark.reboot:
        return f"it was rebooted on {local_time(mark.reboot.asked_s)}, and has not passed since"
    if not faults:
        return "no check has found a fault that a reboot corrects"
    if others := [check for check, __ in faults if check not in CHECKS or not CHECKS[check].reboot]:
        return f"a reboot is not the remedy for {listing(others)}"
    earlier = log.recent(node)
    for fault in faults:
        if fault in earlier:
            return f"it was rebooted for {fault[0]} on {local_time(earlier[fault])}, and that fault has come back"
    return None
