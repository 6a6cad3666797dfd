"""The command's output on its host: in whole lines, and with a bounded copy for triage."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import IO

_CHUNK_BYTES = 64 * 1024
_REST_OF_A_LINE_S = 1.0


async def whole_lines(pipe: IO[bytes]) -> AsyncIterator[bytes]:
    """Chunks that end with a line, so that the hosts' lines do not mix. A line that never ends is passed on too."""
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    pending = b""
    while not reader.at_eof():
        try:
            pending += await asyncio.wait_for(reader.read(_CHUNK_BYTES), _REST_OF_A_LINE_S if pending else None)
            end = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
        except asyncio.TimeoutError:
            end = len(pending)
        if reader.at_eof() or (not end and len(pending) >= _CHUNK_BYTES):
            end = len(pending)
        if end:
            yield pending[:end]
            pending = pending[end:]
    if pending:
        yield pending


class Backlog:
    """The newest chunks, each with the descriptor that it was written to."""

    def __init__(self, most_bytes: int) -> None:
        self.chunks: deque[tuple[int, bytes]] = deque()
        self._most_bytes, self._bytes = most_bytes, 0

    def add(self, descriptor: int, chunk: bytes) -> None:
        self.chunks.append((descriptor, chunk))
        self._bytes += len(chunk)
        while self._bytes > self._most_bytes:
            self.take()

    def take(self) -> tuple[int, bytes]:
        descriptor, chunk = self.chunks.popleft()
        self._bytes -= len(chunk)
        return descriptor, chunk


class Log:
    """The start of the output, which names the ranks, and its end, which holds the failure."""

    def __init__(self, *, head_bytes: int = 256 * 1024, tail_bytes: int = 1024 * 1024) -> None:
        self._head, self._head_bytes = bytearray(), head_bytes
        self._tail = Backlog(tail_bytes)

    def add(self, descriptor: int, chunk: bytes) -> None:
        if len(self._head) < self._head_bytes:
            self._head += chunk
        else:
            self._tail.add(descriptor, chunk)

    def text(self) -> str:
        return (self._head + b"".join(chunk for __, chunk in self._tail.chunks)).decode(errors="replace")
