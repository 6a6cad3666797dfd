"""Our marks in Kubernetes: a taint, and an annotation that says why."""

from __future__ import annotations

import json
from datetime import datetime, timezone

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ..policy import Mark, Standing
from .node_api import NodeApi, ThroughKubectl
from .nodes import TAINT, has_our_taint, is_open_to_daemonsets, why_unavailable

_ANNOTATION_PATH = f"/metadata/annotations/{TAINT.replace('/', '~1')}"
_OF_A_CORDON = "node.kubernetes.io/unschedulable"  # the taint that follows a cordon, a moment later


class Kubernetes:
    name = "Kubernetes"

    def __init__(self, api: NodeApi | None = None) -> None:
        self._api = api or ThroughKubectl()
        self._nodes: dict[str, Json] = {}

    def standings(self) -> dict[str, Standing]:
        self._nodes = {node["metadata"]["name"]: node for node in self._api.nodes()}
        return {name: _standing(node) for name, node in self._nodes.items()}

    def drain(self, node: str, mark: Mark) -> None:
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        note = json.dumps({**mark.to_json(), "time": now})
        changes: list[Json] = [{"op": "add", "path": _ANNOTATION_PATH, "value": note}]
        if "annotations" not in self._nodes[node]["metadata"]:
            changes.insert(0, {"op": "add", "path": "/metadata/annotations", "value": {}})
        self._patch(node, changes, "NoSchedule")

    def resume(self, node: str) -> None:
        self._patch(node, [{"op": "remove", "path": _ANNOTATION_PATH}], None)

    def open_to_daemonsets(self, node: str) -> None:
        """Only a node that we hold. The mark stays, but a cordon does the taint's work."""
        if self.standings()[node].mark is None or why_unavailable(self._nodes[node]):
            raise PreflightError(f"Somebody else keeps {node} out of service.")
        self._patch(node, [{"op": "add", "path": "/spec/unschedulable", "value": True}], "PreferNoSchedule")

    def close_to_daemonsets(self, node: str) -> None:
        self.standings()
        if is_open_to_daemonsets(self._nodes[node]):
            self._patch(node, [], "NoSchedule")

    def _patch(self, node: str, changes: list[Json], effect: str | None) -> None:
        """All at once, and only if nobody has changed its taints since we looked. Without `effect`, ours goes."""
        before, ours = self._nodes[node]["spec"].get("taints"), {TAINT}
        patch = [{"op": "test", "path": "/spec/taints", "value": before}]
        if is_open_to_daemonsets(self._nodes[node]):
            ours.add(_OF_A_CORDON)
            patch.append({"op": "add", "path": "/spec/unschedulable", "value": False})
        taints = [taint for taint in before or () if taint["key"] not in ours]
        if effect:
            taints.append({"key": TAINT, "effect": effect})
        self._api.patch(node, [*patch, {"op": "add", "path": "/spec/taints", "value": taints}, *changes])
        # So that this change can be undone even if the nodes cannot be listed again.
        self._nodes[node] = {**self._nodes[node], "spec": {**self._nodes[node]["spec"], "taints": taints or None}}


def _standing(node: Json) -> Standing:
    if not has_our_taint(node):
        return Standing(is_idle=not why_unavailable(node))
    try:
        note = json.loads(node["metadata"]["annotations"][TAINT])
        since_s = datetime.fromisoformat(note["time"]).timestamp()
        return Standing(Mark.load(note, since_s), is_idle=False)
    except (LookupError, TypeError, ValueError):
        return Standing(held="tainted: it has our taint without our annotation", is_idle=False)
