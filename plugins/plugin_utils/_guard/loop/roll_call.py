"""Which hosts can start a step.

srun gives up a whole step for one host that cannot, and Slurm takes minutes to notice that a host is down.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence

from ....module_utils._core.errors import PreflightError
from ..clock import TICK_S, Clock
from .allocation import Allocation, Step

_TOGETHER_S = 2
_MOST_AT_ONCE = 64


async def answering(allocation: Allocation, hosts: Sequence[str], *, patience_s: float) -> list[str]:
    """All are asked in one step. Those that do not answer soon are asked again, each in a step of its own."""
    heard: set[str] = set()
    together = await _ask(allocation, hosts, heard)
    await _wait(together, hosts, heard, _TOGETHER_S)
    turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def ask_alone(host: str) -> None:
        async with turns:
            if host not in heard:
                step = await _ask(allocation, [host], heard)
                await _wait(step, [host], heard, patience_s)
                await step.end(patience_s=_TOGETHER_S if host in heard else 0)

    await asyncio.gather(*map(ask_alone, set(hosts) - heard))
    await together.end(patience_s=_TOGETHER_S if heard.issuperset(hosts) else 0)
    if not heard:
        raise PreflightError(f"srun cannot start a step on any host of the job: {together.last_words}")
    return [host for host in hosts if host in heard]


async def _ask(allocation: Allocation, hosts: Sequence[str], heard: set[str]) -> Step:
    label = f"roll-call-{os.urandom(3).hex()}"
    step = await allocation.start(label, hosts, ["printenv", "SLURMD_NODENAME"], uses_gpus=False)
    said = bytearray()

    def hear(chunk: bytes) -> None:
        said.extend(chunk)
        lines = said.decode(errors="replace").split("\n")[:-1]
        heard.update(set(lines) & set(hosts))

    step.on_output = hear
    return step


async def _wait(step: Step, hosts: Sequence[str], heard: set[str], patience_s: float) -> None:
    clock = Clock()
    while not heard.issuperset(hosts) and not step.has_ended and clock.now_s() < patience_s:
        await asyncio.sleep(TICK_S / 4)
