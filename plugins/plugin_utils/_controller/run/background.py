"""Let a host's inspection go on after its Ansible worker has ended, so that a slow host does not hold a fork.

The worker waits for a moment first, in which a login is over. So Ansible's forks still limit how many logins happen at
once, which a jump host needs. What the step finds goes to the journal, as it always does.
"""

from __future__ import annotations

import fcntl
import json
import math
import os
import select
import signal
from pathlib import Path
from typing import BinaryIO, Callable, NoReturn

from ....module_utils._core.records import Json
from .deadline import deadline

_MOST_AT_ONCE = 64  # each is a process on the controller
_MOMENT_S = 1.0


def _seats(folder: Path) -> list[Path]:
    """A step holds the lock of one. The kernel frees it however the step ends."""
    return [folder / f"seat-{number}" for number in range(_MOST_AT_ONCE)]


def _free_seat(folder: Path) -> BinaryIO | None:
    for path in _seats(folder):
        try:
            seat = path.open("ab")
        except OSError:  # the disk is full
            return None
        try:
            fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            seat.close()
        else:
            return seat
    return None


def result_if_quick(folder: Path, step: Callable[[], Json]) -> Json | None:
    """None where the step goes on. With no seat free, this process takes the whole step itself."""
    seat = _free_seat(folder)
    if seat is None:
        return step()
    reading, writing = os.pipe()
    leads_a_group = os.getpgrp() == os.getpid()
    with seat:
        if os.fork() == 0:
            os.close(reading)
            _take_step(step, writing, leads_a_group=leads_a_group)
    os.close(writing)
    with open(reading, "rb") as pipe:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        answer = pipe.readline() if poller.poll(_MOMENT_S * 1000) else b""
    return dict(json.loads(answer)) if answer.endswith(b"\n") else None


def _take_step(step: Callable[[], Json], writing: int, *, leads_a_group: bool) -> NoReturn:
    try:
        if leads_a_group:  # as the worker does, so that a deadline can end a stuck ssh
            os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        answer = json.dumps(step(), default=str)
        with open(writing, "w", encoding="ascii") as pipe:
            pipe.write(answer + "\n")
    finally:
        os._exit(0)


def wait_for_all(folder: Path) -> None:
    """Each step has a deadline of its own."""
    with deadline(math.inf):  # it ends this process if the controller is killed
        for path in filter(Path.exists, _seats(folder)):
            with path.open("ab") as seat:
                fcntl.flock(seat, fcntl.LOCK_EX)
