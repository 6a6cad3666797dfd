"""Run probes so that one that hangs stops neither the others nor this program."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from typing import Any, Callable, NoReturn

from .._core.errors import PreflightError, ToolFailedError
from .._core.facts import NotRun
from .._core.records import Json

GRACE_S = 1.5  # for the counters' window, and for a probe to end the tool that it started


def run_probes(
    probes: Mapping[str, Callable[[], Any]], timeout_s: float, *, grace_s: float = 0
) -> tuple[Json, list[NotRun]]:
    """Side by side. `grace_s` is time for a probe to end the tool that it started."""
    found: Json = {}
    failed: dict[str, NotRun] = {}

    def run(name: str) -> None:
        try:
            found[name] = probes[name]()
        except subprocess.TimeoutExpired:
            pass
        except OSError as error:
            reason = f"{error.filename or 'its source'} cannot be read: {(error.strerror or 'no reason').lower()}"
            failed[name] = NotRun(probe=name, reason=reason, hung=False)
        except ToolFailedError as error:
            failed[name] = NotRun(probe=name, reason=str(error), hung=False, tool_failed=True)
        except Exception as error:  # or it would be taken for a hang
            failed[name] = NotRun(probe=name, reason=str(error), hung=False)

    # A read that is stuck in a driver cannot be interrupted, so only a daemon thread can be abandoned.
    threads = [threading.Thread(target=run, args=(name,), daemon=True) for name in probes]
    deadline = time.monotonic() + timeout_s + grace_s
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    answers = dict(found)
    not_run = [
        failed.get(name) or NotRun(probe=name, reason=f"no answer in {timeout_s:g} s", hung=True)
        for name in probes
        if name not in answers
    ]
    return answers, not_run


def in_a_child(work: Callable[[], Any], timeout_s: float) -> Any:
    advice = "Look for a folder of PATH whose automount never completes"
    return Child(work).answer(timeout_s, f"the inspection did not end in {timeout_s:g} s. {advice}")


class Child:
    """Starts `work`, whose result must fit in JSON.

    A process cannot exit while one of its threads is stuck in the kernel, and its pipes stay open, for which SSH
    and launchers wait. So the work is done by a child that holds none of our files, and that we can leave behind.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self._reading, writing = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _answer_and_exit(work, writing)
        os.close(writing)

    def answer(self, timeout_s: float, if_late: str) -> Any:
        with open(self._reading, "rb") as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            has_answered = bool(poller.poll(timeout_s * 1000))
            line = pipe.readline() if has_answered else b""
        if not has_answered:
            os.kill(self._pid, signal.SIGKILL)
        threading.Thread(target=os.waitpid, args=(self._pid, 0), daemon=True).start()
        if not has_answered:
            raise PreflightError(if_late)
        if not line.endswith(b"\n"):
            raise PreflightError("the inspecting process died without an answer")
        answer = json.loads(line)
        if "error" in answer:
            raise PreflightError(answer["error"])
        return answer["result"]


def _answer_and_exit(work: Callable[[], Any], writing: int) -> NoReturn:
    try:
        _let_go_of_files(but=writing)
        try:
            answer = {"result": work()}
        except Exception as error:
            answer = {"error": str(error) or repr(error)}
        with open(writing, "w", encoding="ascii") as pipe:
            pipe.write(json.dumps(answer) + "\n")
    finally:
        os._exit(0)


def _let_go_of_files(*, but: int) -> None:
    """Each number stays taken, since objects that we have inherited may still use it or close it."""
    signal.set_wakeup_fd(-1)
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/proc/self/fd")):
        if number not in (but, nothing):
            os.dup2(nothing, number, inheritable=False)
