"""Which of a job's other containers our pod runs too. Most serve the job alone, but its network may depend on one."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....module_utils._core.errors import PreflightError, nearest
from ....module_utils._core.records import Json
from ....module_utils._core.text import listing
from .template import Template, gpus_of

KEEP = "gpufleet.preflight/keep"  # an annotation of the job's pod, with names of containers
_OUR_BUNDLE = "preflight.pyz"


@dataclass
class Companions:
    init_containers: list[Json] = field(default_factory=list)  # those of our pod, in their order
    left_out: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        if not self.left_out:
            return []
        return [
            f"The test pods leave out these containers of the template: {listing(self.left_out)}. "
            f"If the job's network or GPUs need one, name it in the pod's annotation {KEEP}."
        ]


def companions_of(template: Template) -> Companions:
    """An ordinary container is kept as a sidecar, so that it starts before ours and ends with it."""
    first = template.spec.get("initContainers") or []
    beside = [each for each in template.spec["containers"] if each != template.container]
    named = _named_containers(template, [*first, *template.spec["containers"]])
    found = Companions()
    for container in first:
        if container.get("restartPolicy") == "Always" or container.get("name") in named:
            found.init_containers.append(container)
        elif not _is_our_gate(container):
            found.left_out.append(str(container.get("name")))
    for container in beside:
        if container.get("name") in named or _may_manage_the_network(container):
            found.init_containers.append({**container, "restartPolicy": "Always"})
        else:
            found.left_out.append(str(container.get("name")))
    return found


def _named_containers(template: Template, containers: list[Json]) -> list[str]:
    named = str(template.annotations.get(KEEP) or "").replace(",", " ").split()
    known = [str(container.get("name")) for container in containers]
    for name in named:
        if name not in known:
            raise PreflightError(f"{KEEP}: the pod has no container '{name}'. {nearest(name, known)}")
    return named


def _may_manage_the_network(container: Json) -> bool:
    """As the daemon of GKE's GPUDirect-TCPXO does. One that holds GPUs is a part of the training."""
    if gpus_of(container):
        return False
    rights = container.get("securityContext") or {}
    added = (rights.get("capabilities") or {}).get("add") or ()
    return bool(rights.get("privileged")) or "NET_ADMIN" in added


def _is_our_gate(container: Json) -> bool:
    return _OUR_BUNDLE in str([container.get("command"), container.get("args")])
