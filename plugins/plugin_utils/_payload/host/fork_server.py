"""A process that imports torch once and forks workers from it, 50 times faster than a fresh Python starts.

It must stay single-threaded, hold no network socket, and run no tensor operation or GPU query:
each of those spoils its children.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from ....module_utils._core.job import Environment
from ....module_utils._core.records import Json
from ....module_utils._core.spec import Spec
from ....module_utils._node.process import die_with_parent


class ForkServer:
    def __init__(self, *, close_fds: tuple[int, ...], specs: Collection[Spec]) -> None:
        """Call this before any thread or socket exists."""
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        parent = os.getpid()
        if os.fork() == 0:
            try:
                die_with_parent(parent)
                self._control.close()
                for descriptor in close_fds:
                    os.close(descriptor)
                _preload(specs)
                _serve(theirs)
            finally:
                os._exit(1)
        theirs.close()

    def spawn(self, number: int, env: Environment, *, execute: bool) -> socket.socket:
        """Returns the line to the new worker."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # if the server has died, the line is closed and the caller sees that
            order = json.dumps({"number": number, "env": dict(env), "execute": execute}).encode()
            socket.send_fds(self._control, [order], [theirs.fileno()])
        return ours

    def kill(self, number: int) -> None:
        with suppress(OSError):
            self._control.send(json.dumps({"kill": number}).encode())


def worker_log(number: int) -> str:
    return f"worker-{number}.log"


def _preload(specs: Collection[Spec]) -> None:
    # Torch imports NumPy where there is one, which would start a spinning thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    importlib.import_module(f"{__package__}.worker")
    with suppress(Exception):  # the first worker meets the same error, and reports it
        for spec in specs:
            if spec.runs_in_workers:
                from ..benchmarks.one_rank import benchmark

                benchmark(spec.name)
    gc.freeze()  # or a worker's first collection would touch, and so copy, every page that it shares with us
    gc.enable()


def _serve(control: socket.socket) -> None:
    workers: dict[int, int] = {}
    dying: list[int] = []
    while True:
        data, descriptors, __, __ = socket.recv_fds(control, 65536, 1)
        if not data:
            return
        order = json.loads(data)
        # A worker is reaped only after we have killed it, so its pid cannot have passed to a stranger.
        dying = [pid for pid in dying if os.waitpid(pid, os.WNOHANG)[0] == 0]
        if "kill" in order:
            dying.append(workers.pop(order["kill"]))
            os.kill(dying[-1], signal.SIGKILL)
            continue
        parent = os.getpid()
        workers[order["number"]] = os.fork()
        if workers[order["number"]] == 0:
            control.close()
            _become_worker(order, descriptors[0], parent)
        os.close(descriptors[0])


def _become_worker(order: Json, line: int, parent: int) -> NoReturn:
    try:
        die_with_parent(parent)
        log = os.open(worker_log(order["number"]), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
        for name, value in order["env"].items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if order["execute"]:
            os.set_inheritable(line, True)
            os.execv(sys.executable, [sys.executable, sys.argv[0], "work", str(line)])
        from .worker import serve

        serve(line)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
