"""Where this task stands in its launch, from the environment of torchrun, mpirun, srun or Kubernetes."""

from __future__ import annotations

import hashlib
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.host_patterns import expand_hosts
from ...module_utils._core.text import counted, listing
from .._schedulers import KUBERNETES, SLURM
from .pod_variables import PodOfAJob, is_a_pod, pod_of_a_job

PODS = "kubernetes"
_LAST_ORDINARY_STEP = 0xFFFFFFF0  # those beyond are a batch script, or salloc's shell
# How launchers tell a task how many there are, and which one it is.
_COUNT = re.compile(r"\w*(WORLD_SIZE|NNODES|NUM_NODES|NRANKS|NHOSTS|HOST_COUNT)|(PMIX?|\w+_JOB|\w+_NAMESPACE)_SIZE")
_INDEX = re.compile(r"RANK|\w*(NODE|GROUP|LOCAL|TASK|WORLD|PMIX?)_RANK|\w*RANKID|JOB_COMPLETION_INDEX")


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
    block: str | None = None
    scheduler: str | None = None  # the one that knows the host by this name
    job_name: str | None = None  # on Kubernetes, where its pods are named after it
    gates_its_pod: bool = False  # whether this task's exit code decides if its own pod goes on

    def hosts(self) -> list[str]:
        """Empty where the launcher does not name them."""
        return expand_hosts(self.hostlist or "")

    def pods_beside(self, ranks: set[int]) -> list[str]:
        """Those that are missing. Their nodes are not known, and may not have been chosen yet."""
        if self.started_by != PODS or max(ranks) >= self.tasks:
            return []
        prefix = f"pod {self.job_name}-" if self.job_name else "pod "
        return [f"{prefix}{rank}" for rank in range(self.tasks) if rank not in ranks]


def find_placement(env: Mapping[str, str]) -> Placement:
    """The innermost starter counts: torchrun and mpirun may themselves run under Slurm."""
    host = env.get("SLURMD_NODENAME") if "OMPI_COMM_WORLD_RANK" not in env else None  # mpirun copies its own to all
    here = Placement("none", os.urandom(8).hex(), host or socket.gethostname())
    if host:
        switch, block = _leaf_and_block(env)
        here = replace(here, switch=switch, block=block)
    if "SLURM_JOB_ID" in env:
        here = replace(here, scheduler=SLURM)
    elif env.get("NODE_NAME"):
        here = replace(here, host=env["NODE_NAME"], scheduler=KUBERNETES if is_a_pod(env) else None)
    try:
        if "TORCHELASTIC_RUN_ID" in env:
            return _torchrun(env, here)
        if "OMPI_COMM_WORLD_RANK" in env:
            return _mpirun(env, here)
        if "SLURM_JOB_ID" in env:
            return _srun(env, here)
        if is_a_pod(env) and (pod := pod_of_a_job(env)):
            return _pods(env, here, pod)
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
            "Give torchrun --nnodes, or let srun start the bundle itself."
        )
    return replace(place, gates_its_pod=is_a_pod(env) and here.scheduler != SLURM)


def _mpirun(env: Mapping[str, str], here: Placement) -> Placement:
    ranks = (int(env[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
    return _ranked(here, "mpirun", _key(env, "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"), *ranks)


def is_in_a_step(env: Mapping[str, str]) -> bool:
    return int(env.get("SLURM_STEP_ID", _LAST_ORDINARY_STEP)) < _LAST_ORDINARY_STEP


def _srun(env: Mapping[str, str], here: Placement) -> Placement:
    if not is_in_a_step(env):
        _check_tasks(1, int(env.get("SLURM_JOB_NUM_NODES", 1)), "Put srun before the command")
        return here
    tasks, hosts = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
    _check_tasks(tasks, hosts, "Give srun --ntasks-per-node=1")
    key = _key(env, "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_SRUN_COMM_PORT")
    local = int(env["SLURM_LOCALID"]), len(env["SLURM_GTIDS"].split(","))
    return replace(
        _ranked(here, "srun", key, int(env["SLURM_PROCID"]), tasks, *local), hostlist=env["SLURM_STEP_NODELIST"]
    )


def _pods(env: Mapping[str, str], here: Placement, pod: PodOfAJob) -> Placement:
    """One task in each pod."""
    place = _ranked(here, PODS, _digest(pod.job), pod.rank, pod.pods, 0, 1)
    return replace(place, leader_address=pod.leader_address, job_name=env.get("JOB_NAME"), gates_its_pod=True)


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


def _leaf_and_block(env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Slurm gives the path from the top of its topology down to this node."""
    names, kinds = (env.get(name, "").split(".") for name in ("SLURM_TOPOLOGY_ADDR", "SLURM_TOPOLOGY_ADDR_PATTERN"))
    switches = [name for name, kind in zip(names, kinds) if name and kind == "switch"]
    blocks = [name for name, kind in zip(names, kinds) if name and kind == "block"]
    below_the_root_and_above_the_leaf = switches[1:-1]
    return _last(switches), _last(blocks or below_the_root_and_above_the_leaf)


def _last(names: Sequence[str]) -> str | None:
    return names[-1] if names else None


def _key(env: Mapping[str, str], *names: str) -> str:
    return _digest([env.get(name) for name in names])


def _digest(values: Sequence[str | None]) -> str:
    return hashlib.sha256(repr(list(values)).encode()).hexdigest()[:16]
