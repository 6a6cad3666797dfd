"""One host's runner. It imports no torch itself, so it can always answer its leader and kill its workers."""

from __future__ import annotations

import asyncio
import json
import os
import resource
import signal
import sys
import traceback
from contextlib import ExitStack
from dataclasses import replace
from typing import NoReturn

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.job import Job
from ....module_utils._core.records import Startup
from ....module_utils._core.settings import Settings, whole_settings
from ....module_utils._core.spec import Kind
from ....module_utils._node.ports import listening_socket
from ....module_utils._node.process import need_files
from ....module_utils._node.runner_answer import answer, failed_step
from ..coordination.channel import Channel, ChannelClosedError, connect
from .fork_server import ForkServer
from .link_watch import LinkWatch
from .pool import Pool
from .program_folders import remove_program_folders
from .startup import look_around
from .trials import HostTrials


def run(*, lock_fd: int) -> NoReturn:
    """The job comes on standard input. The host's lock is held by keeping its descriptor open."""
    job = Job.load(json.load(sys.stdin))
    signal.alarm(int(job.seconds_left) + 5)  # ends this process whatever else goes wrong, and with it the rest
    # Standard output leads to whoever started us, and carries only the one answer.
    answer_fd = os.dup(1)
    os.dup2(2, 1)
    settings = whole_settings(job.shared_settings, job.own_settings)
    need_files(0)  # before the fork: any worker may hold a trial's store, with a connection from every rank
    server = ForkServer(close_fds=(lock_fd, answer_fd), specs=settings.specs)
    pool = Pool(server, device_timeout_s=settings.device_timeout_s)
    try:
        # Not asyncio.run, which would wait for every task and thread to wind down.
        asyncio.new_event_loop().run_until_complete(_serve(job, settings, pool, answer_fd))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    remove_program_folders()  # under Slurm, their sweeper may be killed with the step
    os._exit(0)


async def _serve(job: Job, settings: Settings, pool: Pool, answer_fd: int) -> None:
    leader = None
    if job.lead:
        from ..coordination.lease import LeasedLeader  # with all of the diagnosis, which the other runners can spare

        leader = LeasedLeader(job.lead, settings, secret=job.secret, host=job.member.name)
    address, port = job.leader_at or (job.hardware.address, settings.port)
    try:
        need_files(len(job.lead.expected) if job.lead else 0)
        port = await leader.listen(address, settings.leader_ports) if leader else port
        hello = {"host": job.member.name}
        channel = await connect(address, port, job.secret, hello, timeout_s=settings.host_timeout_s)
    except PreflightError as error:
        answer(answer_fd, failed_step("setup.launch", str(error)))
        return
    except (OSError, ChannelClosedError, asyncio.TimeoutError) as error:
        doing = "listen on" if leader else "reach the leader at"
        said = f"cannot {doing} {address} port {port}: {str(error) or 'no answer'}"
        answer(answer_fd, failed_step("setup.network", said))
        return
    answer(answer_fd, {"address": address, "port": port})
    following = asyncio.create_task(_follow(job, settings, pool, channel))
    await (leader.lead() if leader else following)


async def _follow(job: Job, settings: Settings, pool: Pool, channel: Channel) -> None:
    """Until the leader is gone, which is also how it says that all is done."""
    closing = ExitStack()
    closing.callback(channel.close)

    async def start() -> HostTrials:
        links, listening = LinkWatch(job.hardware.carrier_changes), None
        try:
            if any(spec.kind is not Kind.DEVICE for spec in settings.specs):
                # The kernel completes a connection by itself, which is all that a caller asks.
                listener = closing.enter_context(listening_socket(job.hardware.address, settings.ports))
                listening = listener.getsockname()[:2]
            found = _with_open_files(await look_around(job, settings, pool), job, settings)
        except Exception as error:  # the leader must hear of it, or it would wait for ever
            found = Startup(crash=repr(error))
        if not found.gpu_errors:
            await pool.keep_spares(range(len(found.gpus_seen)))
        channel.send("started", startup=vars(found), listening=listening)
        return HostTrials(job, settings, pool, channel, found.torch, links)

    starting = asyncio.create_task(start())
    try:
        while True:
            message = await channel.receive()
            (await starting).handle(message)
    except ChannelClosedError:
        starting.cancel()
    finally:
        closing.close()


def _with_open_files(found: Startup, job: Job, settings: Settings) -> Startup:
    """Only the leader knows all of the group's ranks, so each host tells its share of the connections."""
    on_sets = [spec for spec in settings.specs if spec.kind in (Kind.SET, Kind.HOP) and not spec.launch]
    if not any("all" in settings.hosts_per_trial(spec) for spec in on_sets):
        return found
    each_rank = 1  # to the store
    if not job.hardware.gpus:
        each_rank += len(job.member.rails)  # gloo connects every two ranks on every rail
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return replace(found, open_files=hard_limit, connections=job.member.ranks * each_rank)
