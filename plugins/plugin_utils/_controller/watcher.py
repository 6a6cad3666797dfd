"""A process on the controller that follows one leader, from its launch to its end.

It copies the leader's events into the journal as they happen, so that they outlive the leader and a Ctrl-C, and
its calls are the leader's sign that the controller is still there. It cannot be an Ansible task: launching a large
inventory takes longer than the leader's lease, and there may be more groups than forks.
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

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.text import last_lines
from .._payload.coordination.event_log import MARKER
from .journal import Ending, Journal

Shell = Callable[[str], str]  # runs a command on the host and returns its output


def start_watcher(journal: Journal, group: str, attempt: int, runner: Json, shell: Shell) -> None:
    if os.fork() == 0:
        os.setsid()  # its own process group, so that it can end together with a stuck ssh
        _Watcher(journal, group, attempt, runner, shell).watch()


class _Watcher:
    def __init__(self, journal: Journal, group: str, attempt: int, runner: Json, shell: Shell) -> None:
        self._journal, self._group, self._attempt = journal, group, attempt
        self._runner, self._shell = runner, shell
        self._patience_s = journal.shared.host_timeout_s + 5
        self._trouble = f"it was silent for {self._patience_s:g} s"

    def watch(self) -> NoReturn:
        signal.signal(signal.SIGALRM, lambda *__: self._end("lost"))
        try:
            self._end(self._follow())
        except BaseException as error:
            self._trouble = repr(error)
            self._end("lost")

    def _end(self, how: str) -> NoReturn:
        with suppress(OSError):  # the journal goes when Ansible ends
            self._journal.ended.put(self._group, self._attempt, value=Ending(how, self._trouble))
        os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def _follow(self) -> str:
        offset, calls = 0, itertools.count()
        signal.setitimer(signal.ITIMER_REAL, self._patience_s)
        while True:
            stop = self._must_stop()
            all_launched = self._journal.all_launched.has(self._attempt)
            reply = self._ask({"call": next(calls), "offset": offset, "stop": stop, "all_launched": all_launched})
            if reply is None:
                time.sleep(1)
                continue
            signal.setitimer(signal.ITIMER_REAL, self._patience_s)
            offset += len(reply["lines"])
            for event in map(json.loads, reply["lines"].splitlines()):
                if event["event"] in ("done", "cut_off"):
                    return str(event["event"])
                if line := self._journal.record(self._group, event):
                    self._journal.progress.append(values=[line])
            if stop:
                return "stopped"
            if not reply["alive"]:
                self._trouble = f"its runner ended; see runner.log in {self._runner['folder']}"
                return "lost"

    def _must_stop(self) -> bool:
        try:
            os.kill(self._journal.run.controller_pid, 0)
        except OSError:
            return True
        return not self._journal.folder.exists() or self._journal.stopped.has() or self._journal.seconds_left() < 0

    def _ask(self, orders: Json) -> Json | None:
        try:
            output = self._shell(
                shlex.join([*self._runner["follow"], json.dumps({**orders, "folder": self._runner["folder"]})])
            )
            __, marker, reply = output.partition(MARKER)
            if not marker:
                raise PreflightError(output)
        except PreflightError as error:
            self._trouble = last_lines(str(error), 1)
            return None
        return dict(json.loads(reply.splitlines()[0]))
