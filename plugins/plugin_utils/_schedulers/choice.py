"""The scheduler that a stored run belongs to."""

from __future__ import annotations

from ...module_utils._core.values import choice
from . import KUBERNETES, SLURM
from .cluster import Cluster
from .kubernetes.cluster import KubernetesCluster
from .slurm.cluster import SlurmCluster


def scheduler_named(name: str | None) -> Cluster:
    """A run over SSH names none."""
    return KubernetesCluster() if choice((SLURM, KUBERNETES))(name or SLURM) == KUBERNETES else SlurmCluster()
