"""The variables through which a Slurm job or step shapes the steps that are started within it."""

from __future__ import annotations

from collections.abc import Mapping

# Unset these for a step. srun would take the job's layout from them, and give our one task on a node only a part of
# that node, label its output, or refuse our --gres beside the job's way of asking for GPUs.
JOB_LAYOUT = (
    "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_DISTRIBUTION", "SLURM_HOSTFILE", "SLURM_EXACT", "SLURM_LABELIO",
    "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",
    "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND",
)  # fmt: skip


def for_mpirun(env: Mapping[str, str]) -> dict[str, str | None]:
    """What to set, or with `None` to unset, for an mpirun that runs in one of our steps and starts a step itself."""
    if "SLURM_JOB_NUM_NODES" not in env:
        return {}
    changes: dict[str, str | None] = dict.fromkeys(JOB_LAYOUT)
    changes["SLURM_OVERLAP"] = "1"
    # Open MPI pairs the job's nodes with the step's tasks, and moves ranks away from the nodes that are left over.
    changes["SLURM_TASKS_PER_NODE"] = f"1(x{env['SLURM_JOB_NUM_NODES']})"
    if gpus := env.get("SLURM_GPUS_ON_NODE"):
        changes["SLURM_GRES"] = f"gpu:{gpus}"
    return changes
