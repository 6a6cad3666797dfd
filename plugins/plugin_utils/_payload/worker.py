"""A worker's main loop: take an order from the runner, and report each phase as it begins."""

from __future__ import annotations

import faulthandler
import json
import socket
import traceback
from typing import Any, TextIO

from ...module_utils._core import nccl_errors
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json


class WrongValuesError(PreflightError):
    """Data did not arrive, or add up, as it was sent."""


class Line:
    def __init__(self, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        self._incoming: TextIO = connection.makefile("r")
        self._outgoing: TextIO = connection.makefile("w")

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self._outgoing, flush=True)

    def receive(self) -> Json:
        """Empty once the runner has gone."""
        return dict(json.loads(self._incoming.readline() or "{}"))

    def wait_for(self, what: str) -> None:
        """Until the runner says so: for this worker's `turn`, or for the host to be `quiet`."""
        self.send(waits_for=what)
        self.receive()


def serve(descriptor: int) -> None:
    faulthandler.enable()
    line = Line(descriptor)
    try:
        from . import devices, trial

        while order := line.receive():
            if order["do"] == "describe":
                line.send(result=devices.describe_torch())
            elif order["do"] == "try_gpus":
                line.send(result=devices.try_gpus())
            elif order["do"] == "warm_up":
                devices.warm_up(order["device"])
                line.send(result=None)
            else:
                line.send(result=trial.run(order, line))
    except Exception as error:  # a failed process group cannot be trusted again, so the worker ends
        traceback.print_exc()
        reason = nccl_errors.from_torch(str(error))
        ours = isinstance(error, PreflightError)
        status = "wrong" if isinstance(error, WrongValuesError) else "error"
        line.send(status=status, error=reason if ours else f"{type(error).__name__}: {reason}")
