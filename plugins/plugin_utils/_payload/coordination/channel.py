"""Signed, size-limited JSON between a runner and its leader.

Both sides contribute a nonce to the connection's key, and each message is signed with its direction and number,
so nothing can be replayed from another run, another connection or earlier in this one.
"""

from __future__ import annotations

import asyncio
import hmac
import json
import os
import socket
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any, Callable

from ....module_utils._core.records import Json
from ....module_utils._node.ports import listening_socket

MOST_BYTES = 4 * 1024 * 1024
_MOST_BYTES_FROM_A_STRANGER = 4096
_NONCE_BYTES = 16
_SIGNATURE_BYTES = 32


class ChannelClosedError(Exception):
    """The other side has gone, is silent, or is not one of us."""


async def listen(
    welcome: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]], address: str, ports: Sequence[int]
) -> tuple[asyncio.AbstractServer, int]:
    listener = listening_socket(address, ports)
    return await asyncio.start_server(welcome, sock=listener, backlog=4096), listener.getsockname()[1]


async def connect(address: str, port: int, secret: str, hello: Json, *, timeout_s: float) -> Channel:
    """Returns once the other side has said welcome."""
    streams = await asyncio.wait_for(asyncio.open_connection(address, port), timeout_s)
    channel = Channel(*streams, leader=False, timeout_s=timeout_s)
    try:
        await channel.handshake(secret)
        channel.send("hello", **hello)
        await channel.receive()
    except ChannelClosedError:
        channel.close()
        raise
    return channel


class Channel:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, leader: bool, timeout_s: float
    ) -> None:
        self._reader, self._writer, self._leader, self._timeout_s = reader, writer, leader, timeout_s
        self._key = b""
        self._sent = self._received = 0
        self._heartbeat: asyncio.Task[None] | None = None

    @property
    def address(self) -> str:
        return str(self._writer.get_extra_info("sockname")[0])

    @property
    def peer(self) -> str:
        return str(self._writer.get_extra_info("peername")[0])

    async def handshake(self, secret: str) -> None:
        # Asyncio does not do this for our listeners, and the order for a turn must not wait for an acknowledgement.
        with suppress(OSError):  # a connection that is gone fails below
            self._writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        mine = os.urandom(_NONCE_BYTES)
        self._writer.write(mine)
        theirs = await self._in_time(self._reader.readexactly(_NONCE_BYTES))
        self._key = hmac.digest(secret.encode(), mine + theirs if self._leader else theirs + mine, "sha256")
        self._heartbeat = asyncio.create_task(self._beat())

    def send(self, kind: str, **details: Any) -> None:
        if not self._writer.is_closing():
            body = json.dumps({"kind": kind, **details}).encode()
            self._writer.write(len(body).to_bytes(4, "big") + self._sign(self._leader, self._sent, body) + body)
            self._sent += 1

    async def receive(self) -> Json:
        while True:
            signed = await self._in_time(self._read_frame())
            signature, body = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
            if not hmac.compare_digest(signature, self._sign(not self._leader, self._received, body)):
                raise ChannelClosedError("it sent a message with a wrong signature")
            self._received += 1
            message: Json = json.loads(body)
            if message["kind"] != "alive":
                return message

    def close(self) -> None:
        if self._heartbeat:
            self._heartbeat.cancel()
        self._writer.close()

    def _sign(self, from_leader: bool, number: int, body: bytes) -> bytes:
        return hmac.digest(self._key, bytes([from_leader]) + number.to_bytes(8, "big") + body, "sha256")

    async def _read_frame(self) -> bytes:
        size = int.from_bytes(await self._reader.readexactly(4), "big")
        if size > (MOST_BYTES if self._received else _MOST_BYTES_FROM_A_STRANGER):
            raise ChannelClosedError("it sent an oversized message")
        return await self._reader.readexactly(_SIGNATURE_BYTES + size)

    async def _in_time(self, reading: Awaitable[bytes]) -> bytes:
        try:
            return await asyncio.wait_for(reading, self._timeout_s)
        except asyncio.TimeoutError:
            raise ChannelClosedError(f"it was silent for {self._timeout_s:g} s") from None
        except (asyncio.IncompleteReadError, OSError):
            raise ChannelClosedError("its connection closed") from None

    async def _beat(self) -> None:
        while True:
            self.send("alive")
            await asyncio.sleep(self._timeout_s / 5)
