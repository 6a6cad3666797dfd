"""What is read off a host again, to see what the traffic has changed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Callable, cast

from .._core.facts import Afterwards
from . import kernel_log
from .probing import GRACE_S, run_probes
from .rdma import read_counters
from .tools import Tools
from .wires import read_wire_counters


def inspect_again(
    root: Path, *, ports: Sequence[str], wires: Sequence[str], since_s: float | None, timeout_s: float
) -> Afterwards:
    """After the traffic: the counters of these ports and interfaces, and the kernel log from that uptime on."""
    probes: dict[str, Callable[[], Any]] = {"counters": lambda: read_counters(root, ports)}
    if wires:
        probes["wire_counters"] = lambda: read_wire_counters(Tools(root, timeout_s), wires)
    if since_s is not None:
        probes["kernel_log"] = lambda: kernel_log.read_incidents(root, since_s=since_s)
    found, not_run = run_probes(probes, timeout_s, grace_s=GRACE_S)
    return cast(Afterwards, {**found, "not_run": not_run})
