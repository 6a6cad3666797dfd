"""What sites add to a cluster, and the lab lacks: stand-ins for a device plugin, for Kueue and for JobSet."""

import copy
import re
from pathlib import Path

from .images import TRAINING

_PLUGINS = "/var/lib/kubelet/device-plugins"
_JOBSET = "jobset.sigs.k8s.io"


def device_plugin():
    """Like the GPU Operator's, it tolerates only the taint of GPU nodes."""
    container = {
        "name": "plugin",
        "image": TRAINING,
        "command": ["/usr/bin/python3", "-I", str(Path(__file__).with_name("device_plugin.py"))],
        "volumeMounts": [{"name": "plugins", "mountPath": _PLUGINS}],
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": "plugins", "hostPath": {"path": _PLUGINS}}],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
    }
    labels = {"app": "device-plugin"}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "device-plugin", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }


def default_queue():
    """What Kueue's webhook does to each new pod of a namespace that has a LocalQueue named `default`."""
    common = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "kueue"}}
    gate = 'Object.spec.schedulingGates{name: "kueue.x-k8s.io/admission"}'
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    change = {"expression": f"Object{{spec: Object.spec{{schedulingGates: [{gate}]}}}}"}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": change}],
    }
    items = [
        {**common, "kind": "MutatingAdmissionPolicy", "spec": policy},
        {**common, "kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "kueue"}},
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def jobs_of(job_set):
    """The Jobs that JobSet's controller makes, with the labels that it gives their pods."""
    name, jobs = job_set["metadata"]["name"], []
    for replicated in job_set["spec"]["replicatedJobs"]:
        for index in range(replicated["replicas"]):
            spec = copy.deepcopy(replicated["template"]["spec"])
            spec.setdefault("completionMode", "Indexed")
            labels = {"jobset-uid": f"uid-of-{name}", "job-index": index, "job-global-index": len(jobs)}
            spec["template"]["metadata"] = {"labels": {f"{_JOBSET}/{key}": str(labels[key]) for key in labels}}
            metadata = {**job_set["metadata"], "name": f"{name}-{replicated['name']}-{index}"}
            jobs.append({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    return {"apiVersion": "v1", "kind": "List", "items": jobs}


def action_after(job_set, failure):
    """What JobSet's controller does about a Job with this condition `Failed`. The first rule that matches counts."""
    for rule in job_set["spec"]["failurePolicy"]["rules"]:
        has_the_reason = failure["reason"] in rule.get("onJobFailureReasons", [failure["reason"]])
        patterns = rule.get("onJobFailureMessagePatterns", [""])
        if has_the_reason and any(re.search(pattern, failure["message"]) for pattern in patterns):
            return rule["action"]
    return "RestartJobSet"
