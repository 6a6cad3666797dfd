"""The payload's commands. Each imports only what it needs, because `follow` is started every few seconds."""

from __future__ import annotations

import gc
import sys

from ...module_utils._node.archives import compile_only_once

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # at the usual 700, collecting takes a tenth of the time to import torch


def main() -> None:
    compile_only_once()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    command, argument = [*sys.argv[1:], "", ""][:2]
    if (command, argument) == ("follow", "runner"):
        from .._payload.coordination.event_log import witness

        witness()
    elif command == "follow":
        from .._payload.coordination.event_log import follow

        follow(argument)
    elif command == "work":
        from .._payload.host.worker import serve

        serve(int(argument))
    elif command == "supervise":
        from .._payload.host.supervisor import supervise

        supervise(argument)
    elif command == "start":
        from .._payload.host.bootstrap import start

        start()
    elif command == "run":
        from .._payload.host.runner import run

        run(lock_fd=int(argument))
    else:
        sys.path.insert(0, f"{sys.argv[0]}/libraries")
        _run_without_ansible(sys.argv[1:])


def _run_without_ansible(arguments: list[str]) -> None:
    if arguments[:1] == ["health"]:
        from .._health.command import health

        health(arguments[1:])
    elif arguments[:1] == ["guard-step"]:
        from .._guard.steps import run_step

        run_step(arguments[1:])
    elif "--" in arguments:
        from .._guard.main import guard

        guard(arguments)
    else:
        from .._direct.main import launch

        launch(arguments)
