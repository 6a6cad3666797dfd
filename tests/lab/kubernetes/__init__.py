"""A lab whose hosts are the nodes of a real Kubernetes cluster."""

from .cluster import KubernetesLab, why_not_here

__all__ = ["KubernetesLab", "why_not_here"]
