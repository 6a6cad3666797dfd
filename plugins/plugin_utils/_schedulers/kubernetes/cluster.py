"""Borrowing the nodes of Kubernetes, and what runs on them."""

from __future__ import annotations

import shutil
from contextlib import suppress

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ..cluster import Activity, Loan, Rebooter
from .kubectl import items
from .nodes import host_variables, why_unavailable
from .taints import Kubernetes
from .template import gpus_of

# The owners of pods that serve a node or the cluster, and that are started again without a loss of work.
_OWNERS_OF_SERVICES = ("DaemonSet", "ReplicaSet", "Node")


class KubernetesCluster(Kubernetes):
    def is_installed(self) -> bool:
        return bool(shutil.which("kubectl"))

    def activities(self) -> dict[str, Activity]:
        in_use = set()
        with suppress(PreflightError):  # the account may not list the pods of all namespaces
            in_use = {_node_of(pod) for pod in _live_pods() if _holds_gpus(pod)}
        return {name: Activity(why_unavailable(node), name in in_use) for name, node in _nodes().items()}

    def allows_ssh(self, found_through: str | None) -> bool:
        return False

    def blocks(self) -> dict[str, str]:
        return {}

    def take(self, loan: Loan, seconds: float) -> dict[str, Json]:
        """Our pods tolerate our taint, and hold the GPUs while they run. So nothing has to be lifted or reserved."""
        nodes = _nodes()
        return {name: host_variables(nodes[name]) for name in (*loan.drained, *loan.others)}

    def give_back(self, loan: Loan) -> None:
        """The run deletes its own pods."""

    def nodes_with_jobs(self) -> set[str]:
        try:
            pods = _live_pods()
        except PreflightError as error:
            raise PreflightError(
                f"No node is rebooted unless the pods of all namespaces can be listed. {error}"
            ) from None
        return {_node_of(pod) for pod in pods if _holds_gpus(pod) or not _is_a_service(pod)}

    def rebooter(self) -> Rebooter | None:
        return None


def _nodes() -> dict[str, Json]:
    return {node["metadata"]["name"]: node for node in items("nodes")}


def _live_pods() -> list[Json]:
    return items("pods", "--all-namespaces", "--field-selector=status.phase!=Succeeded,status.phase!=Failed")


def _node_of(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def _holds_gpus(pod: Json) -> bool:
    return any(map(gpus_of, pod["spec"]["containers"]))


def _is_a_service(pod: Json) -> bool:
    return any(owner["kind"] in _OWNERS_OF_SERVICES for owner in pod["metadata"].get("ownerReferences", ()))
