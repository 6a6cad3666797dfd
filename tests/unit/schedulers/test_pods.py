"""What needs no cluster: the user's template, a pod's place in its job, and the checks within a pod."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.remedies import by_the_setups_cause
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.placement import find_placement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.kubernetes.template import read_template

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, not_good, report_of, show_nvidia

POD = {"KUBERNETES_SERVICE_HOST": "10.0.0.1", "NODE_NAME": "n7"}
MASTER_AND_WORKERS = {"VC_TASK_INDEX": "0", "VC_MASTER_NUM": "1", "VC_WORKER_NUM": "3", "VC_WORKER_HOSTS": "a,b,c"}
PYTORCH_JOB = """
kind: Service
spec: {clusterIP: None}
---
kind: PyTorchJob
metadata: {namespace: team}
spec:
  pytorchReplicaSpecs:
    Worker:
      template:
        metadata: {annotations: {k8s.v1.cni.cncf.io/networks: "a,b"}}
        spec:
          nodeSelector: {pool: gpu}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: zone, operator: In, values: [a, b]}]
                  - matchExpressions: [{key: spot, operator: DoesNotExist}]
          containers: [{image: logs}, {image: train, resources: {limits: {amd.com/gpu: 8}}}]
    Launcher:
      template: {spec: {containers: [{image: launch}]}}
"""


def test_the_pod_that_trains_is_found_in_any_workload(tmp_path):
    (tmp_path / "job").write_text(PYTORCH_JOB.replace("\n", "\r\n"), "utf-16")
    template = read_template(str(tmp_path / "job"))
    assert (template.container["image"], template.namespace, len(template.annotations)) == ("train", "team", 1)
    assert template.selectors == ["pool=gpu,zone in (a,b)", "pool=gpu,!spot"]


@pytest.mark.parametrize("text", ["", "kind: Service", "spec: {containers: [a]}", "a: {{ .Values.x }}", "a:\n\tb"])
def test_a_file_without_a_pod_is_refused(tmp_path, text):
    (tmp_path / "job").write_text(text)
    with pytest.raises(PreflightError, match="preflight_pod_template"):
        read_template(str(tmp_path / "job"))


@pytest.mark.parametrize(
    ("env", "rank", "tasks"),
    [
        ({"JOB_COMPLETION_INDEX": "2", "NNODES": "4", "JOB_UID": "u"}, 2, 4),
        ({"JOB_COMPLETION_INDEX": "0", "JOB_INDEX": "1", "NNODES": "4", "MASTER_ADDR": "a"}, 4, 4),
        ({"RANK": "1", "WORLD_SIZE": "3", "MASTER_ADDR": "a"}, 1, 3),
        ({"PET_NODE_RANK": "1", "PET_NNODES": "2", "WORLD_SIZE": "16", "PET_MASTER_ADDR": "a"}, 1, 2),
        ({"LWS_GROUP_SIZE": "4", "LWS_WORKER_INDEX": "2", "LWS_LEADER_ADDRESS": "serve-0.serve.team"}, 2, 4),
        ({"VC_TASK_INDEX": "1", "VC_WORKER_NUM": "2", "VC_WORKER_HOSTS": "a-worker-0.a,a-worker-1.a"}, 1, 2),
        ({**MASTER_AND_WORKERS, "WORLD_SIZE": "4", "RANK": "1", "MASTER_ADDR": "a"}, 1, 4),
    ],
)
def test_a_pod_is_placed_by_its_jobs_variables_and_named_by_node(env, rank, tasks):
    place = find_placement({**POD, **env})
    assert (place.host, place.rank, place.tasks, place.scheduler) == ("n7", rank, tasks, "kubernetes")


@pytest.mark.parametrize(
    "env",
    [
        {"JOB_COMPLETION_INDEX": "0"},
        {"NNODES": "2"},
        {"NNODES": "2", "RANK": "0"},
        {"VC_TASK_INDEX": "0"},
        {"VC_WORKER_NUM": "4", "VC_WORKER_HOSTS": "a,b,c,d"},
        MASTER_AND_WORKERS,
        {**MASTER_AND_WORKERS, "NNODES": "4"},
    ],
)
def test_a_pod_that_cannot_find_the_others_does_not_pass_alone(env):
    with pytest.raises(PreflightError):
        find_placement({**POD, **env})


@pytest.mark.parametrize(
    ("path", "kinds", "switch", "block"),
    [
        ("root.leaf1.n7", "switch.switch.node", "leaf1", None),
        ("root.spine2.leaf1.n7", "switch.switch.switch.node", "leaf1", "spine2"),
        ("rack3.n7", "block.node", None, "rack3"),
    ],
)
def test_a_block_of_slurms_topology_is_no_leaf(path, kinds, switch, block):
    place = find_placement({"SLURMD_NODENAME": "n7", "SLURM_TOPOLOGY_ADDR": path, "SLURM_TOPOLOGY_ADDR_PATTERN": kinds})
    assert (place.switch, place.block) == (switch, block)


def in_a_pod(folder, *, gpus):
    hardware = Hardware(folder).fill("mellanox", gpus="nvidia")
    hardware.write("proc/self", environ="KUBERNETES_SERVICE_HOST=10.0.0.1\0")
    hardware.write("dev", **{f"nvidia{number}": "" for number in range(gpus)})
    show_nvidia(hardware, links=(12,) * gpus)
    return facts_of(hardware)


def test_what_a_template_withholds_condemns_no_node(tmp_path):
    few, whole = in_a_pod(tmp_path / "a", gpus=2), in_a_pod(tmp_path / "b", gpus=8)
    assert not_good(report_of({"n1": few})) == {"n1": "untested"}
    assert any("/dev/kmsg mounted" in item["reason"] for item in whole["not_run"])
    whole["limits"]["memlock_bytes"] = 8 * 2**20
    assert findings_of(report_of({"n1": whole}), ["fail"]) == {("n1", "setup.pod", "memlock")}


@pytest.mark.parametrize(
    ("check", "message", "words"),
    [
        ("setup.profile", "cannot write: [Errno 28] No space left on device", "Free some space on that disk"),
        ("setup.profile", "cannot write: [Errno 30] Read-only file system", "set preflight_env_dir or"),
        ("setup.venv", "cannot build: [Errno 13] Permission denied: '/opt'", "set preflight_venv to"),
        ("host.unreachable", "Failed to create temporary directory.", "ansible_remote_tmp"),
        ("setup.profile", "Cannot render: no such rail", "usually in preflight_profile"),
    ],
)
def test_a_setups_remedy_follows_from_its_cause(check, message, words):
    assert words in by_the_setups_cause(finding(check, "h1", message)).remedy
