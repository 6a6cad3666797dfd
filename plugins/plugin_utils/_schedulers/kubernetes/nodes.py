"""The nodes that a selector chooses, and their host variables."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import natural
from .kubectl import items

CONNECTION = "gpufleet.preflight.kubectl"
GROUP = "kubernetes_nodes"
TAINT = "gpufleet.preflight/bad"  # also the key of our annotation
# The labels by which NVIDIA's Topograph and the clouds name a node's nearest switch, and the level above that switch.
# The first row counts whose switch label the node has.
_TOPOLOGY_LABELS = (
    ("fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1"),
    ("network.topology.nvidia.com/leaf", "network.topology.nvidia.com/spine"),
    ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
    ("topology.k8s.aws/network-node-layer-4", "topology.k8s.aws/network-node-layer-3"),
    ("topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-2"),
    ("oci.oraclecloud.com/rdma.local_block_id", "oci.oraclecloud.com/rdma.network_block_id"),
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
    if node["spec"].get("unschedulable") and not is_open_to_daemonsets(node):
        return "Kubernetes has it cordoned"
    return None


def has_our_taint(node: Json) -> bool:
    return any(taint["key"] == TAINT for taint in node["spec"].get("taints") or ())


def is_open_to_daemonsets(node: Json) -> bool:
    """Whether the node's cordon is ours, and stands in for our taint. See device_plugins.py."""
    taints = node["spec"].get("taints") or ()
    return any(taint["key"] == TAINT and taint["effect"] == "PreferNoSchedule" for taint in taints)


def host_variables(node: Json, switch_label: str | None = None) -> Json:
    labels = node["metadata"].get("labels", {})
    switch, block = (labels.get(switch_label), None) if switch_label else _switch_and_block(labels)
    variables = {
        "ansible_connection": CONNECTION,
        "ansible_remote_tmp": "/tmp/.ansible",  # an image's user may have no home
        "kubernetes_labels": labels,
        "preflight_switch": switch,
        "preflight_block": block,
        "preflight_unavailable": why_unavailable(node),
    }
    return {name: value for name, value in variables.items() if value not in (None, "")}


def _switch_and_block(labels: Json) -> tuple[str | None, str | None]:
    for switch_label, block_label in _TOPOLOGY_LABELS:
        if labels.get(switch_label):
            return labels[switch_label], labels.get(block_label)
    return None, None
