"""One host's side of a direct launch: what Ansible's modules would do there."""

from __future__ import annotations

import asyncio
import sys

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.facts import Facts
from ...module_utils._core.job import Job
from ...module_utils._core.rails import every_nic
from ...module_utils._core.records import Json, Member, Rail, from_json
from ...module_utils._core.settings import split_settings, whole_settings
from ...module_utils._core.text import printable
from ...module_utils._node.env_files import write_env_files
from ...module_utils._node.inspection import inspect_this_host
from ...module_utils._node.launch import digest_of, stage, start_runner
from ...module_utils._node.runner_answer import failed_step
from .._controller.run.job import environments_of, hardware_of, launch_of
from .._payload.coordination.channel import Channel, connect
from .._profiles.render import env_files, render
from .._schedulers import KUBERNETES
from .carried import own_code, with_files
from .placement import PODS, Placement
from .rendezvous import Note
from .succession import Seat, Succession
from .termination import leave_last_words


class Agent:
    def __init__(self, place: Placement, values: Json) -> None:
        self._place = place
        self._shared, self._own = split_settings(values)
        self._settings = whole_settings(self._shared, self._own)
        self.succession = Succession()

    async def call(self, note: Note) -> Channel:
        place = self._place
        hello = {"host": place.host, "rank": place.rank, "tasks": place.local_tasks}
        hello.update(switch=place.switch, block=place.block)
        return await connect(note.address, note.port, note.secret, hello, timeout_s=self._settings.host_timeout_s)

    async def serve(self, channel: Channel, note: Note) -> int:
        """Returns the exit code. Ending any sooner would have torchrun and mpirun end all other hosts."""
        facts = await self._inspect(channel)
        while (order := await channel.receive())["kind"] != "verdict":
            if order["kind"] == "successors":
                self.succession.coordinator = from_json(Seat, order["coordinator"])
                self.succession.successors = [from_json(Seat, seat) for seat in order["successors"]]
            elif facts:
                channel.send("prepared", **await asyncio.to_thread(self._prepare, facts, order, note, channel.peer))
        if self._place.scheduler == KUBERNETES or self._place.started_by == PODS:  # each pod has a log of its own
            leave_last_words(order["last_words"])
            for line in order["lines"] if note.host != self._place.host else ():
                print("\n".join(map(printable, line.splitlines())), flush=True)
        return int(order["code"])

    async def _inspect(self, channel: Channel) -> Facts | None:
        try:
            facts = await asyncio.to_thread(
                inspect_this_host,
                timeout_s=self._settings.probe_timeout_s,
                management_interface=self._settings.management_interface,
                reached_at=channel.address,
                python=self._settings.python or (None if self._settings.launcher else sys.executable),
                launcher=self._settings.launcher,
            )
        except (PreflightError, OSError) as error:
            channel.send("inspected", **failed_step("setup.inspect", str(error)))
            return None
        channel.send("inspected", facts=facts)
        return facts

    def _prepare(self, facts: Facts, order: Json, note: Note, leader_address: str) -> Json:
        """The environment is rendered here, from this host's own settings and devices, and not taken from outside."""
        settings = self._settings
        try:
            profile = render(settings.profile, facts, _own_rails(facts, order["rails"]), settings.env)
            written = {} if settings.tune else write_env_files(**env_files(profile, settings), check_mode=False)
        except (PreflightError, OSError) as error:
            return failed_step("setup.profile", f"cannot write the environment files: {error}")
        files = {key: written.get(key) for key in ("env_file", "conf_file")}
        if not order["member"]:
            return {"files": files}
        payload, member = own_code(), Member.load(order["member"])
        job = Job(
            member=member,
            hardware=hardware_of(facts, member),
            profile=profile,
            shared_settings=self._shared,
            own_settings=self._own,
            launch=launch_of(settings, name=f"direct-{self._place.key}", payload_digest=digest_of(payload)),
            secret=note.secret,
            seconds_left=float(order["seconds_left"]),
            leader_at=(leader_address, int(order["port"])),
            environments=environments_of(settings, profile),
        )
        try:
            job = with_files(job, settings)
            return {**start_runner(job, stage(job.launch, payload)), "files": files}
        except (PreflightError, OSError) as error:
            return {**failed_step("setup.launch", f"cannot start the runner: {error}"), "files": files}


def _own_rails(facts: Facts, listed: list[Json]) -> list[Rail]:
    rails = [from_json(Rail, rail) for rail in listed]
    own = {(nic.device, nic.port, nic.netdev) for nic in every_nic(facts)}
    devices = {nic.device for nic in every_nic(facts)}
    for rail in rails:
        if rail.present and ((rail.device, rail.port, rail.netdev) not in own or not devices.issuperset(rail.bundled)):
            raise PreflightError("the coordinator named a NIC that this host lacks.")
    return rails
