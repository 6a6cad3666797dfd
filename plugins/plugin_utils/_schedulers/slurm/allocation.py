"""A job of our own on drained nodes and their partners."""

from __future__ import annotations

import math
import os
import pwd
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.text import listing
from ..policy import Mark
from .commands import nodes, slurm
from .states import Slurm

_TO_BE_GRANTED_S = 30


def allocate(name: str, drained: Mapping[str, Mark], others: Sequence[str], seconds: float) -> str:
    """Returns the job. `name` is its own and its reservation's.

    Slurm starts no job on a drained node, but lets one that has started go on. So the nodes are reserved, resumed for
    as long as it takes to get the job, and drained again.
    """
    everyone, minutes, scheduler = [*drained, *others], math.ceil(seconds / 60), Slurm()
    flags = [f"--job-name={name}", f"--nodelist={','.join(everyone)}", f"--partition={_partition_of(everyone)}"]
    flags += ["--no-shell", "--exclusive", "--no-kill", f"--time={minutes}", f"--immediate={_TO_BE_GRANTED_S}"]
    if drained:
        user = pwd.getpwuid(os.geteuid()).pw_name
        terms = (f"Nodes={','.join(everyone)}", f"Users={user}", "StartTime=now", f"Duration={minutes + 2}")
        slurm("scontrol", "create", "reservation", f"ReservationName={name}", *terms)
        flags.append(f"--reservation={name}")
    try:
        for node in drained:
            scheduler.resume(node)
        slurm("salloc", *flags)
    finally:
        for node, mark in drained.items():
            scheduler.drain(node, mark)
    return _jobs_named(name)[0]


def release(name: str, drained: Mapping[str, Mark]) -> None:
    """Also after an `allocate` that was killed half way."""
    scheduler = Slurm()
    standings = scheduler.standings()
    for node, mark in drained.items():
        if not standings[node].mark and not standings[node].held:
            scheduler.drain(node, mark)
    for job in _jobs_named(name):
        slurm("scancel", job)
    with suppress(PreflightError):  # it may never have been made, and ends by itself
        slurm("scontrol", "delete", f"ReservationName={name}")


def _jobs_named(name: str) -> list[str]:
    return re.findall(r"[0-9]+", slurm("squeue", "--noheader", "--all", f"--name={name}", "--format=%i"))


def _partition_of(names: Sequence[str]) -> str:
    known = nodes()
    shared = [each for each in known[names[0]].partitions if all(each in known[name].partitions for name in names)]
    if not shared:
        raise PreflightError(f"no partition holds all of {listing(names)}.")
    return ",".join(shared)
