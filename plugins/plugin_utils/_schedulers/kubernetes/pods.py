"""A run's pods: made, watched and deleted, all at once."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.text import last_lines
from .kubectl import in_namespace, items, kubectl, run
from .manifest import OWNER, OWNER_LABEL, PRIORITY_CLASS, RUN_LABEL, Terms, manifest, tolerations
from .template import Template

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_PATIENCE_S = 15  # with a registry that does not answer, or a node whose last pod is only just leaving
_TO_END_S = 10
_NOT_SCHEDULED = ("Unschedulable", "SchedulingGated")
_KUEUES_GATE = "kueue.x-k8s.io/admission"
_FOR_POD_SECURITY = "The namespace needs the label pod-security.kubernetes.io/enforce=privileged"


@dataclass(frozen=True)
class Pod:
    name: str
    namespace: str
    address: str | None


@dataclass
class Started:
    """By node."""

    pods: dict[str, Pod] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)


def start_pods(
    template: Template, terms: Terms, pythons: Mapping[str, str], *, namespace: str | None, timeout_s: float
) -> Started:
    """`pythons` has each node's interpreter."""
    started, deadline = Started(), time.monotonic() + timeout_s
    names = {f"preflight-{terms.run}-{number}": node for number, node in enumerate(pythons)}

    def create(chosen: Mapping[str, str], *, by_scheduler: bool) -> dict[str, str]:
        pods = [
            manifest(template, terms, name=name, node=node, python=pythons[node], by_scheduler=by_scheduler)
            for name, node in chosen.items()
        ]
        return _create(pods, namespace, timeout_s)

    errors = create(names, by_scheduler=True)
    if any(f"no PriorityClass with name {PRIORITY_CLASS}" in error for error in errors.values()):
        errors = _kept_off_by_taints(names, template)  # which only the scheduler heeds
        errors |= create({name: node for name, node in names.items() if name not in errors}, by_scheduler=False)
    waiting = {name: node for name, node in names.items() if name not in errors}
    started.refused = {names[name]: _with_advice(error) for name, error in errors.items()}
    _watch(waiting, started, terms.run, namespace, deadline)
    return started


def _create(pods: list[Json], namespace: str | None, timeout_s: float) -> dict[str, str]:
    """By pod, why it was not made."""
    if not pods:
        return {}
    _refuse_a_queue(pods[0], namespace)
    everything = {"apiVersion": "v1", "kind": "List", "items": pods}
    done = run(
        "create", "--filename=-", "--output=name", *in_namespace(namespace), given=everything, timeout_s=timeout_s
    )
    made = set(re.findall(r"^pod/(\S+)", done.stdout, re.MULTILINE))
    lines = [re.sub(r'.*error when creating "STDIN": ', "", line) for line in done.stderr.splitlines()]
    named = {found[1]: found[2] for line in lines if (found := re.search(r'[Pp]ods? "([^"]+)" (?:is )?(.*)', line))}
    otherwise = last_lines("\n".join(lines), 1)
    names = [pod["metadata"]["name"] for pod in pods]
    return {name: named.get(name, otherwise) for name in names if name not in made}


def _refuse_a_queue(pod: Json, namespace: str | None) -> None:
    """Kueue heeds no pod's preemption policy, and may evict as soon as a pod exists. So we ask by a dry run."""
    done = run("create", "--filename=-", "--dry-run=server", "--output=json", *in_namespace(namespace), given=pod)
    if done.returncode:
        return  # the real attempt will fail too, and say why
    admitted = json.loads(done.stdout)
    if any(gate["name"] == _KUEUES_GATE for gate in admitted["spec"].get("schedulingGates", ())):
        raise PreflightError(
            f"Kueue queues every pod of the namespace {admitted['metadata']['namespace']}, and could evict other jobs "
            "to admit ours. Set preflight_namespace to one that has no default LocalQueue, or that Kueue leaves alone."
        )


def _with_advice(error: str) -> str:
    if "violates PodSecurity" in error:
        return f"{error.rstrip('.')}. {_FOR_POD_SECURITY}"
    return error


