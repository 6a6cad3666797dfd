"""The job's own pod, from the user's file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from . import train_jobs

NEEDED = "Name a YAML file with the job's Pod or workload, as in -e preflight_pod_template=job.yml."
_MOST_BYTES = 1024 * 1024
_EXPRESSIONS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
    "Gt": "{key}>{values}",
    "Lt": "{key}<{values}",
}


@dataclass(frozen=True)
class Template:
    spec: Json
    annotations: Json  # they attach networks
    namespace: str | None

    @property
    def container(self) -> Json:
        """The one that trains."""
        return dict(max(self.spec["containers"], key=_likelihood_of_training))

    @property
    def devices(self) -> list[str]:
        """The resources that it gets from device plugins."""
        return [name for name in _asked_for(self.container) if "/" in name]

    @property
    def selectors(self) -> list[str]:
        """A node is the job's if any of them matches it."""
        always = [f"{key}={value}" for key, value in (self.spec.get("nodeSelector") or {}).items()]
        affinity = (self.spec.get("affinity") or {}).get("nodeAffinity") or {}
        terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms") or [{}]
        return [",".join([*always, *map(_expression, term.get("matchExpressions", ()))]) for term in terms]


def _expression(match: Json) -> str:
    return _EXPRESSIONS[match["operator"]].format(key=match["key"], values=",".join(map(str, match.get("values", ()))))


def gpus_of(container: Json) -> bool:
    """A dynamic resource claim does not say what it is for, so any counts."""
    return _names_gpus(container) or bool((container.get("resources") or {}).get("claims"))


def _names_gpus(container: Json) -> bool:
    return any(name.endswith("/gpu") for name in _asked_for(container))


def _likelihood_of_training(container: Json) -> tuple[bool, bool]:
    return _names_gpus(container), gpus_of(container)


def _asked_for(container: Json) -> list[str]:
    resources = container.get("resources") or {}
    asked = {**(resources.get("requests") or {}), **(resources.get("limits") or {})}
    return [name for name, count in asked.items() if str(count) != "0"]


def read_template(path: str) -> Template:
    """Of several pods in the file, the last of those that have GPUs, as a job's workers follow its launcher."""
    try:
        content = Path(path).expanduser().read_bytes()
        if len(content) > _MOST_BYTES:
            raise PreflightError(f"preflight_pod_template: {path} is larger than 1 MiB.")
        documents = json.loads(json.dumps(list(yaml.safe_load_all(content)), default=str))
        found = list(_templates(_with_train_jobs_resolved(documents), None))
        template = max(reversed(found), key=lambda each: _likelihood_of_training(each.container), default=None)
        if not template or not template.container.get("image") or not template.selectors:
            raise PreflightError(f"preflight_pod_template: {path} holds no pod with a container and an image.")
    except (OSError, yaml.YAMLError, ValueError) as error:
        raise PreflightError(f"preflight_pod_template: cannot read {path}: {' '.join(str(error).split())}") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise PreflightError(f"preflight_pod_template: the pod in {path} is malformed: {error!r}.") from None
    return template


def _with_train_jobs_resolved(documents: list[Any]) -> list[Any]:
    """A runtime's own pod has a stock image and no GPUs, so beside a TrainJob only that job's pod counts."""
    mappings = [document for document in documents if isinstance(document, dict)]
    pods = []
    for job in mappings:
        if job.get("kind") == "TrainJob":
            try:
                pods.append({"metadata": job.get("metadata"), "template": train_jobs.pod_of(job, mappings)})
            except PreflightError as error:
                raise PreflightError(f"preflight_pod_template: {error}") from None
    return pods or documents


def _templates(part: Any, namespace: str | None) -> Iterator[Template]:
    if isinstance(part, dict):
        metadata = part.get("metadata") or {}
        namespace = metadata.get("namespace", namespace)
        if isinstance(part.get("spec"), dict) and part["spec"].get("containers"):
            yield Template(part["spec"], metadata.get("annotations") or {}, namespace)
            return
        part = [value for key, value in part.items() if key != "data"]
    for each in part if isinstance(part, list) else ():
        yield from _templates(each, namespace)
