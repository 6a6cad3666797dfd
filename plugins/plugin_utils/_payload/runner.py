"""One host's runner. It imports no torch itself, so it can always answer its leader and kill its workers."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys
import traceback
from typing import NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.settings import Settings
from ...module_utils._node.launch import answer, refusal
from ...module_utils._node.process import need_files
from .channel import Channel, ChannelClosedError, connect
from .fork_server import ForkServer
from .participant import Participant
from .pool import Pool
from .startup import UnfitError, check_container, check_torch


def run(*, lock_fd: int) -> NoReturn:
    """The job comes on standard input. The host's lock is held by keeping its descriptor open."""
    job = json.load(sys.stdin)
    signal.alarm(int(job["seconds_left"]) + 5)  # ends this process whatever else goes wrong, and with it the rest
    # Standard output is the launcher's pipe, and carries only the one answer.
    launcher = os.dup(1)
    os.dup2(2, 1)
    settings = Settings(**job["settings"])
    server = ForkServer(close_fds=(lock_fd, launcher), tests=settings.chosen_tests)
    pool = Pool(server, device_timeout_s=settings.device_timeout_s)
    try:
        # Not asyncio.run, which would wait for every task and thread to wind down.
        asyncio.new_event_loop().run_until_complete(_serve(job, pool, launcher))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


async def _serve(job: Json, pool: Pool, launcher: int) -> None:
    leader = None
    if job["lead"]:
        from .lease import LeasedLeader  # with all of the diagnosis, which the other runners can spare

        leader = LeasedLeader(job)
    address, port = job["leader_at"] or (job["address"], job["settings"].get("port", 0))
    try:
        need_files(len(job["lead"]["expected"]) if leader else 0)
        port = await leader.listen(address, port) if leader else port
        hello, timeout_s = {"host": job["member"]["name"]}, Settings(**job["settings"]).host_timeout_s
        channel = await connect(address, port, job["secret"], hello, timeout_s=timeout_s)
    except PreflightError as error:
        answer(launcher, refusal("setup.launch", str(error)))
        return
    except (OSError, ChannelClosedError, asyncio.TimeoutError) as error:
        doing = "listen on" if leader else "reach the leader at"
        said = f"cannot {doing} {address} port {port}: {str(error) or 'no answer'}"
        answer(launcher, refusal("setup.network", said))
        return
    answer(launcher, {"address": address, "port": port})
    following = asyncio.create_task(_follow(job, pool, channel))
    await (leader.lead() if leader else following)


async def _follow(job: Json, pool: Pool, channel: Channel) -> None:
    """Until the leader is gone, which is also how it says that all is done."""
    participants: list[Participant] = []

    async def start() -> None:
        try:
            settings = Settings(**job["settings"])
            await asyncio.to_thread(check_container, job, settings.probe_timeout_s)
            torch = await check_torch(pool, job["gpus"], settings.start_timeout_s) if settings.needs_torch else None
        except UnfitError as error:
            channel.send("unfit", check=error.check, message=str(error), component=error.component)
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            channel.send("unfit", check="setup.launch", message=f"The runner failed: {error!r}.", component=None)
        else:
            await pool.keep_spares(range(len(torch["gpus"]) if torch else 0))
            participants.append(Participant(job, pool, channel, torch))
            channel.send("ready", torch=torch)

    starting = asyncio.create_task(start())
    try:
        while True:
            message = await channel.receive()
            participants[0].handle(message)
    except ChannelClosedError:
        starting.cancel()
    finally:
        channel.close()
