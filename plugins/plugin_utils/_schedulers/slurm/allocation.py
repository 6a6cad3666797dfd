"""A job of our own on drained nodes and their partners."""

from __future__ import annotations

import math
import os
import pwd
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.text import listing
from ..policy import Mark
from .commands import Node, nodes, nodes_in_maintenance, slurm
from .states import Slurm

_TO_BE_GRANTED_S = 30
_TO_END_S = 15


def allocate(name: str, drained: Mapping[str, Mark], others: Sequence[str], seconds: float) -> str:
    """Returns the job. `name` is its own and its reservation's.

    Slurm starts no job on a drained node, but lets one that has started go on. So the nodes are reserved, resumed for
    as long as it takes to get the job, and drained again.
    """
    everyone, minutes, scheduler = [*drained, *others], math.ceil(seconds / 60), Slurm()
    standings = scheduler.standings()
    for node in drained:
        if held := standings[node].held:
            raise PreflightError(f"{node} is now {held}. Somebody else did that, so we do not lift it.")
    known = nodes()
    wanted = [known[node] for node in everyone]
    flags = [f"--job-name={name}", f"--nodelist={','.join(everyone)}", *_whole_nodes(wanted)]
    flags += ["--no-shell", "--no-kill", f"--time={minutes}", f"--immediate={_TO_BE_GRANTED_S}"]
    if drained:
        _reserve(name, wanted, minutes + 2)
        flags.append(f"--reservation={name}")
    try:
        for node in drained:
            scheduler.resume(node)
        slurm("salloc", *flags)
    finally:
        _drain_again(drained)
    return _jobs_named(name)[0]


def _whole_nodes(wanted: Sequence[Node]) -> list[str]:
    """--exclusive gives a job all CPUs and GPUs, but not all memory. Many sites also refuse a job that names no GPU."""
    flags = [f"--partition={_partition_of(wanted)}", "--exclusive", "--mem=0"]
    if gpus := min(node.gpus for node in wanted):
        flags.append(f"--gres=gpu:{gpus}")
    return flags


def _reserve(name: str, wanted: Sequence[Node], minutes: int) -> None:
    """A drained node may be in a team's reservation. If that one is for maintenance, only its like can use the node."""
    flag = "MAINT" if nodes_in_maintenance() & {node.name for node in wanted} else "OVERLAP"
    terms = [f"Nodes={','.join(node.name for node in wanted)}", f"Users={pwd.getpwuid(os.geteuid()).pw_name}"]
    terms += ["StartTime=now", f"Duration={minutes}", f"Flags={flag}"]
    slurm("scontrol", "create", "reservation", f"ReservationName={name}", *terms)


def release(name: str, drained: Mapping[str, Mark]) -> None:
    """Also after an `allocate` that was killed half way."""
    _drain_again(drained)
    for job in _jobs_named(name):
        slurm("scancel", job)
    # Until the job has ended, its nodes are not idle, and its reservation cannot be deleted.
    deadline_s = time.monotonic() + _TO_END_S
    while _jobs_named(name) and time.monotonic() < deadline_s:
        time.sleep(0.5)
    with suppress(PreflightError):  # it may never have been made, and ends by itself
        slurm("scontrol", "delete", f"ReservationName={name}")


def _drain_again(drained: Mapping[str, Mark]) -> None:
    """A reason that somebody has written meanwhile stays."""
    scheduler = Slurm()
    standings = scheduler.standings()
    for node, mark in drained.items():
        if not standings[node].mark and not standings[node].held:
            scheduler.drain(node, mark)


def _jobs_named(name: str) -> list[str]:
    return re.findall(r"[0-9]+", slurm("squeue", "--noheader", "--all", f"--name={name}", "--format=%i"))


def _partition_of(wanted: Sequence[Node]) -> str:
    shared = [each for each in wanted[0].partitions if all(each in node.partitions for node in wanted)]
    if not shared:
        raise PreflightError(f"no partition holds all of {listing(node.name for node in wanted)}.")
    return ",".join(shared)
