"""The tracing of routes without a run around it. Each host's part is a process of the user nobody."""

import asyncio
import json
import os
import sys

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Rail
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.route_tracing import trace_rail
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.hop_probes import (
    HopProbes,
    rail_addresses,
)

_NOBODY = 65534


def traced(lab, rail):
    """By host, its route after the tracing."""
    return asyncio.run(_lead(lab, rail))


async def _lead(lab, rail):
    hosts, one_at_a_time = {}, asyncio.Lock()
    for name, host in lab.hosts.items():
        hosts[name] = await asyncio.create_subprocess_exec(
            *(*host.enter(), sys.executable, "-m", __name__, rail),
            env={"PYTHONPATH": os.pathsep.join(sys.path), "PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )

    async def answers_of(names):
        return {name: json.loads(await hosts[name].stdout.readline()) for name in names}

    async def ask(step, details):
        async with one_at_a_time:
            for name, own in details.items():
                hosts[name].stdin.write(json.dumps({"step": step, "rail": rail, **own}).encode() + b"\n")
            return await answers_of(details)

    try:
        routes = await answers_of(hosts)
        return {**routes, **await trace_rail(ask, rail, routes)}
    finally:
        for process in hosts.values():
            process.stdin.close()
            await process.wait()


async def _follow(label):
    rails = [Rail(label, label, netdev=label)]
    await asyncio.to_thread(os.setuid, _NOBODY)  # in a thread, so that their module is imported while it can be read
    probes = HopProbes(rails, secret="lab", ports=())
    print(json.dumps(rail_addresses(rails)[label]), flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await probes.answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    asyncio.run(_follow(sys.argv[1]))
