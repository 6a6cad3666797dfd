"""One host's side of a test: a direct launch that leaves notes for the loop."""

from __future__ import annotations

import signal
import socket
from typing import NoReturn

from ..._direct.caller import Caller
from ..._direct.main import launch_with
from .. import signals
from ..notes import read_note, write_note
from ..orders import Orders

LOST_NOTE, REPORT_NOTE, REFUSAL_NOTE = "lost", "report", "refused-"


def take_part_in_test(orders: Orders, name: str) -> NoReturn:
    notes = orders.work_folder / name
    for number in signals.WARNING:
        signal.signal(number, signal.SIG_IGN)
    caller = Caller(
        on_refusal=lambda why: write_note(notes / f"{REFUSAL_NOTE}{socket.gethostname()}", {"why": why}),
        on_report=lambda folder: write_note(notes / REPORT_NOTE, {"folder": str(folder)}),
        lost=read_note(notes / LOST_NOTE) or {},
    )
    launch_with(orders.values, caller)
