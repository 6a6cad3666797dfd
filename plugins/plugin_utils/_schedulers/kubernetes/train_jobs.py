"""The pod of a Kubeflow TrainJob, which holds none itself: it names a runtime, and says what to change in its pod."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from .kubectl import in_namespace, kubectl

_TRAINER = "node"  # the name of the replicated job that trains, and of its container


def pod_of(job: Json, documents: Sequence[Json]) -> Json:
    """Its `metadata` and `spec`. The runtime is one of these documents, or else the cluster's."""
    runtime = _runtime_of(job, documents)
    pod = _trainers_pod(runtime["spec"]["template"])
    if pod is None:
        raise PreflightError(f"the runtime {runtime['metadata']['name']} has no replicated job named '{_TRAINER}'.")
    for change in _changes(job["spec"]):
        pod = _merged(pod, change)
    return dict(pod)


def _runtime_of(job: Json, documents: Sequence[Json]) -> Json:
    reference = job["spec"]["runtimeRef"]
    kind, name = reference.get("kind", "ClusterTrainingRuntime"), reference["name"]
    for document in documents:
        if document.get("kind") == kind and document["metadata"]["name"] == name:
            return document
    namespace = in_namespace(job.get("metadata", {}).get("namespace"))
    try:
        return dict(json.loads(kubectl("get", f"{kind}.trainer.kubeflow.org/{name}", "--output=json", *namespace)))
    except PreflightError as error:
        raise PreflightError(f"the TrainJob needs the {kind} {name}. Put that in the same file. {error}") from None


def _trainers_pod(job_set: Json) -> Json | None:
    for replicated in job_set.get("spec", {}).get("replicatedJobs", ()):
        if replicated["name"] == _TRAINER:
            return dict(replicated.get("template", {}).get("spec", {}).get("template", {}))
    return None


def _changes(spec: Json) -> Iterator[Json]:
    """Each is a part of a pod. Trainer 2.0, 2.1 and its later releases have each their own field for them."""
    for override in spec.get("podSpecOverrides", ()):
        if _is_for_the_trainer(override):
            yield {"spec": {key: value for key, value in override.items() if key != "targetJobs"}}
    for override in spec.get("podTemplateOverrides", ()):
        if _is_for_the_trainer(override):
            yield {part: override.get(part, {}) for part in ("metadata", "spec")}
    for patch in spec.get("runtimePatches", ()):
        yield _trainers_pod(patch.get("trainingRuntimeSpec", {}).get("template", {})) or {}
    trainer, container = spec.get("trainer", {}), {"name": _TRAINER}
    for theirs, ours in (("image", "image"), ("env", "env"), ("resourcesPerNode", "resources")):
        if theirs in trainer:
            container[ours] = trainer[theirs]
    yield {"spec": {"containers": [container]}}


def _is_for_the_trainer(override: Json) -> bool:
    return any(target["name"] == _TRAINER for target in override["targetJobs"])


def _merged(base: Any, change: Any, field: str = "") -> Any:
    """As Kubernetes merges a patch: mappings by key, and the lists of a pod by what identifies their items."""
    if isinstance(base, dict) and isinstance(change, dict):
        return {**base, **{key: _merged(base.get(key), value, key) for key, value in change.items()}}
    if isinstance(base, list) and isinstance(change, list) and all(map(_identity, base + change)):
        by_identity = {_identity(item): item for item in base}
        for item in change:
            if field in ("containers", "initContainers"):
                by_identity[_identity(item)] = _merged(by_identity.get(_identity(item)), item)
            else:  # a variable or a volume has only one source
                by_identity[_identity(item)] = item
        return list(by_identity.values())
    return change


def _identity(item: Any) -> Any:
    if not isinstance(item, dict):
        return None
    return item.get("mountPath") or item.get("name")
