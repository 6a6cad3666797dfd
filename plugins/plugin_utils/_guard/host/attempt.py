"""The two processes that an attempt's step has on each host, above the user's command.

Both adopt the orphans below them, so when either is killed the other leaves nothing running. They also tell how a
signal came. Depending on its ProctrackType, Slurm signals only the outer one, or every process. If the inner one has
got the signal too, so has the command, and it is not passed on.
"""

from __future__ import annotations

import asyncio
import os
import signal
import traceback
from contextlib import suppress
from typing import NoReturn

from ....module_utils._node.process import adopt_orphans, end_descendants
from .. import signals
from ..orders import Orders
from .task import Task


def run_attempt(orders: Orders, number: int) -> NoReturn:
    adopt_orphans()
    relayed, relay = os.pipe()

    def pass_inward(signal_number: int, __: object) -> None:
        with suppress(OSError):
            os.write(relay, bytes([signal_number]))

    for each in signals.PASSED_ON:
        signal.signal(each, pass_inward)
    inner = os.fork()
    if inner == 0:
        os.close(relay)
        _inner(orders, number, relayed)
    os.waitpid(inner, 0)
    end_descendants()
    os._exit(0)  # the loop has the command's code; any other would only make srun print errors


def _inner(orders: Orders, number: int, relayed: int) -> NoReturn:
    try:
        os.setsid()
        adopt_orphans()
        task = Task(orders, number, os.environ["SLURMD_NODENAME"])
        # Not asyncio.run, which would wait for a thread that hangs in the shared folder.
        asyncio.new_event_loop().run_until_complete(task.run(relayed))
    except Exception:
        traceback.print_exc()
    finally:
        end_descendants()
        os._exit(0)