def _kept_off_by_taints(names: Mapping[str, str], template: Template) -> dict[str, str]:
    taints = {node["metadata"]["name"]: node["spec"].get("taints", ()) for node in items("nodes")}
    errors = {}
    for name, node in names.items():
        for taint in taints.get(node, ()):
            if taint["effect"] != "PreferNoSchedule" and not _is_tolerated(taint, template):
                errors[name] = f"the template does not tolerate the node's taint {taint['key']}"
    return errors


def _is_tolerated(taint: Json, template: Template) -> bool:
    if taint["key"] in (template.container.get("resources") or {}).get("limits", {}):
        return True  # clusters that taint their GPU nodes so also add the toleration
    for each in tolerations(template):
        fits_the_value = each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", "")
        if fits_the_value and all(each.get(part) in (None, "", taint[part]) for part in ("key", "effect")):
            return True
    return False


def _watch(waiting: dict[str, str], started: Started, run_id: str, namespace: str | None, deadline: float) -> None:
    stuck_since: dict[str, float] = {}
    began, given_up = time.monotonic(), []
    while waiting:
        time.sleep(min(2, 0.2 + (time.monotonic() - began) / 20))
        pods = {pod["metadata"]["name"]: pod for pod in _pods_of(run_id, namespace)}
        is_late = time.monotonic() > deadline
        events = _last_events(namespace) if is_late else {}
        for name in list(waiting):
            pod = pods.get(name)
            if pod and pod["status"]["phase"] == "Running":
                started.pods[waiting.pop(name)] = Pod(name, pod["metadata"]["namespace"], pod["status"].get("podIP"))
                continue
            trouble = _trouble(pod) if pod else "somebody deleted it"
            is_final = not pod or pod["status"]["phase"] != "Pending"
            if not trouble:
                stuck_since.pop(name, None)
            elif time.monotonic() - stuck_since.setdefault(name, time.monotonic()) > _PATIENCE_S:
                is_final = True
            if is_final or is_late:
                started.refused[waiting.pop(name)] = trouble or events.get(name, "it was not running in time")
                given_up.append(name)
    if given_up:  # or they might yet start, and hold GPUs for nothing
        run("delete", "pods", *given_up, "--wait=false", "--ignore-not-found", *in_namespace(namespace))


def _trouble(pod: Json) -> str | None:
    status = pod["status"]
    states = [status, *(each for each in status.get("conditions", ()) if each.get("reason") in _NOT_SCHEDULED)]
    for container in status.get("initContainerStatuses", ()):
        states += [state for state in container["state"].values() if state.get("reason") != "Completed"]
    for container in status.get("containerStatuses", ()):
        states += container["state"].values()
    for state in states:
        if state.get("reason") and state["reason"] not in _ON_ITS_WAY:
            return f"{state['reason']}: {last_lines(state.get('message', ''), 2).partition(' preemption: ')[0]}"
    return None


def _last_events(namespace: str | None) -> dict[str, str]:
    with suppress(PreflightError):
        events = items("events", "--field-selector=involvedObject.kind=Pod", *in_namespace(namespace))
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        return {event["involvedObject"]["name"]: f"{event['reason']}: {event['message']}" for event in events}
    return {}


def _pods_of(run_id: str, namespace: str | None) -> list[Json]:
    return items("pods", f"--selector={RUN_LABEL}={run_id}", *in_namespace(namespace))


def delete_pods(run_id: str, namespace: str | None) -> None:
    """Returns when they are gone. Those of a node that does not answer are then taken off the books."""
    pods, deadline = _pods_of(run_id, namespace), time.monotonic() + _TO_END_S
    if not pods:
        return
    namespace, ours = pods[0]["metadata"]["namespace"], f"{RUN_LABEL}={run_id}"
    _delete(namespace, labelSelector=ours)
    # What a controller left that died together with its machine.
    _delete(namespace, labelSelector=f"{OWNER_LABEL}={OWNER}", fieldSelector="status.phase=Succeeded")
    while _pods_of(run_id, namespace):
        if time.monotonic() > deadline:
            _delete(namespace, labelSelector=ours, gracePeriodSeconds="0")
            return
        time.sleep(0.2)


def _delete(namespace: str | None, **query: str) -> None:
    kubectl("delete", f"--raw=/api/v1/namespaces/{namespace}/pods?{urlencode(query)}")
