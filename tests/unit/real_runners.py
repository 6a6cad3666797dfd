"""Real runners and their workers on loopback, as if on several hosts, under the real leader and judge."""

import asyncio
import os
import resource
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Brief, Hardware, Job
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import (
    Measurement,
    RenderedProfile,
    Startup,
    from_json,
    to_text,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import whole_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.job import launch_of
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.zipapp import build_payload
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.leader import Leader

_MOST_S = 240


@dataclass
class Ran:
    measurements: list
    startups: dict


def start_runner(folder, member, port, settings, *, vendor=None, env=None, open_files=None):
    """`open_files` is the soft and the hard limit of its login."""
    job = Job(
        member=member,
        hardware=Hardware("127.0.0.1", (), {rail.label: vendor for rail in member.rails}, {}, (), None),
        profile=RenderedProfile("loopback", "Socket", env={}, rail_env={rail.label: {} for rail in member.rails}),
        shared_settings=settings,
        own_settings={},
        launch=launch_of(whole_settings(settings, {}), name="test", payload_digest=""),
        secret="secret",
        seconds_left=_MOST_S,
        leader_at=("127.0.0.1", port),
    )
    home = folder / member.name
    home.mkdir(exist_ok=True)
    (home / "payload.pyz").write_bytes(build_payload())
    runner = subprocess.Popen(  # past the first stage, whose lock allows one runner on a machine
        [sys.executable, home / "payload.pyz", "run", "0"],
        cwd=home,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        preexec_fn=open_files and (lambda: resource.setrlimit(resource.RLIMIT_NOFILE, open_files)),  # noqa: PLW1509
    )
    with runner.stdin:
        runner.stdin.write(to_text(job).encode())
    return runner


def run_group(folder, group, settings, by_host):
    """`by_host` has the options of `start_runner`."""
    events = []

    async def lead():
        brief = Brief(group, tuple(member.name for member in group.members))
        leader = Leader(brief, whole_settings(settings, {}), secret="secret", host="", record=events.append)
        port = await leader.listen("127.0.0.1", ())
        with ExitStack() as stack:
            for member in group.members:
                runner = stack.enter_context(start_runner(folder, member, port, settings, **by_host[member.name]))
                stack.callback(runner.kill)
            await asyncio.wait_for(leader.lead(), _MOST_S)
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=5)  # until it sees them gone

    asyncio.run(lead())
    return Ran(
        [from_json(Measurement, item) for event in events for item in event.get("measurements", ())],
        {event["host"]: from_json(Startup, event["startup"]) for event in events if event["event"] == "started"},
    )
