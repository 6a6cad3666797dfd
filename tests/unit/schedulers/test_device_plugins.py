"""A drained node is opened to DaemonSets for a while. At no moment may a job start on it."""

import copy

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import Retest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes import device_plugins, taints
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.nodes import (
    TAINT,
    why_unavailable,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import Mark

GPU, DRAINED = "nvidia.com/gpu", [{"key": TAINT, "effect": "NoSchedule"}]


class OneNode:
    """An API server. `specs` has every state that the node was in."""

    def __init__(self):
        status = {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {GPU: "0"}}
        self.node, self.specs = {"metadata": {"name": "n1"}, "spec": {}, "status": status}, []

    def nodes(self):
        return [copy.deepcopy(self.node)]

    def patch(self, name, changes):
        for change in changes:
            *parents, key = (part.replace("~1", "/") for part in change["path"].split("/")[1:])
            holder = self.node
            for parent in parents:
                holder = holder[parent]
            if change["op"] == "test":
                assert holder.get(key) == change["value"]
            elif change["op"] == "add":
                holder[key] = change["value"]
            else:
                del holder[key]
        self.specs.append(copy.deepcopy(self.node["spec"]))


@pytest.fixture
def api(monkeypatch):
    api = OneNode()
    monkeypatch.setattr(taints, "ThroughKubectl", lambda: api)
    monkeypatch.setattr(device_plugins, "items", lambda kind: api.nodes())
    monkeypatch.setattr(device_plugins, "_LOOK_EVERY_S", 0)
    cluster = taints.Kubernetes()
    cluster.standings()
    cluster.drain("n1", Mark("rail.slow", Retest.from_words([], None)))
    return api


def wait():
    return device_plugins.wait_for_device_plugins(["n1"], [GPU], timeout_s=0.01, say=print)


def test_a_plugin_that_never_comes_is_named_and_the_taint_is_put_back(api):
    assert f"offers no {GPU}" in wait()["n1"]
    __, opened, closed = api.specs
    assert (opened["unschedulable"], closed) == (True, {"taints": DRAINED, "unschedulable": False})


def test_a_node_that_offers_its_gpus_is_not_touched(api):
    api.node["status"]["allocatable"][GPU] = "7"
    assert (wait(), len(api.specs)) == ({}, 1)


def test_somebody_elses_cordon_is_not_lifted(api):
    api.node["spec"]["unschedulable"] = True
    assert "Somebody else" in wait()["n1"]
    assert api.node["spec"] == {"taints": DRAINED, "unschedulable": True}


def test_a_node_that_a_killed_run_left_open_is_still_ours_and_can_be_tested_and_resumed(api):
    cluster = taints.Kubernetes()
    cluster.open_to_daemonsets("n1")
    assert (cluster.standings()["n1"].mark.reason, why_unavailable(api.node)) == ("rail.slow", None)
    cluster.resume("n1")
    assert api.node["spec"] == {"taints": [], "unschedulable": False}


def test_the_taint_is_put_back_although_somebody_changed_the_taints_at_that_moment(api, monkeypatch):
    patch, refusals = api.patch, [PreflightError("testing value /spec/taints failed")]

    def refuse_the_first_closing(name, changes):
        if api.node["spec"].get("unschedulable") and refusals:
            raise refusals.pop()
        patch(name, changes)

    monkeypatch.setattr(api, "patch", refuse_the_first_closing)
    wait()
    assert api.node["spec"] == {"taints": DRAINED, "unschedulable": False}


def test_a_node_that_cannot_be_closed_does_not_keep_the_others_open(api, monkeypatch):
    taints.Kubernetes().open_to_daemonsets("n1")
    patch, stubborn = api.patch, copy.deepcopy(api.node)
    stubborn["metadata"]["name"] = "n0"

    def refuse_n0(name, changes):
        if name == "n0":
            raise PreflightError("n0 is refused.")
        patch(name, changes)

    monkeypatch.setattr(api, "nodes", lambda: copy.deepcopy([stubborn, api.node]))
    monkeypatch.setattr(api, "patch", refuse_n0)
    with pytest.raises(PreflightError, match="n0 is refused"):
        device_plugins.close_to_daemonsets(["n0", "n1"])
    assert api.node["spec"] == {"taints": DRAINED, "unschedulable": False}
