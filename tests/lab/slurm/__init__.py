"""A lab with real Slurm: the machine's own, or the release that LAB_SLURM names."""

from .cluster import SlurmLab
from .release import RELEASE

__all__ = ["RELEASE", "SlurmLab"]
