"""Where this task stands in its launch, from the environment of torchrun, mpirun, srun or Kubernetes."""

from __future__ import annotations

import hashlib
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.text import counted, listing
from .._schedulers import KUBERNETES, SLURM
from .._schedulers.slurm.commands import expand

PODS = "kubernetes"
_LAST_ORDINARY_STEP = 0xFFFFFFF0  # those beyond are a batch script, or salloc's shell
# How launchers tell a task how many there are, and which one it is.
_COUNT = re.compile(r"\w*(WORLD_SIZE|NNODES|NUM_NODES|NRANKS|NHOSTS|HOST_COUNT)|(PMIX?|\w+_JOB|\w+_NAMESPACE)_SIZE")
_INDEX = re.compile(r"RANK|\w*(NODE|GROUP|LOCAL|TASK|WORLD|PMIX?)_RANK|\w*RANKID|JOB_COMPLETION_INDEX")

# Kubeflow's own come first: beside them, WORLD_SIZE counts the GPUs.
_POD_COUNTS = ("PET_NNODES", "NNODES", "WORLD_SIZE")
_POD_INDEXES = ("PET_NODE_RANK", "NODE_RANK", "RANK", "JOB_COMPLETION_INDEX")


@dataclass(frozen=True)
class Placement:
    started_by: str
    key: str  # the same for all tasks of this launch
    host: str
    rank: int = 0
    tasks: int = 1
    local_rank: int = 0
    local_tasks: int = 1
    leader_address: str | None = None
    hostlist: str | None = None  # only Slurm names the hosts
    switch: str | None = None
    scheduler: str | None = None  # the one that knows the host by this name
    job_name: str | None = None  # on Kubernetes, where its pods are named after it

    def hosts(self) -> list[str]:
        """Empty where they are not known, as in a container without scontrol."""
        try:
            return expand(self.hostlist or "")
        except PreflightError:
            return []

    def pods_beside(self, ranks: set[int]) -> list[str]:
        """Those that are missing. Their nodes are not known, and may not have been chosen yet."""
        if self.started_by != PODS or max(ranks) >= self.tasks:
            return []
        prefix = f"pod {self.job_name}-" if self.job_name else "pod "
        return [f"{prefix}{rank}" for rank in range(self.tasks) if rank not in ranks]


def find_placement(env: Mapping[str, str]) -> Placement:
    """The innermost starter counts: torchrun and mpirun may themselves run under Slurm."""
    host = env.get("SLURMD_NODENAME") if "OMPI_COMM_WORLD_RANK" not in env else None  # mpirun copies its own to all
    here = Placement("none", os.urandom(8).hex(), host or socket.gethostname(), switch=host and _leaf(env))
    if "SLURM_JOB_ID" in env:
        here = replace(here, scheduler=SLURM)
    elif env.get("NODE_NAME"):
        here = replace(here, host=env["NODE_NAME"], scheduler=KUBERNETES if _is_a_pod(env) else None)
    try:
        if "TORCHELASTIC_RUN_ID" in env:
            return _torchrun(env, here)
        if "OMPI_COMM_WORLD_RANK" in env:
            return _mpirun(env, here)
        if "SLURM_JOB_ID" in env:
            return _srun(env, here)
        if _is_a_pod(env) and (_first_of(env, _POD_INDEXES) or _first_of(env, _POD_COUNTS)):
            return _pods(env, here)
    except (KeyError, ValueError) as error:
        raise PreflightError(f"the launcher's environment is incomplete or garbled: {error}.") from None
    if signs := _signs_of_other_tasks(env):
        raise PreflightError(
            f"this is one of several tasks ({listing(signs)}), and their launcher is not supported: each host would "
            "pass on its own. Use srun, torchrun, Open MPI or an Indexed Job. "
            "To test this host alone, unset those variables."
        )
    return here


def _signs_of_other_tasks(env: Mapping[str, str]) -> list[str]:
    signs = []
    for name, value in env.items():
        most = value.strip().rpartition(":")[2]  # an elastic job has MIN:MAX
        if not most.isdecimal():
            continue
        if (_COUNT.fullmatch(name) and int(most) > 1) or (_INDEX.fullmatch(name) and int(most) > 0):
            signs.append(f"{name}={value}")
    return signs


