"""Runners with no workers: they speak the real protocol over loopback, and report a healthy rail."""

import asyncio
import sys
from contextlib import suppress

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.channel import (
    ChannelClosedError,
    connect,
)

from .fabric import HEALTHY_GB_PER_S


async def runner(host, port, secret):
    channel = await connect("127.0.0.1", port, secret, {"host": host}, timeout_s=10)
    trials = {}
    with suppress(ChannelClosedError):
        channel.send("started", startup={})
        while message := await channel.receive():
            number = message.get("number")
            if message["kind"] == "prepare":
                trials[number] = message["trial"]
                channel.send("prepared", number=number, endpoint=["127.0.0.1", 0])
            elif message["kind"] == "go":
                trial = trials.pop(number)
                me = trial["hosts"].index(host)
                sample = {"size_bytes": trial["sizes_bytes"][-1], "hop": (me, 1 - me)}
                figures = {"time_s": 0.01, "busbw_gb_per_s": HEALTHY_GB_PER_S}
                channel.send("result", number=number, status="ok", samples=[{**sample, **figures}])
            elif message["kind"] == "wrap_up":
                channel.send("answer", number=number)
    channel.close()


async def run_all(first, last, port, secret):
    await asyncio.gather(*(runner(f"h{number}", port, secret) for number in range(first, last + 1)))


if __name__ == "__main__":
    asyncio.run(run_all(*map(int, sys.argv[1:4]), sys.stdin.read()))
