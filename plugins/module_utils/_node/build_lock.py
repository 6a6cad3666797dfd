"""A lock between hosts that share a filesystem.

flock is not shared between clients on some NFS and Lustre mounts, and outlives a dead host on others. So the
holder rewrites its file every second, and a waiter that sees no change by its own clock takes over. Each turn
has a numbered file that is created exclusively and never removed, so two waiters cannot both take over.
"""

from __future__ import annotations

import socket
import threading
import time
from pathlib import Path

from . import sysfs

STALE_S = 20.0
_RELEASED = "released"


class BuildLock:
    def __init__(self, folder: Path, stale_s: float = STALE_S) -> None:
        self._folder = folder
        self._stale_s = stale_s
        self._turn = 0
        self._seen: tuple[int, str | None] | None = None
        self._seen_at = 0.0
        self._stop = threading.Event()
        self._beat = threading.Thread(target=self._keep_alive, daemon=True)

    def _path(self, turn: int) -> Path:
        return self._folder / f"lock.{turn}"

    def try_acquire(self) -> bool:
        while self._path(self._turn + 1).exists():
            self._turn += 1
        sign = sysfs.text(self._path(self._turn)) if self._turn else _RELEASED
        if (self._turn, sign) != self._seen:
            self._seen, self._seen_at = (self._turn, sign), time.monotonic()
        if sign != _RELEASED and time.monotonic() - self._seen_at < self._stale_s:
            return False
        self._turn += 1
        try:
            self._path(self._turn).touch(exist_ok=False)
        except FileExistsError:
            return False
        self._beat.start()
        return True

    def taken_over(self) -> bool:
        return self._path(self._turn + 1).exists()

    def release(self) -> None:
        self._stop.set()
        self._beat.join()
        self._path(self._turn).write_text(_RELEASED)

    def _keep_alive(self) -> None:
        while True:
            self._path(self._turn).write_text(f"{socket.gethostname()} {time.monotonic()}")
            if self._stop.wait(min(1.0, self._stale_s / 10)):
                return
