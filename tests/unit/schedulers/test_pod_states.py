"""What we make of the pods that Kubernetes lists: ours as they start, and others' before a reboot."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes import cluster, pods

RUNNING = {"phase": "Running"}
FETCHED = {"initContainerStatuses": [{"state": {"terminated": {"reason": "Completed", "exitCode": 0}}}]}
UNSCHEDULABLE = {"phase": "Pending", "conditions": [{"reason": "Unschedulable", "message": "Insufficient gpu"}]}


def waiting(reason, **more):
    return {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}], **more}


def refusal(monkeypatch, *statuses):
    """The pod has each status for ten seconds."""
    clock = SimpleNamespace(now=0)

    def listed(*__):
        status = statuses[clock.now // 10]
        clock.now += 10
        return [{"metadata": {"name": "p", "namespace": "team"}, "status": status}]

    monkeypatch.setattr(pods, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda __: None))
    monkeypatch.setattr(pods, "items", listed)
    monkeypatch.setattr(pods, "run", lambda *__: None)
    started = pods.Started()
    pods._watch({"p": "n1"}, started, "run", None, deadline=600)
    assert [*started.pods, *started.refused] == ["n1"]
    return started.refused.get("n1")


def test_a_pod_may_pull_its_image_after_an_init_container_has_ended(monkeypatch):
    assert refusal(monkeypatch, *[waiting("PodInitializing", **FETCHED)] * 9, RUNNING) is None


def test_each_new_trouble_gets_its_own_time_to_pass(monkeypatch):
    pulling = [waiting("ContainerCreating")] * 5
    assert refusal(monkeypatch, UNSCHEDULABLE, *pulling, waiting("ErrImagePull"), *pulling, RUNNING) is None


@pytest.mark.parametrize("more", [{}, FETCHED])
def test_a_trouble_that_lasts_is_named(monkeypatch, more):
    retries = [waiting("ErrImagePull", **more), waiting("ImagePullBackOff", **more)] * 2
    assert refusal(monkeypatch, *retries).startswith("ErrImagePull")


def test_a_service_that_holds_gpus_is_a_job_even_if_the_pods_can_be_listed_only_once(monkeypatch):
    def served_on(node, **container):
        owners = [{"kind": "ReplicaSet"}]
        return {"metadata": {"ownerReferences": owners}, "spec": {"nodeName": node, "containers": [container]}}

    answers = [[served_on("n1", resources={"limits": {"nvidia.com/gpu": "8"}}), served_on("n2")]]

    def listed(*__):
        if not answers:
            raise PreflightError("Too many requests.")
        return answers.pop()

    monkeypatch.setattr(cluster, "items", listed)
    assert cluster.KubernetesCluster().nodes_with_jobs() == {"n1"}
