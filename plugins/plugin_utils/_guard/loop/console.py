"""The guard's standard output and error: the job's own output, and one line for each event."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from ....module_utils._core.text import printable


class Console:
    """One thread writes, in order. So a slow disk or pager holds up the job's output, and never the watch."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._is_in_a_line = False

    def write(self, descriptor: int, chunk: bytes) -> Future[None]:
        self._is_in_a_line = not chunk.endswith(b"\n")
        return self._writer.submit(_write, descriptor, chunk)

    def say(self, *lines: str) -> None:
        text = "".join(f"guard: {printable(line)}\n" for line in lines)
        self.write(1, ("\n" * self._is_in_a_line + text).encode(errors="replace"))

    def flush(self) -> None:
        self._writer.submit(_write, 1, b"").result()


def _write(descriptor: int, chunk: bytes) -> None:
    """The job's log may be on the disk that is full, which must not end the job."""
    with suppress(OSError):
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]
