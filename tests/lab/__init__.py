"""A cluster on one machine: namespace hosts with sshd, shaped rails, and faults made on the switch's side."""

from .cluster import Lab
from .namespaces import LabError

__all__ = ["Lab", "LabError"]
