"""The entry of the guard's own steps. Each imports only what it needs, since its start delays the job."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ...module_utils._core.errors import PreflightError
from .orders import ATTEMPT, TEST, Orders


def run_step(arguments: Sequence[str]) -> None:
    try:
        orders = Orders.from_environment()
    except PreflightError as error:
        sys.exit(f"Preflight FAILED: {error}")
    role, name = [*arguments, ""][:2]
    if role == TEST:
        from .host.testing import take_part_in_test

        take_part_in_test(orders, name)
    elif role == ATTEMPT:
        from .host.attempt import run_attempt

        run_attempt(orders, int(name))
    else:
        from .host.standby import stand_by

        if as_the_loop := stand_by(orders):
            from .main import go_on

            go_on(as_the_loop)
