"""A worker's main loop: take an order from the runner, and report each phase as it begins."""

from __future__ import annotations

import faulthandler
import traceback

from ....module_utils._core import nccl_errors
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import from_json
from ..benchmarks.line import Line, Order, WrongValuesError


def serve(descriptor: int) -> None:
    faulthandler.enable()
    line = Line(descriptor)
    try:
        from ..benchmarks import devices, one_rank

        while order := line.receive():
            if order["do"] == "describe":
                line.send(result=devices.describe_torch())
            elif order["do"] == "try_gpus":
                line.send(result=devices.try_gpus())
            elif order["do"] == "warm_up":
                devices.warm_up(order["device"])
                line.send(result=None)
            elif order["do"] == "burn":
                from ..benchmarks import burn

                burn.hold(order["device"], order["pci"], order["size_bytes"], line)
            else:
                one_rank.run(from_json(Order, order), line)
                line.send(result={})
    except Exception as error:  # a failed process group cannot be trusted again, so the worker ends
        traceback.print_exc()
        reason = nccl_errors.from_torch(str(error))
        ours = isinstance(error, PreflightError)
        status = "wrong" if isinstance(error, WrongValuesError) else "error"
        line.send(status=status, error=reason if ours else f"{type(error).__name__}: {reason}")
