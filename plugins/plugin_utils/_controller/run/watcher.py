"""Processes on the controller that follow one leader, from its launch to its end.

The watcher copies the leader's events into the journal as they happen, so that they outlive the leader and a Ctrl-C,
and its calls are the leader's sign that the controller is still there. It cannot be an Ansible task: launching a large
inventory takes longer than the leader's lease, and there may be more groups than forks.

In a soak, a silent leader is given up only when a witness has seen it go. Otherwise it is we who may be cut off.
"""

from __future__ import annotations

import itertools
import json
import os
import shlex
import signal
import time
from contextlib import suppress
from typing import Callable, NoReturn

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import last_lines
from ..._payload.coordination.event_log import MARKER
from ..._payload.coordination.lease import SOAK_LEASE_S
from .journal import Ending, Journal

Shell = Callable[[str], str]  # runs a command on the host and returns its output
_WITNESSES = 3


def start_watcher(journal: Journal, group: str, attempt: int, runner: Json, shell: Shell) -> None:
    _Watcher(journal, group, attempt, runner, shell).start()


def start_witness(journal: Journal, group: str, attempt: int, runner: Json, shell: Shell) -> None:
    """Unless the leader has enough of them."""
    for seat in range(_WITNESSES):
        with suppress(FileExistsError):
            journal.witnessed.path(group, attempt, seat).touch(exist_ok=False)
            _Witness(journal, group, attempt, runner, shell).start()
            return


class _Follower:
    """It counts seconds by ticks, so that the time for which this machine slept is held against nobody."""

    def __init__(self, journal: Journal, group: str, attempt: int, runner: Json, shell: Shell) -> None:
        self._journal, self._group, self._about = journal, group, (group, attempt)
        self._runner, self._shell = runner, shell
        self._trouble = ""

    def start(self) -> None:
        if os.fork() == 0:
            try:
                os.setsid()  # its own process group, so that it can end together with a stuck ssh
                signal.signal(signal.SIGALRM, lambda *__: self._tick())
                signal.setitimer(signal.ITIMER_REAL, 1, 1)
                self._work()
            finally:
                self._exit()

    def _work(self) -> None:
        raise NotImplementedError

    def _tick(self) -> None:
        raise NotImplementedError

    def _exit(self) -> NoReturn:
        os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    def _must_stop(self) -> bool:
        try:
            os.kill(self._journal.run.controller_pid, 0)
        except OSError:
            return True
        return not self._journal.folder.exists() or self._journal.stopped.has() or self._journal.seconds_left() < 0

    def _ask(self, question: str) -> Json | None:
        try:
            output = self._shell(shlex.join([*self._runner["follow"], question]))
            __, marker, reply = output.partition(MARKER)
            if not marker or "\n" not in reply:
                raise PreflightError(output)
            return dict(json.loads(reply.splitlines()[0]))
        except (PreflightError, ValueError) as error:  # an answer is cut short where the connection drops
            self._trouble = last_lines(str(error), 1)
            return None


class _Watcher(_Follower):
    _silent_s = 0

    def _work(self) -> None:
        try:
            self._end(self._follow())
        except BaseException as error:
            self._trouble = repr(error)
            self._end("lost")

    def _tick(self) -> None:
        self._silent_s += 1
        patience_s = self._journal.shared.host_timeout_s + 5
        if self._silent_s < patience_s:
            return
        may_be_us = self._journal.soak.has(self._group) and not self._journal.witnessed.has(*self._about)
        if may_be_us and self._silent_s < SOAK_LEASE_S + patience_s and not self._must_stop():
            self._journal.silent.put(*self._about, value=True)
            return
        self._trouble = self._trouble or f"it was silent for {self._silent_s} s"
        self._end("lost")

    def _end(self, how: str) -> NoReturn:
        with suppress(OSError):  # the journal goes when Ansible ends
            self._journal.ended.put(*self._about, value=Ending(how, self._trouble))
        self._exit()

    def _follow(self) -> str:
        orders: Json = {"offset": 0, "soak_ns": 0, "folder": self._runner["folder"]}
        for call in itertools.count():
            orders.update(call=call, stop=self._must_stop(), all_launched=self._journal.all_launched.has(*self._about))
            reply = self._ask(json.dumps(orders))
            if reply is None:
                time.sleep(1)
                continue
            self._silent_s, self._trouble = 0, ""
            self._journal.silent.path(*self._about).unlink(missing_ok=True)
            orders.update(
                offset=orders["offset"] + len(reply["lines"]), soak_ns=reply.get("soak_ns", orders["soak_ns"])
            )
            if ending := self._take_in([*reply.get("soaked", "").splitlines(), *reply["lines"].splitlines()]):
                return ending
            if orders["stop"] or not reply["alive"]:
                break
        self._trouble = f"its runner ended; see runner.log in {self._runner['folder']}"
        return "stopped" if orders["stop"] else "lost"

    def _take_in(self, lines: list[str]) -> str | None:
        """Returns how the leader has ended, if it has."""
        for event in map(json.loads, lines):
            if event["event"] in ("done", "cut_off"):
                return str(event["event"])
            if event["event"] == "crashed":
                log = f"{self._runner['folder']}/runner.log on {event['host']}"
                self._journal.stop(f"preflight itself failed with {event['why']}; see {log}")
                return "stopped"
            if line := self._journal.record(self._group, event):
                self._journal.from_leaders.append(values=[line])
        return None


class _Witness(_Follower):
    def _work(self) -> None:
        while True:
            time.sleep(1)
            reply = self._ask("runner") if self._journal.silent.has(*self._about) else None
            if reply and not reply["alive"]:
                self._journal.witnessed.put(*self._about, value=True)
                return

    def _tick(self) -> None:
        if self._must_stop() or self._journal.ended.has(*self._about):
            self._exit()
