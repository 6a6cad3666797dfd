"""The guard's command line: the flags of a direct launch, two of its own, and the user's command after `--`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...module_utils._core import values
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from .._direct.options import GUARD_FLAGS, read_options


class Options(NamedTuple):
    command: tuple[str, ...]
    restarts: int
    stall_s: float
    values: Json


def read_guard_options(arguments: Sequence[str]) -> Options:
    end = arguments.index("--")
    command = tuple(arguments[end + 1 :])
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag, about in GUARD_FLAGS.items():
        parser.add_argument(flag, default=about.default)
    own, others = parser.parse_known_args(arguments[:end])
    settings = read_options(others)
    if not command:
        raise PreflightError("name the job's command after --, as in: -- torchrun train.py")
    if command[0] in ("srun", "mpirun"):
        raise PreflightError(f"leave {command[0]} out of the command: the guard starts it once on each host.")
    if "--drain" in others:
        raise PreflightError("--drain is not for a guarded job, which prints the command that drains its bad hosts.")
    restarts = _read("--restarts", values.whole(0), own.restarts)
    return Options(command, restarts, _read("--stall-s", values.number, own.stall_s), settings)


def _read(flag: str, reader: values.Reader, value: str) -> Any:
    try:
        return reader(value)
    except PreflightError as error:
        raise PreflightError(f"{flag}: {error}") from None