def _torchrun(env: Mapping[str, str], here: Placement) -> Placement:
    ranks = (int(env[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    key = _key(env, "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT")
    place = replace(_ranked(here, "torchrun", key, *ranks), leader_address=env["MASTER_ADDR"])
    step_hosts = int(env.get("SLURM_STEP_NUM_NODES", 1))
    if place.tasks == place.local_tasks and step_hosts > 1:
        raise PreflightError(
            f"srun started {step_hosts} hosts, but torchrun spans only this one: each host would pass on its own. "
            "Give torchrun --nnodes, or let srun start the payload itself."
        )
    return place


def _mpirun(env: Mapping[str, str], here: Placement) -> Placement:
    ranks = (int(env[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
    return _ranked(here, "mpirun", _key(env, "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"), *ranks)


def _srun(env: Mapping[str, str], here: Placement) -> Placement:
    if int(env.get("SLURM_STEP_ID", _LAST_ORDINARY_STEP)) >= _LAST_ORDINARY_STEP:
        _check_tasks(1, int(env.get("SLURM_JOB_NUM_NODES", 1)), "Put srun before the command")
        return here
    tasks, hosts = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
    _check_tasks(tasks, hosts, "Give srun --ntasks-per-node=1")
    key = _key(env, "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_SRUN_COMM_PORT")
    local = int(env["SLURM_LOCALID"]), len(env["SLURM_GTIDS"].split(","))
    return replace(
        _ranked(here, "srun", key, int(env["SLURM_PROCID"]), tasks, *local), hostlist=env["SLURM_STEP_NODELIST"]
    )


def _is_a_pod(env: Mapping[str, str]) -> bool:
    return "KUBERNETES_SERVICE_HOST" in env


def _first_of(env: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)


def _pods(env: Mapping[str, str], here: Placement) -> Placement:
    """One task in each pod. Kubernetes tells a pod its index, and neither how many there are nor where."""
    count, index = _first_of(env, _POD_COUNTS), _first_of(env, _POD_INDEXES)
    if not count:
        raise PreflightError("this pod is one of a job, and would pass on its own. Set NNODES to the number of pods.")
    tasks, leader = int(count.rpartition(":")[2]), _first_of(env, ("PET_MASTER_ADDR", "MASTER_ADDR"))
    if tasks > 1 and not index:
        raise PreflightError(f"this pod is one of {tasks}, and has no index. Use an Indexed Job, or set NODE_RANK.")
    if tasks > 1 and not leader and not env.get("JOB_UID"):
        raise PreflightError("the pods cannot tell their job from another. Set MASTER_ADDR or JOB_UID.")
    rank = int(index or 0)
    if not _first_of(env, _POD_INDEXES[:-1]):  # each Job of a JobSet counts its pods from 0
        rank += tasks * int(_first_of(env, ("JOB_GLOBAL_INDEX", "JOB_INDEX")) or 0)
    key = _key({**env, "leader": leader or ""}, "leader", "JOB_UID")
    return replace(_ranked(here, PODS, key, rank, tasks, 0, 1), leader_address=leader, job_name=env.get("JOB_NAME"))


def _ranked(
    here: Placement, started_by: str, key: str, rank: int, tasks: int, local_rank: int, local: int
) -> Placement:
    return replace(
        here, started_by=started_by, key=key, rank=rank, tasks=tasks, local_rank=local_rank, local_tasks=local
    )


def _check_tasks(tasks: int, hosts: int, advice: str) -> None:
    if tasks % max(1, hosts):
        raise PreflightError(
            f"the launcher started {counted(tasks, 'task')} for {counted(hosts, 'host')}, "
            f"but each host needs the same number. {advice}."
        )


def _leaf(env: Mapping[str, str]) -> str | None:
    path = zip(env.get("SLURM_TOPOLOGY_ADDR", "").split("."), env.get("SLURM_TOPOLOGY_ADDR_PATTERN", "").split("."))
    return next((name for name, kind in reversed(list(path)) if name and kind in ("switch", "block")), None)


def _key(env: Mapping[str, str], *names: str) -> str:
    return hashlib.sha256(repr([env.get(name) for name in names]).encode()).hexdigest()[:16]
