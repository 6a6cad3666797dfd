"""What a leader asks of a host outside the trials."""

from __future__ import annotations

import asyncio
import ipaddress
import os

from ....module_utils._core.facts import Afterwards
from ....module_utils._core.job import Job
from ....module_utils._core.records import Json
from ....module_utils._core.settings import Settings
from .beacons import Beacons
from .hop_probes import HopProbes
from .link_watch import LinkWatch
from .load import Load
from .traffic_evidence import TrafficEvidence


class Questions:
    def __init__(self, job: Job, settings: Settings, load: Load, evidence: TrafficEvidence, links: LinkWatch) -> None:
        self._job, self._settings, self._load, self._evidence, self._links = job, settings, load, evidence, links
        self._beacons: Beacons  # once it is told to listen
        self._hop_probes = HopProbes(job.member.rails, secret=job.secret, ports=settings.ports)

    async def answer(self, question: Json) -> Json:
        kind = question["kind"]
        if kind == "call":
            timeout_s = self._settings.host_timeout_s / 2
            calls = (_why_unreachable(address, port, timeout_s) for address, port in question["endpoints"])
            return {"errors": await asyncio.gather(*calls)}
        if kind == "probe":
            return await self._hop_probes.answer(question)
        if kind == "heard":
            return {"heard": self._beacons.finish()}
        if kind == "wrap_up":
            return {"after": await self._after(is_last=True)}
        if kind == "read":
            await asyncio.sleep(float(question["wait_s"]))
            return self._load.reading(await self._after(is_last=False))
        if kind == "listen":
            rails, secret, port = self._job.member.rails, self._job.secret, int(question["port"])
            self._beacons = Beacons(rails, secret=secret, group=question["group"], port=port, number=question["own"])
        elif kind == "domain":
            self._evidence.nvlink_domain = set(question["hosts"])
        elif kind == "beacon":
            self._beacons.send()
        elif kind == "load":
            await self._load.start()
        elif kind == "unload":
            await self._load.stop()
        return {}

    async def _after(self, *, is_last: bool) -> Afterwards:
        after = await asyncio.to_thread(self._evidence.after, self._settings.probe_timeout_s, is_last=is_last)
        return {**after, "link_drops": self._links.so_far()}


async def _why_unreachable(address: str, port: int, timeout_s: float) -> str | None:
    try:
        __, writer = await asyncio.wait_for(
            asyncio.open_connection(str(ipaddress.ip_address(address)), port), timeout_s
        )
    except asyncio.TimeoutError:
        return f"no answer in {timeout_s:g} s"
    except OSError as error:
        return os.strerror(error.errno) if error.errno else str(error)
    writer.close()
    return None
