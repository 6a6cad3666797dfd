"""One host's end of an `rdma` trial: it serves `ib_write_bw` to its partner, and writes to its partner's."""

from __future__ import annotations

import asyncio
import os
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...module_utils._core import perftest
from ...module_utils._core.records import Json, Rail
from ...module_utils._core.text import last_lines
from ...module_utils._node.process import die_with_parent
from ...module_utils._node.tcp import is_listening
from ...module_utils._node.tools import Tools
from .pool import WorkerError

_MESSAGE_BYTES = 65536  # perftest's own default


class Perftest:
    def __init__(self, rail: Rail, gid_index: int | None, timeout_s: float) -> None:
        self._arguments = partial(
            perftest.arguments, rail.device or "", rail.port, gid_index=gid_index, traffic_class=os.getenv("NCCL_IB_TC")
        )
        self._timeout_s = timeout_s
        self._processes: list[asyncio.subprocess.Process] = []

    async def serve(self) -> int:
        """Returns the TCP port on which the two ends meet."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port: int = free.getsockname()[1]
        server = await self._start(*self._arguments(tcp_port=port))
        for __ in range(int(self._timeout_s / 0.05)):
            if server.returncode is not None:
                raise WorkerError("error", "init", _complaint(await self._output(server)))
            if is_listening(port):
                return port
            await asyncio.sleep(0.05)
        raise WorkerError("timeout", "init", None)

    async def measure(self, position: int, address: str, port: int) -> list[Json]:
        """The trial's first host writes first."""
        server = self._processes[0]
        if position:
            await self._output(server)
        output = await self._output(await self._start(*self._arguments(tcp_port=port), address))
        speed = perftest.average_gb_per_s(output)
        if not speed:
            raise WorkerError("error", "write", _complaint(output) if speed is None else "nothing arrived")
        if not position:
            await self._output(server)
        figures = {"algbw_gb_per_s": speed, "busbw_gb_per_s": speed, "time_s": _MESSAGE_BYTES / speed / 1e9}
        return [{"size_bytes": _MESSAGE_BYTES, "hop": (position, 1 - position), **figures}]

    def close(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.kill()

    async def _start(self, *arguments: str) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            Tools(Path("/"), self._timeout_s).find("ib_write_bw") or "ib_write_bw",
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            preexec_fn=partial(die_with_parent, os.getpid()),
        )
        self._processes.append(process)
        return process

    async def _output(self, process: asyncio.subprocess.Process) -> str:
        try:
            output, __ = await asyncio.wait_for(process.communicate(), perftest.DURATION_S + self._timeout_s)
        except asyncio.TimeoutError:
            raise WorkerError("timeout", "write", None) from None
        return output.decode(errors="replace")


def _complaint(output: str) -> str:
    said = "\n".join(line for line in output.splitlines() if line.strip(" -"))
    return f"ib_write_bw gave no result: {last_lines(said, 2)[:300]}"
