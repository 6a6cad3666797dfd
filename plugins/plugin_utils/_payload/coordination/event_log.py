"""The leader's record on its own disk, and the controller's window onto it.

The controller runs `follow` again and again. Each call renews the leader's lease and returns the new events.
"""

from __future__ import annotations

import fcntl
import json
import time
from pathlib import Path
from typing import Any

from ....module_utils._node.files import write_atomically
from ....module_utils._node.host_lock import is_held

MARKER = "preflight-events "  # a login script may print before us
_EVENTS = "events.jsonl"
_SOAK = "soak.json"
_ORDERS = "orders.json"
_LONGEST_WAIT_S = 2.0


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events = (folder / _EVENTS).open("ab", buffering=0)
        fcntl.lockf(self._events, fcntl.LOCK_EX)  # held for life: it tells `follow` that we are still here

    def write(self, event: dict[str, Any]) -> None:
        if event["event"] == "soaked":  # each holds all of the one before
            write_atomically(self._folder / _SOAK, json.dumps(event).encode())
        else:
            self._events.write(json.dumps(event).encode() + b"\n")

    def orders(self) -> dict[str, Any]:
        """The controller's latest word. It differs from call to call of `follow`."""
        try:
            return dict(json.loads((self._folder / _ORDERS).read_bytes()))
        except FileNotFoundError:
            return {}


def follow(request: str) -> None:
    orders = json.loads(request)
    folder = orders["folder"]
    write_atomically(Path(folder, _ORDERS), json.dumps(orders).encode())
    deadline = time.monotonic() + _LONGEST_WAIT_S
    with Path(folder, _EVENTS).open("rb") as events:
        while True:
            alive = _is_locked(events)
            events.seek(orders["offset"])
            new = events.read()
            new = new[: new.rfind(b"\n") + 1]
            # Each call costs a login and a Python, and a host's start is nothing that anybody waits for.
            is_news = new.count(b"\n") > new.count(b'{"event": "started"')
            if is_news or not alive or orders["stop"] or time.monotonic() > deadline:
                break
            time.sleep(0.05)
    print(MARKER + json.dumps({"alive": alive, "lines": new.decode(), **_new_soak(Path(folder, _SOAK), orders)}))


def _new_soak(path: Path, orders: dict[str, Any]) -> dict[str, Any]:
    written_ns = path.stat().st_mtime_ns if path.exists() else 0
    return {} if written_ns == orders["soak_ns"] else {"soak_ns": written_ns, "soaked": path.read_text()}


def witness() -> None:
    """A runner ends when its leader is gone, so any other host can tell a lost leader from a lost controller."""
    print(MARKER + json.dumps({"alive": is_held(Path("/"))}))


def _is_locked(stream: Any) -> bool:
    try:
        fcntl.lockf(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    return False
