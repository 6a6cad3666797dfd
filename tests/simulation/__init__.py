"""A made-up fabric for the real planner and judge."""

from .fabric import Fabric, Simulated, make_group, simulate

__all__ = ["Fabric", "Simulated", "make_group", "simulate"]
