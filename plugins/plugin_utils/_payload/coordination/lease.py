"""A leader that Ansible has launched goes on only while the controller keeps calling."""

from __future__ import annotations

import asyncio
import time
from pathlib import Path

from ....module_utils._core.job import Brief
from ....module_utils._core.records import Json
from ....module_utils._core.settings import RunSettings
from .event_log import EventLog
from .leader import Leader

LEASE_S = 20.0
SOAK_LEASE_S = 600.0  # days of work must outlast a VPN that drops


class LeasedLeader(Leader):
    def __init__(self, brief: Brief, settings: RunSettings, *, secret: str, host: str) -> None:
        self._events = EventLog(Path.cwd())
        super().__init__(brief, settings, secret=secret, host=host, record=self._events.write)

    async def lead(self) -> None:
        """Returns when all is measured, or when the controller says stop or is gone."""
        tasks = [asyncio.create_task(super().lead()), asyncio.create_task(self._heed_controller())]
        done, __ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        try:
            done.pop().result()
        except (OSError, MemoryError):  # the host's trouble, so another may lead
            raise
        except Exception as error:  # ours, which the next leader would meet too
            self._events.write({"event": "crashed", "host": self._host, "why": repr(error)})
            raise

    def _lease_s(self) -> float:
        return max(SOAK_LEASE_S if self.is_soaking else LEASE_S, 2 * self._settings.host_timeout_s)

    async def _heed_controller(self) -> None:
        last: Json = {}
        heard_at = time.monotonic()
        while time.monotonic() - heard_at < self._lease_s():
            orders = self._events.orders()
            if orders != last:
                last, heard_at = orders, time.monotonic()
                self.all_launched = orders["all_launched"]
                if orders["stop"]:
                    return
            await asyncio.sleep(0.1)
