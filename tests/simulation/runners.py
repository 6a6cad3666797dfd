"""Runners with no workers: they speak the real protocol over loopback, and report a healthy rail."""

import asyncio
import sys
from contextlib import suppress

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.channel import (
    ChannelClosedError,
    connect,
)

from .fabric import HEALTHY_GB_PER_S


def _samples(host, trial, senders):
    me = trial["hosts"].index(host)
    if 1 - me not in senders:
        return []
    figures = {"time_s": 0.01, "busbw_gb_per_s": HEALTHY_GB_PER_S}
    return [{"size_bytes": trial["sizes_bytes"][-1], "hop": (1 - me, me), **figures}]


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
                channel.send("result", number=number, status="ok")
            elif message["kind"] == "turn":
                for transfer in message["transfers"]:
                    samples = _samples(host, trials[transfer["number"]], transfer["senders"])
                    channel.send("result", number=transfer["number"], status="ok", samples=samples)
            elif message["kind"] == "end":
                del trials[number]
                channel.send("result", number=number, status="ok")
            elif message["kind"] == "wrap_up":
                channel.send("answer", number=number)
    channel.close()


async def run_all(first, last, port, secret):
    await asyncio.gather(*(runner(f"h{number}", port, secret) for number in range(first, last + 1)))


if __name__ == "__main__":
    asyncio.run(run_all(*map(int, sys.argv[1:4]), sys.stdin.read()))
