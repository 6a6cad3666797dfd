"""A guarded DDP job on the lab's Slurm."""

from .job import GuardedJob, prepare

__all__ = ["GuardedJob", "prepare"]
