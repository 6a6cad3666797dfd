"""Our pod for one node: the job's own, waiting for our commands in place of running the job."""

from __future__ import annotations

from dataclasses import dataclass

from ....module_utils._core.records import Json
from .companions import companions_of
from .nodes import TAINT
from .template import Template

RUN_LABEL, OWNER_LABEL = "gpufleet.preflight/run", "app.kubernetes.io/managed-by"
OWNER = "gpufleet.preflight"
PRIORITY_CLASS = "gpufleet-preflight"
HEARD_FILE = "/tmp/.preflight-heard"  # each of the controller's commands touches it

_NOT_OF_THE_POD = (
    *("affinity", "nodeName", "nodeSelector", "topologySpreadConstraints", "schedulerName", "schedulingGates"),
    *("priority", "priorityClassName", "preemptionPolicy", "hostname", "subdomain", "readinessGates"),
)
_NOT_OF_THE_CONTAINER = ("args", "ports", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_QUEUES = ("kueue.x-k8s.io/", "scheduling.k8s.io/", "scheduling.volcano.sh/", "kubectl.kubernetes.io/")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"  # the name of a container follows
# The first process. It reaps orphans, and ends when no runner is left and the controller has been silent for long.
_WAITER = f"""
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
first_s, later_s = map(float, sys.argv[1:])
ends = time.time() + first_s
while time.time() < ends:
    time.sleep(2)
    if "@gpufleet.preflight.runner" in open("/proc/net/unix", errors="replace").read():
        ends = time.time() + later_s
    elif os.path.exists("{HEARD_FILE}"):
        os.unlink("{HEARD_FILE}")
        ends = time.time() + later_s
"""


@dataclass(frozen=True)
class Terms:
    run: str
    first_silence_s: float  # while the other pods start
    silence_s: float
    deadline_s: float


def tolerations(template: Template) -> list[Json]:
    return [*(template.spec.get("tolerations") or ()), {"key": TAINT, "operator": "Exists"}]


def manifest(template: Template, terms: Terms, *, name: str, node: str, python: str, by_scheduler: bool) -> Json:
    """Either way it evicts nobody: its priority class never preempts, and a kubelet does not for an ordinary pod."""
    container = {key: value for key, value in template.container.items() if key not in _NOT_OF_THE_CONTAINER}
    container.setdefault("name", "preflight")  # it keeps the job's name, by which annotations give it devices
    container["terminationMessagePolicy"] = "FallbackToLogsOnError"
    container["command"] = [python, "-I", "-c", _WAITER, str(terms.first_silence_s), str(terms.silence_s)]
    spec = {key: value for key, value in template.spec.items() if key not in _NOT_OF_THE_POD}
    spec.update(
        containers=[container],
        initContainers=companions_of(template).init_containers,
        tolerations=tolerations(template),
        restartPolicy="Never",
        terminationGracePeriodSeconds=1,
        activeDeadlineSeconds=int(terms.deadline_s),
    )
    _give_it_a_temporary_folder(spec, container)
    mounted = {mount["name"] for each in (container, *spec["initContainers"]) for mount in _mounts(each)}
    spec["volumes"] = [volume for volume in spec.get("volumes") or () if volume["name"] in mounted]
    if by_scheduler:
        only_there = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_there]}}
        spec.update(priorityClassName=PRIORITY_CLASS, affinity={"nodeAffinity": required})
    else:
        spec["nodeName"] = node
    annotations = _annotations(template, spec)
    # None of the job's labels, or its Services and controllers would take this pod for theirs.
    metadata = {"name": name, "labels": {RUN_LABEL: terms.run, OWNER_LABEL: OWNER}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _annotations(template: Template, spec: Json) -> Json:
    names = [container["name"] for container in (*spec["containers"], *spec["initContainers"])]
    annotations = {}
    for key, value in template.annotations.items():
        is_of_a_missing_container = key.startswith(_APPARMOR) and key.removeprefix(_APPARMOR) not in names
        if not key.startswith(_QUEUES) and not is_of_a_missing_container:
            annotations[key] = value
    return {**annotations, "kubectl.kubernetes.io/default-container": names[0]}  # which `kubectl exec` then enters


def _mounts(container: Json) -> list[Json]:
    return [*(container.get("volumeMounts") or ()), *(container.get("volumeDevices") or ())]


def _give_it_a_temporary_folder(spec: Json, container: Json) -> None:
    """The job's own may be read-only, or shared between nodes."""
    others = [mount for mount in container.get("volumeMounts") or () if mount["mountPath"].rstrip("/") != "/tmp"]
    container["volumeMounts"] = [*others, {"name": "preflight-tmp", "mountPath": "/tmp"}]
    spec["volumes"] = [*(spec.get("volumes") or ()), {"name": "preflight-tmp", "emptyDir": {}}]
