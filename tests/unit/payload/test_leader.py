"""The real leader, on loopback."""

import asyncio
import subprocess
import sys

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Brief
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.channel import Channel
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.leader import Leader

from lab.cluster import ROOT
from simulation import make_group
from simulation.runners import run_all


def test_a_replay_is_dropped_even_with_the_same_secret():
    brief = Brief(make_group(2), ("h1", "h2"))
    events = []

    async def scene():
        earlier, later = (
            Leader(brief, Settings(tests=("rail",)), secret="same", host="h1", record=record)
            for record in (lambda _: None, events.append)
        )
        reader, writer = await asyncio.open_connection("127.0.0.1", await earlier.listen("127.0.0.1", ()))
        taped, write = [], writer.write
        writer.write = lambda data: (taped.append(data), write(data))
        channel = Channel(reader, writer, leader=False, timeout_s=60)
        await channel.handshake("same")
        channel.send("hello", host="h2")
        assert await channel.receive() == {"kind": "welcome"}
        channel.close()

        port = await later.listen("127.0.0.1", ())
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.writelines(taped)
        assert b"welcome" not in await reader.read()
        writer.close()
        runners = asyncio.create_task(run_all(1, 2, port, "same"))
        await later.lead()
        later.dismiss()
        await runners

    asyncio.run(asyncio.wait_for(scene(), 120))
    assert {event["event"] for event in events} == {"started", "round", "measured", "done"}


def test_the_leader_raises_its_file_limit_or_says_what_to_set():
    script = (
        "import resource\n"
        "from ansible_collections.gpufleet.preflight.plugins.module_utils._node.process import need_files\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))\n"
        "need_files(900); print(resource.getrlimit(resource.RLIMIT_NOFILE)); need_files(2000)"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=ROOT / "collections", capture_output=True, text=True, check=False)
    assert done.stdout == "(1024, 1024)\n"
    assert "the hard limit is 1024. Raise nofile" in done.stderr
