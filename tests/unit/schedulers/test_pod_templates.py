"""The test pod that is made from a job's file, and what a node's labels say."""

import json

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes import cluster, train_jobs
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.companions import companions_of
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.manifest import Terms, manifest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.nodes import host_variables
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.template import read_template

from lab.mounts import ROOT
from lab.pages import block

APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
TRAIN = {"name": "train", "image": "train", "resources": {"limits": {"nvidia.com/gpu": 8}}}
CLAIMING = {"name": "train", "image": "train", "resources": {"claims": [{"name": "gpus"}]}}
RUNTIME = yaml.safe_load("""
kind: ClusterTrainingRuntime
metadata: {name: torch-distributed}
spec:
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: stock
                      env: [{name: A, value: "1"}, {name: B, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
                      resources: {limits: {cpu: 4}}
""")
TRAINER = {"image": "ours", "env": [{"name": "B", "value": "2"}], "resourcesPerNode": {"limits": {"amd.com/gpu": 8}}}
POOL, FOR_THE_TRAINER = {"nodeSelector": {"pool": "gpu"}}, {"targetJobs": [{"name": "node"}]}
PATCHED_JOBS = [{"name": "node", "template": {"spec": {"template": {"spec": POOL}}}}]


def template_of(folder, *documents):
    (folder / "job.yml").write_text(yaml.safe_dump_all(documents))
    return read_template(str(folder / "job.yml"))


def pod(annotations=None, **spec):
    return {"kind": "Pod", "metadata": {"annotations": annotations}, "spec": spec}


def our_pod(template):
    return manifest(template, Terms("run", 1, 1, 1), name="ours", node="n1", python="python3", by_scheduler=True)


def train_job(**spec):
    spec.update(runtimeRef={"name": "torch-distributed"}, trainer=TRAINER)
    return {"kind": "TrainJob", "metadata": {"namespace": "team"}, "spec": spec}


def test_a_networks_daemon_is_kept_with_its_volumes_and_the_rest_are_named(tmp_path):
    daemon = {"name": "tcpxo-daemon", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}
    daemon["volumeMounts"] = [{"name": "sys", "mountPath": "/hostsysfs"}]
    containers, first = [daemon, TRAIN, {"name": "logs"}], [{"name": "download"}]
    template = template_of(tmp_path, pod(containers=containers, initContainers=first, volumes=[{"name": "sys"}]))
    spec = our_pod(template)["spec"]
    assert (spec["initContainers"], spec["volumes"][0]) == ([{**daemon, "restartPolicy": "Always"}], {"name": "sys"})
    assert companions_of(template).left_out == ["download", "logs"]


def test_the_pages_annotation_keeps_containers_and_a_misspelt_name_is_refused(tmp_path):
    keep = yaml.safe_load(block("kubernetes.md", "gpufleet.preflight/keep"))
    spec = {"containers": [TRAIN, {"name": "metrics"}], "initContainers": [{"name": "nccl-plugin-installer"}]}
    assert our_pod(template_of(tmp_path, pod(keep, **spec)))["spec"]["initContainers"] == [
        {"name": "nccl-plugin-installer"},
        {"name": "metrics", "restartPolicy": "Always"},
    ]
    with pytest.raises(PreflightError, match="no container 'nccl-plugin-installer'"):
        companions_of(template_of(tmp_path, pod(keep, containers=spec["containers"])))


@pytest.mark.parametrize("example", ["gated-job.yml", "draining-job.yml", "draining-jobset.yml"])
def test_our_own_gate_is_left_out_without_a_warning(example):
    companions = companions_of(read_template(str(ROOT / "examples/kubernetes" / example)))
    assert (companions.init_containers, companions.warnings()) == ([], [])


def test_an_annotation_for_a_container_follows_that_container(tmp_path):
    annotations = {f"{APPARMOR}train": "unconfined", f"{APPARMOR}logs": "runtime/default"}
    ours = our_pod(template_of(tmp_path, pod(annotations, containers=[TRAIN, {"name": "logs"}])))
    assert [key for key in ours["metadata"]["annotations"] if key.startswith(APPARMOR)] == [f"{APPARMOR}train"]
    assert ours["spec"]["containers"][0]["name"] == "train"


def test_a_resource_claim_shows_the_container_that_trains_and_a_busy_node(tmp_path, monkeypatch):
    theirs = pod(containers=[{"name": "logs", "image": "logs"}, CLAIMING], nodeName="n2")
    assert template_of(tmp_path, theirs).container == CLAIMING
    assert template_of(tmp_path, pod(containers=[{**CLAIMING, "name": "nic"}, TRAIN])).container == TRAIN
    nodes = [{"metadata": {"name": name}, "spec": {}, "status": {}} for name in ("n1", "n2")]
    monkeypatch.setattr(cluster, "items", lambda kind, *_: nodes if kind == "nodes" else [theirs])
    assert [name for name, doing in cluster.KubernetesCluster().activities().items() if doing.is_busy] == ["n2"]


@pytest.mark.parametrize(
    "changes",
    [
        {"podSpecOverrides": [{**FOR_THE_TRAINER, **POOL}]},
        {"podTemplateOverrides": [{**FOR_THE_TRAINER, "spec": POOL}]},
        {"runtimePatches": [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": PATCHED_JOBS}}}}]},
    ],
    ids=["Trainer 2.0", "Trainer 2.1", "later"],
)
def test_a_train_job_changes_the_pod_of_its_runtime(tmp_path, changes):
    template = template_of(tmp_path, train_job(**changes), RUNTIME)
    container = template.container
    assert (container["image"], container["resources"]) == ("ours", {"limits": {"cpu": 4, "amd.com/gpu": 8}})
    assert container["env"] == [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    assert (template.selectors, template.namespace) == (["pool=gpu"], "team")


def test_a_runtime_that_is_not_in_the_file_is_asked_of_the_cluster(tmp_path, monkeypatch):
    cluster = {"ClusterTrainingRuntime.trainer.kubeflow.org/torch-distributed": RUNTIME}

    def kubectl(verb, name, *flags):
        if name not in cluster:
            raise PreflightError("kubectl get failed: not found.")
        return json.dumps(cluster[name])

    monkeypatch.setattr(train_jobs, "kubectl", kubectl)
    assert template_of(tmp_path, train_job()).container["image"] == "ours"
    cluster.clear()
    with pytest.raises(PreflightError, match=r"preflight_pod_template: .* Put that in the same file"):
        template_of(tmp_path, train_job())


@pytest.mark.parametrize(
    ("prefix", "levels", "switch", "above"),
    [
        ("fabric.topograph.run/tier-", "012", "0", "1"),
        ("topology.k8s.aws/network-node-layer-", "123", "3", "2"),
        ("topology.k8s.aws/network-node-layer-", "1234", "4", "3"),
        ("cloud.google.com/gce-topology-", ["block", "subblock", "host"], "subblock", "block"),
    ],
)
def test_the_nearest_level_is_the_switch_and_the_next_is_the_block(prefix, levels, switch, above):
    node = {"metadata": {"labels": {prefix + level: level for level in levels}}, "spec": {}, "status": {}}
    variables = host_variables(node)
    assert (variables["preflight_switch"], variables["preflight_block"]) == (switch, above)
