"""The nodes that a selector chooses, and their host variables."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import natural
from .kubectl import items

CONNECTION = "gpufleet.preflight.kubectl"
GROUP = "kubernetes_nodes"
# The labels by which clouds and NVIDIA's Topograph name the nearest switch.
SWITCH_LABELS = (
    "network.topology.nvidia.com/leaf",
    "cloud.google.com/gce-topology-subblock",
    "topology.k8s.aws/network-node-layer-3",
    "oci.oraclecloud.com/rdma.local_block_id",
)


def select(selectors: Sequence[str]) -> dict[str, Json]:
    """By name, those that any of the selectors matches. An empty one matches all."""
    found = {node["metadata"]["name"]: node for each in selectors for node in items("nodes", f"--selector={each}")}
    if not found:
        raise PreflightError(f"no node matches {' or '.join(selectors) or 'anything'}.")
    return {name: found[name] for name in sorted(found, key=natural)}


def why_unavailable(node: Json) -> str | None:
    ready: Json = next((each for each in node["status"].get("conditions", ()) if each["type"] == "Ready"), {})
    if ready.get("status") != "True":
        return f"Kubernetes has it not ready ({ready.get('message', 'it has never reported').rstrip('.')})"
    return "Kubernetes has it cordoned" if node["spec"].get("unschedulable") else None


def host_variables(node: Json, switch_labels: Sequence[str] = SWITCH_LABELS) -> Json:
    labels = node["metadata"].get("labels", {})
    variables = {
        "ansible_connection": CONNECTION,
        "ansible_remote_tmp": "/tmp/.ansible",  # an image's user may have no home
        "kubernetes_labels": labels,
        "preflight_switch": next((labels[name] for name in switch_labels if labels.get(name)), None),
        "preflight_unavailable": why_unavailable(node),
    }
    return {name: value for name, value in variables.items() if value is not None}
