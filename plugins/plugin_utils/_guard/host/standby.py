"""A standby's side: wait until the loop falls silent, and then claim its place.

The loop sends a line each second through srun, which the standby echoes. When the loop's process ends, so does that
input, and the standby leaves. Silence without an end means that the loop's host is lost.
"""

from __future__ import annotations

import os
import select
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ..._schedulers.slurm.steps import shares_of
from .. import signals
from ..notes import read_note
from ..orders import Orders

BEAT_S = 1.0


def ticket_of(orders: Orders, host: str) -> Path:
    return orders.work_folder / f"standby-{orders.term}-{host}"


def _claim_of(orders: Orders) -> Path:
    return orders.work_folder / f"term-{orders.term + 1}"


def is_taken_over(orders: Orders) -> bool:
    with suppress(OSError):  # a shared folder that fails for a moment changes nothing
        return _claim_of(orders).name in os.listdir(orders.work_folder)
    return False


def stand_by(orders: Orders) -> Orders | None:
    """Returns the orders with which this process is now the loop, or None if it is not needed."""
    for number in signals.WARNING:
        signal.signal(number, signal.SIG_IGN)
    host = os.environ["SLURMD_NODENAME"]
    silent_beats = 0  # counted and not timed, because Slurm may suspend the whole job
    while True:
        if select.select([0], [], [], BEAT_S)[0]:
            if not os.read(0, 4096):
                return None
            os.write(1, b"\n")
            silent_beats = 0
        elif silent_beats * BEAT_S < 2 * orders.settings.host_timeout_s:
            silent_beats += 1
        elif _is_in_the_job(orders.job, host) and not select.select([0], [], [], 0)[0]:
            return _claim(orders, host)


def _is_in_the_job(job: str, host: str) -> bool:
    """If Slurm does not answer either, it is this host that is cut off."""
    with suppress(PreflightError):
        return host in shares_of(job)
    return False


def _claim(orders: Orders, host: str) -> Orders | None:
    if read_note(ticket_of(orders, host)) is None:
        return None
    try:
        _claim_of(orders).mkdir()
    except FileExistsError:
        return None
    _leave_the_step(orders)
    return replace(orders, term=orders.term + 1)


def _leave_the_step(orders: Orders) -> None:
    """Its output led through the lost host, and its variables would shape the steps that this process starts."""
    output = orders.open_output()
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    for name in slurm_variables():
        del os.environ[name]
    os.environ.update(orders.slurm_env)


def slurm_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("SLURM_")}
