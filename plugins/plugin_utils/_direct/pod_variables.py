"""Which pod of its job this one is. Kubernetes itself says little of that, and each operator has its own variables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.text import listing

# In each list, the first that is set counts. Kubeflow's own come first: beside them, WORLD_SIZE counts the GPUs.
_COUNTS = ("PET_NNODES", "NNODES", "WORLD_SIZE", "LWS_GROUP_SIZE")
_INDEXES = ("PET_NODE_RANK", "NODE_RANK", "RANK", "LWS_WORKER_INDEX")
_LEADERS = ("PET_MASTER_ADDR", "MASTER_ADDR", "LWS_LEADER_ADDRESS")
# These count from 0 in each part of a job: in each Job of a JobSet, and in each task of a Volcano job.
_INDEXES_IN_A_PART = ("JOB_COMPLETION_INDEX", "VC_TASK_INDEX")
_JOBSET_PARTS = ("JOB_GLOBAL_INDEX", "JOB_INDEX")
_VOLCANO_TASK_SIZE = re.compile(r"VC_(\w+)_NUM")


@dataclass(frozen=True)
class PodOfAJob:
    rank: int  # no other pod has it; in a JobSet, there are gaps between the ranks
    pods: int
    leader_address: str | None
    job: tuple[str | None, ...]  # the same in all pods of this job, and in no others


def is_a_pod(env: Mapping[str, str]) -> bool:
    return "KUBERNETES_SERVICE_HOST" in env


def pod_of_a_job(env: Mapping[str, str]) -> PodOfAJob | None:
    """None where nothing suggests that there are other pods."""
    volcano_tasks = sorted(found[1] for found in map(_VOLCANO_TASK_SIZE.fullmatch, env) if found)
    if not volcano_tasks and not _first_of(env, (*_COUNTS, *_INDEXES, *_INDEXES_IN_A_PART)):
        return None
    if len(volcano_tasks) > 1 and not (_first_of(env, _COUNTS) and _first_of(env, _INDEXES)):
        raise PreflightError(
            f"this Volcano job has several tasks ({listing(volcano_tasks)}), and each numbers its pods from 0. "
            "Set NNODES to the number of pods that are tested together, and give each its own NODE_RANK."
        )
    pods, leader = _count(env, volcano_tasks), _first_of(env, _LEADERS)
    # Volcano's names do not resolve before a pod is ready, so they only tell one job from another.
    job = (leader, env.get("JOB_UID"), *(env.get(f"VC_{task}_HOSTS") for task in volcano_tasks))
    rank = _rank(env, pods)
    if pods > 1 and not any(job):
        raise PreflightError("the pods cannot tell their job from another. Set MASTER_ADDR or JOB_UID.")
    return PodOfAJob(rank, pods, leader, job)


def _count(env: Mapping[str, str], volcano_tasks: Sequence[str]) -> int:
    count = _first_of(env, (*_COUNTS, *(f"VC_{task}_NUM" for task in volcano_tasks)))
    if not count:
        raise PreflightError("this pod is one of a job, and would pass on its own. Set NNODES to the number of pods.")
    return int(count.rpartition(":")[2])  # an elastic job has MIN:MAX


def _rank(env: Mapping[str, str], pods: int) -> int:
    if index := _first_of(env, _INDEXES):
        return int(index)
    index = _first_of(env, _INDEXES_IN_A_PART)
    if pods > 1 and not index:
        raise PreflightError(f"this pod is one of {pods}, and has no index. Use an Indexed Job, or set NODE_RANK.")
    part = int(_first_of(env, _JOBSET_PARTS) or 0)
    return part * pods + int(index or 0)


def _first_of(env: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
