"""The scheduler that a stored run belongs to."""

from __future__ import annotations

from ...module_utils._core.values import choice
from . import KUBERNETES, SLURM
from .kubernetes.taints import Kubernetes
from .policy import Scheduler
from .slurm.states import Slurm


def scheduler_named(name: str | None) -> Scheduler:
    """A run over SSH names none."""
    return Kubernetes() if choice((SLURM, KUBERNETES))(name or SLURM) == KUBERNETES else Slurm()
