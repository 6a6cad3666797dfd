"""When the rails' links drop. The kernel only counts, and the time tells a switch's fault from a cable's."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

from ....module_utils._core.facts import LinkDrops
from ....module_utils._node.interfaces import carrier_changes

_EVERY_S = 0.5
_MOST_TIMES = 20


class LinkWatch:
    def __init__(self, inspected: Mapping[str, int]) -> None:
        """`inspected` has each interface's `carrier_changes` from when it was seen to be up."""
        self._inspected = inspected
        self._drops: dict[str, LinkDrops] = {}
        self._look(at_s=None)
        self._watching = asyncio.create_task(self._watch())

    def so_far(self) -> dict[str, LinkDrops]:
        self._look(at_s=time.time())
        return dict(self._drops)

    async def _watch(self) -> None:
        while self._inspected:
            await asyncio.sleep(_EVERY_S)
            self._look(at_s=time.time())

    def _look(self, *, at_s: float | None) -> None:
        for name, before in self._inspected.items():
            changes = (carrier_changes(Path("/"), name) or before) - before
            count = (changes + 1) // 2  # going down is one change, and coming back another
            known = self._drops.get(name, LinkDrops(count=0, times_s=[]))
            if count > known["count"]:
                times_s = [*known["times_s"], at_s and round(at_s, 1)]
                self._drops[name] = LinkDrops(count=count, times_s=times_s[:_MOST_TIMES])
