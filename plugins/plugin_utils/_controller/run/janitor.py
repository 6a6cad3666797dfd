"""Detached processes that clean up after a run, however the controller ends."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import syslog
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json

_TRIES, _BETWEEN_TRIES_S = 30, 20  # a scheduler that is being restarted takes minutes
_NOTE = ".janitor-{}.jsonl"


@dataclass(frozen=True)
class Duty:
    task: str  # what is to be done, as in "could not ..."
    loan: Json | None = None  # what a later run needs to do it instead


@dataclass(frozen=True)
class Failure:
    """A duty that its janitor has not done."""

    note: Path
    duty: Duty
    error: str
    is_still_trying: bool

    def sentence(self) -> str:
        sentence = f"After an interrupted run, we could not {self.duty.task}: {self.error.rstrip('.')}."
        return f"{sentence} We are still trying." if self.is_still_trying else sentence


def start_janitor(controller_pid: int, clean_up: Callable[[], None], reports: Path, duty: Duty) -> str:
    """It gives back what a run has taken from a scheduler.

    Returns its note, which is to be deleted once all has been given back. The note is written first, and the janitor
    keeps it locked. So a note that nobody locks shows a duty that was not done, even after a power cut.
    """
    note = reports.absolute() / _NOTE.format(os.urandom(4).hex())
    descriptor = _open_to_lock(note)
    _try_lock(descriptor, fcntl.LOCK_EX)
    try:
        _add_line(descriptor, vars(duty))
    except OSError as error:
        raise PreflightError(f"cannot write {note}: {error.strerror}.") from None

    def unless_dismissed() -> None:
        for __ in range(_TRIES):
            if not note.exists():
                return
            try:
                clean_up()
            except Exception as error:
                syslog.syslog(syslog.LOG_ERR, f"gpufleet.preflight could not {duty.task}: {error}")
                with suppress(OSError):  # a full disk must not end the tries
                    _add_line(descriptor, {"error": str(error) or repr(error)})
                time.sleep(_BETWEEN_TRIES_S)
            else:
                note.unlink(missing_ok=True)

    when_either_is_gone(controller_pid, note, unless_dismissed, keep=descriptor)
    os.close(descriptor)
    return str(note)


def janitors_failures(reports: Path) -> Iterator[Failure]:
    for note in sorted(reports.glob(_NOTE.format("*"))):
        # A note may be dismissed, or still be empty, as we look.
        with suppress(FileNotFoundError, ValueError), note.open() as stream:
            is_alive = _try_lock(stream.fileno(), fcntl.LOCK_SH) is not True
            first, *errors = map(json.loads, stream)
            if errors:
                yield Failure(note, Duty(**first), errors[-1]["error"], is_alive)
            elif not is_alive and note.exists():
                yield Failure(note, Duty(**first), "the process that was to do so was killed too", is_alive)


def lock_while_running(controller_pid: int, path: Path) -> bool:
    """False if another run has the lock. Ansible's workers end with their task, so a detached process holds it."""
    descriptor = _open_to_lock(path)
    is_ours = _try_lock(descriptor, fcntl.LOCK_EX) is not False
    if is_ours:
        when_either_is_gone(controller_pid, path, lambda: None, keep=descriptor)
    os.close(descriptor)
    return is_ours


def _open_to_lock(path: Path) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)
    except OSError as error:
        raise PreflightError(f"preflight_report_dir: cannot write {path}: {error.strerror}.") from None


def _try_lock(descriptor: int, kind: int) -> bool | None:
    """None on a file system that has no locks, as Lustre may be mounted."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def _add_line(descriptor: int, record: Json) -> None:
    os.write(descriptor, f"{json.dumps(record)}\n".encode())


def when_either_is_gone(pid: int, path: Path, work: Callable[[], None], *, keep: int | None = None) -> None:
    """Returns at once. The process that waits has no terminal, so a failure of `work` goes to the system log.

    Of our open files, it has only `keep`.
    """
    if os.fork():
        return
    try:
        _detach(keep)
        while path.exists() and is_running(pid):
            time.sleep(0.1)
        work()
    except Exception as error:
        syslog.syslog(syslog.LOG_ERR, f"gpufleet.preflight could not clean up after process {pid}: {error!r}")
    finally:
        os._exit(0)


def _detach(keep: int | None) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):  # systemd and Slurm send them to all at once
        signal.signal(number, lambda *__: None)
    # Whoever reads our output or sockets would wait for this process too.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor != keep:
            os.dup2(nothing, descriptor)


def is_running(pid: int) -> bool:
    """One that was killed stays a zombie until its parent asks."""
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
