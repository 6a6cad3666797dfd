"""What a job holds on each of its nodes, and how a step asks for all of it.

A step that names no GPUs copies the job's own request. That is nothing after a plain --exclusive, one task's GPUs
after --gpus-per-task, and more than one node has after --gpus. So our steps always name their GPUs.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import expand_hosts
from .commands import count_gres, slurm

_ON_NODES = re.compile(r"^ +Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(\S*)$", re.MULTILINE)
_DEVICES = re.compile(r"([^,()]+)\(IDX:")  # only GRES with device files are numbered, and only those can be denied


@dataclass(frozen=True)
class Share:
    """A job's part of one node."""

    job: str  # in a heterogeneous job, the component that has the node
    devices: Mapping[str, int] = field(default_factory=dict)  # by the name of the GRES, such as gpu
    component_flags: tuple[str, ...] = ()  # how srun finds that component


def shares_of(job: str) -> dict[str, Share]:
    """By node, for a running job and all of its components."""
    shares = {}
    for record in re.split(r"(?m)^(?=JobId=)", slurm("scontrol", "--details", "show", "job", "--", job)):
        if _field(record, "JobState") == "RUNNING" and _belongs_to(job, record):
            shares.update(_shares_in(record))
    if not shares:
        raise PreflightError(f"Slurm job {job} is not running.")
    return shares


def _field(record: str, name: str) -> str:
    found = re.search(rf"(?:^|\s){name}=(\S*)", record)
    return found[1] if found else ""


def _belongs_to(job: str, record: str) -> bool:
    """One task of an array has the array's own number, and scontrol then shows all the others too."""
    return not job.isdecimal() or job in (_field(record, "JobId"), _field(record, "HetJobId"))


def _shares_in(record: str) -> dict[str, Share]:
    job = _field(record, "JobId")
    component_flags: tuple[str, ...] = ()
    if leader := _field(record, "HetJobId"):
        component_flags = (f"--jobid={leader}", f"--het-group={_field(record, 'HetJobOffset')}")
    devices = {}
    for hostlist, gres in _ON_NODES.findall(record):
        devices.update(dict.fromkeys(expand_hosts(hostlist), count_gres(",".join(_DEVICES.findall(gres)))))
    is_uneven = any(each != next(iter(devices.values())) for each in devices.values())
    if is_uneven and _release() < (23, 2):  # it refuses a step more GPUs than any other node of the job has
        devices = {}
    nodes = expand_hosts(_field(record, "NodeList"))
    return {node: Share(job, devices.get(node, {}), component_flags) for node in nodes}


def _release() -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", slurm("srun", "--version"))[:2]))


def step_flags(shares: Sequence[Share]) -> list[str]:
    """For a step on these nodes of one component. Slurm takes one count for all, so it is the smallest.

    A GPU's type is left out: Slurm 22.05 refuses a step that names one where its job did not.
    """
    wanted = []
    for name in shares[0].devices:
        if count := min(share.devices.get(name, 0) for share in shares):
            wanted.append(f"{name}:{count}")
    flags = list(shares[0].component_flags)
    if wanted:
        flags.append(f"--gres={','.join(wanted)}")
    return flags
