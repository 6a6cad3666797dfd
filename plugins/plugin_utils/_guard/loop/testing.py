"""A test of the job's hosts: a direct launch in a step of its own, which leaves the loop a note of its report."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ..clock import TICK_S, Clock
from ..host.testing import LOST_NOTE, REFUSAL_NOTE, REPORT_NOTE
from ..notes import read_note, write_note
from ..orders import TEST, Orders
from .allocation import Allocation, Step
from .console import Console

_LAST_REPORT_S = 10


async def run_test(allocation: Allocation, console: Console, hosts: Sequence[str], lost: Mapping[str, str]) -> Path:
    """Returns the run's folder. The `lost` hosts are reported without being tested."""
    name = f"test-{os.urandom(3).hex()}"
    notes = allocation.orders.work_folder / name
    notes.mkdir()
    write_note(notes / LOST_NOTE, dict(lost))
    step = await allocation.start(name, hosts, allocation.own_command(TEST, name), uses_gpus=True)
    step.on_output = partial(console.write, 1)
    try:
        return await _wait_for_the_report(allocation.orders, step, notes, len(hosts))
    except asyncio.CancelledError:
        await step.signal(signal.SIGTERM)
        await step.wait(_LAST_REPORT_S)
        raise
    finally:
        await step.end()


async def _wait_for_the_report(orders: Orders, step: Step, notes: Path, tasks: int) -> Path:
    """The step's end is no sign to wait for: it does not come while a host is lost."""
    clock = Clock()
    longest_s = 2 * (orders.settings.whole_timeout_s + orders.settings.join_timeout_s)
    while clock.now_s() < longest_s:
        has_ended = step.has_ended
        if note := await asyncio.to_thread(read_note, notes / REPORT_NOTE):
            return Path(note["folder"])
        refusals = sorted(notes.glob(f"{REFUSAL_NOTE}*"), key=os.path.getmtime)
        if 2 * len(refusals) >= tasks or (refusals and has_ended):
            raise PreflightError((read_note(refusals[0]) or {})["why"])
        if has_ended:
            raise PreflightError(f"the test's step ended without a report: {step.last_words}")
        await asyncio.sleep(2 * TICK_S)
    raise PreflightError("the test did not end in time.")
