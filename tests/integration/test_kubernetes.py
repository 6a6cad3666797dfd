"""A real cluster, under the examples' own RBAC."""

import json
import os
import signal
from pathlib import Path

import pytest
import yaml

from lab.faults import kill_host
from lab.kubernetes import KubernetesLab, why_not_here
from lab.kubernetes.add_ons import action_after, default_queue, jobs_of
from lab.kubernetes.cluster import EXAMPLES
from lab.kubernetes.images import TRAINING
from lab.kubernetes.tools import SYSCTLS
from lab.pages import block
from lab.playbook import Result

pytestmark = pytest.mark.skipif(bool(why_not_here()), reason=str(why_not_here()))
slow = pytest.mark.kubernetes
JOB = EXAMPLES / "gated-job.yml"
USUAL = {"preflight_pod_template": str(JOB), "preflight_rails": "rail0,rail1"}
TAINT = "gpufleet.preflight/bad"


def machine():
    return [Path("/proc/sys", name).read_text() for name in SYSCTLS], sorted(Path("/sys/fs/cgroup").glob("*/*/"))


@pytest.fixture(scope="module")
def cluster():
    before = machine()
    with KubernetesLab(4) as lab:
        yield lab
        assert machine() == before


@pytest.fixture
def lab(cluster):
    yield cluster
    cluster.fabric.slow("h3", "rail1", 1)
    cluster.kubectl(
        "delete", "cronjobs,jobs,pods,services,quota,mutatingadmissionpolicies", "--all", "--grace-period=1"
    )
    cluster.kubectl("delete", "configmap", "preflight", "--ignore-not-found")
    cluster.kubectl("label", "namespace", "preflight", "pod-security.kubernetes.io/enforce=privileged", "--overwrite")
    cluster.kubectl("patch", "nodes", *cluster.names, '--patch={"spec": {"taints": null, "unschedulable": null}}')
    cluster.kubectl("apply", f"--filename={EXAMPLES}/rbac-test.yml")
    cluster.wait_until("all nodes offer GPUs", lambda: set(cluster.gpus().values()) == {8})


def add_settings(lab, **settings):
    """To the examples' settings.yml, which is where the page tells the user to put them."""
    own = yaml.safe_dump({"preflight_rails": "rail0,rail1", **settings})
    (lab.home / "settings.yml").write_text((EXAMPLES / "settings.yml").read_text() + own)


def fleet(lab, *flags, **variables):
    return lab.start("kubernetes", *flags, **{**USUAL, **variables})


def template(lab, container=(), **spec):
    pod = {"kind": "Pod", "spec": {"containers": [{"name": "a", "image": TRAINING, **dict(container)}], **spec}}
    (lab.shared / "pod.yml").write_text(yaml.safe_dump(pod))
    return str(lab.shared / "pod.yml")


def tainted(lab):
    nodes = [node for node in lab.get("nodes") if TAINT in str(node["spec"].get("taints"))]
    return {node["metadata"]["name"]: json.loads(node["metadata"]["annotations"][TAINT]) for node in nodes}


def test_a_fleet_is_tested_and_its_bad_node_is_tainted(lab):
    lab.fabric.slow("h3", "rail1", 0.5)
    add_settings(lab)
    result = lab.shell(block("kubernetes.md", "gpufleet.preflight.kubernetes -e"), "preflight")
    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("rail.slow", "rail1")])
    assert (lab.get("pods"), "a pod needs hostPID" in result.output) == ([], True)
    assert "h3 is drained" in lab.shell(block("kubernetes.md", "preflight.drain"), "preflight-drain").output
    assert {name: note["part"] for name, note in tainted(lab).items()} == {"h3": "rail1"}


@slow
def test_a_gated_job_fails_then_avoids_the_bad_node_which_a_recheck_brings_back(lab):
    lab.fabric.slow("h3", "rail1", 0.5)
    add_settings(lab)
    lab.kubectl("cordon", "h4")
    assert lab.shell(block("kubernetes.md", "create configmap")).code == 0
    for state in lab.gate_states(3).values():
        assert (state["exitCode"], state["message"][:15]) == (1, "Bad nodes: h3. ")
        assert "h3 is bad: rail1" in lab.kubectl("logs", state["pod"], "--container=preflight")
    lab.kubectl("delete", "job", "train", "--cascade=foreground")
    lab.kubectl("uncordon", "h4")
    stored = {"preflight_report_dir": str(lab.reports)}
    assert "h3 would be drained" in lab.start("drain", "--check", account="preflight-drain", **stored).finish().output
    assert tainted(lab) == {}
    lab.kubectl("taint", "node", "h3", "theirs=1:PreferNoSchedule")
    assert lab.start("drain", account="preflight-drain", **stored).finish().code == 0

    lab.kubectl("apply", f"--filename={JOB}")
    assert {node: state["exitCode"] for node, state in lab.gate_states(3).items()} == {"h1": 0, "h2": 0, "h4": 0}
    lab.kubectl("wait", "job/train", "--for=condition=Complete", "--timeout=100s")

    recheck = {"account": "admin", "preflight_pod_template": str(JOB), **stored}
    lab.fabric.slow("h3", "rail1", 0.3)
    first = tainted(lab)["h3"]
    assert lab.start("recheck", **recheck).finish().code != 0
    assert tainted(lab)["h3"]["reason"] != first["reason"]
    lab.fabric.slow("h3", "rail1", 1)
    assert "h3 is resumed" in lab.start("recheck", **recheck).finish().output
    assert [node["spec"].get("taints") for node in lab.get("nodes")][2] == [
        {"key": "theirs", "value": "1", "effect": "PreferNoSchedule"}
    ]


def start_with_h4_to_spare(lab, start):
    lab.fabric.slow("h3", "rail1", 0.5)
    lab.give_the_examples_their_files(preflight_tests="rail")
    lab.kubectl("cordon", "h4")
    start()
    lab.wait_until("the pods have nodes", lambda: sum("nodeName" in pod["spec"] for pod in lab.get("pods")) == 3)
    lab.kubectl("uncordon", "h4")


def failures_of_jobs(lab):
    conditions = [each for job in lab.get("jobs") for each in job["status"].get("conditions", ())]
    return [each for each in conditions if each["type"] == "Failed"]


@slow
def test_a_draining_job_replaces_its_bad_node_by_itself(lab):
    start_with_h4_to_spare(lab, lambda: lab.shell(block("kubernetes.md", "draining-job.yml")))
    lab.kubectl("wait", "job/train-draining", "--for=condition=Complete", "--timeout=200s")
    gates = []
    for pod in lab.get("pods"):
        code = pod["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"]
        gates.append((code, pod["spec"]["nodeName"]))
        log = lab.kubectl("logs", pod["metadata"]["name"], "--container=preflight")
        assert ("h3 is drained." in log) == (code == 4)
        assert "account" not in str(pod["spec"]["containers"])
    assert sorted(gates) == [(0, "h1"), (0, "h2"), (0, "h4"), (4, "h1"), (4, "h2"), (4, "h3")]
    assert {name: note["part"] for name, note in tainted(lab).items()} == {"h3": "rail1"}


@slow
def test_the_jobs_of_a_jobset_are_tested_together_and_start_again_only_after_a_taint(lab):
    job_set = yaml.safe_load((EXAMPLES / "draining-jobset.yml").read_text())

    def actions():
        lab.wait_until("all Jobs have failed", lambda: len(failures_of_jobs(lab)) == 3)
        return {action_after(job_set, failure) for failure in failures_of_jobs(lab)}

    start_with_h4_to_spare(lab, lambda: lab.apply(jobs_of(job_set)))
    assert (actions(), list(tainted(lab))) == ({"RestartJobSetAndIgnoreMaxRestarts"}, ["h3"])
    lab.kubectl("delete", "jobs", "--all", "--cascade=foreground")

    lab.fabric.slow("h4", "rail1", 0.5)  # a second node would be more than the share
    try:
        lab.apply(jobs_of(job_set))
        assert (actions(), list(tainted(lab))) == ({"FailJobSet"}, ["h3"])
    finally:
        lab.fabric.slow("h4", "rail1", 1)
    assert "preflight_drain_share is 0.25" in lab.kubectl("logs", "job/train-workers-1", "--container=preflight")


@slow
def test_a_gate_refuses_min_good(lab):
    lab.give_the_examples_their_files(preflight_min_good=2)
    lab.kubectl("apply", f"--filename={JOB}")
    for state in lab.gate_states(3).values():
        assert (state["exitCode"], "use --drain" in state["message"]) == (2, True)


@slow
def test_a_recheck_lets_a_drained_nodes_device_plugin_back_and_no_job(lab):
    lab.fabric.slow("h3", "rail1", 0.5)
    fleet(lab, preflight_tests="rail").finish()
    lab.start("drain", account="preflight-drain").finish()
    lab.fabric.slow("h3", "rail1", 1)
    lab.kubectl("delete", "pods", "--namespace=kube-system", "--field-selector=spec.nodeName=h3")  # as a reboot does
    waiting = {"name": "a", "image": TRAINING, "command": ["true"]}
    lab.create("Pod", "theirs", {"nodeSelector": {"kubernetes.io/hostname": "h3"}, "containers": [waiting]})
    lab.wait_until("h3 offers no GPU", lambda: lab.gpus()["h3"] == 0)
    without_the_rights = fleet(lab, preflight_level="inspect", preflight_nodes="h3", preflight_report_dir="other")
    assert "offers no nvidia.com/gpu" in without_the_rights.finish().output

    run = lab.start("recheck", account="admin")
    run.wait_for("round 1")
    (node,) = lab.get("nodes", "--field-selector=metadata.name=h3")
    assert (node["spec"].get("unschedulable"), node["spec"]["taints"]) == (
        None,
        [{"key": TAINT, "effect": "NoSchedule"}],
    )
    assert "nodeName" not in lab.get("pods", "--field-selector=metadata.name=theirs")[0]["spec"]
    assert (run.finish().code, tainted(lab)) == (0, {})


@slow
def test_no_pod_is_made_where_kueue_would_queue_it(lab):
    lab.apply(default_queue())
    trying = ("run", "a", f"--image={TRAINING}", "--dry-run=server", "--output=json")
    lab.wait_until("pods are queued", lambda: "schedulingGates" in lab.kubectl(*trying, check=False))
    result = fleet(lab, preflight_level="inspect").finish()
    assert (set(result.not_good().values()), "Kueue queues every pod" in result.said("h1")) == ({"untested"}, True)
    lab.kubectl("delete", "mutatingadmissionpolicies", "--all")
    lab.wait_until("no pod is queued", lambda: "schedulingGates" not in lab.kubectl(*trying))


@slow
def test_the_pages_acceptance_runs_beside_the_jobs_network_daemon(lab):
    lab.kubectl("label", "nodes", *lab.names, "fabric.topograph.run/tier-0=leaf1", "fabric.topograph.run/tier-1=spine1")
    job = yaml.safe_load(JOB.read_text())
    pod = job["spec"]["template"]
    pod["metadata"] = {"annotations": {"container.apparmor.security.beta.kubernetes.io/logs": "unconfined"}}
    daemon = {
        "name": "daemon",
        "image": TRAINING,
        "command": ["sh", "-c", "touch /dev/shm/daemon; exec sleep 600"],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    pod["spec"]["containers"] += [daemon, {"name": "logs", "image": TRAINING}]
    payloads = [{"name": "daemon", "run": "test -e /dev/shm/daemon"}]
    add_settings(lab, preflight_soak=0, preflight_payloads=payloads, preflight_tests="rail,daemon")
    (lab.home / JOB.name).write_text(yaml.safe_dump(job))  # the page tells the user to put their own pod there
    try:
        result = lab.shell(block("kubernetes.md", "gpufleet.preflight.accept"), "preflight")
    finally:
        (lab.home / JOB.name).write_text(JOB.read_text())
        lab.kubectl("label", "nodes", *lab.names, "fabric.topograph.run/tier-0-", "fabric.topograph.run/tier-1-")
    assert (result.code, result.not_good(), (result.folder / "acceptance.html").exists()) == (0, {}, True)
    assert "containers of the template: logs." in " ".join(result.output.split())
    host = result.report["hosts"]["h1"]
    assert ("daemon" in host["tests"], host["settings"]["switch"], host["settings"]["block"]) == (
        True,
        "leaf1",
        "spine1",
    )


@slow
def test_a_pod_that_never_starts_is_named(lab):
    lab.give_the_examples_their_files(preflight_join_timeout_s=15, preflight_tests="rail")
    lab.kubectl("cordon", "h3", "h4")
    lab.kubectl("apply", f"--filename={JOB}")
    states = lab.gate_states(2)
    # By now it may have taken the place of one that has ended.
    (late,) = {"train-0", "train-1", "train-2"} - {state["pod"][:7] for state in states.values()}
    assert [(state["exitCode"], f"(pod {late})" in state["message"]) for state in states.values()] == [(1, True)] * 2


@slow
def test_kubeflows_variables_and_a_secret_place_pods_on_their_own_network(lab):
    lab.give_the_examples_their_files(preflight_rails="eth0", preflight_tests="gemm,allreduce", preflight_sizes_mb=0.1)
    job = yaml.safe_load(JOB.read_text())
    spec = job["spec"]["template"]["spec"]
    spec.update(hostNetwork=False, subdomain="train")
    values = {"PET_NNODES": "3", "WORLD_SIZE": "24", "PET_MASTER_ADDR": "train-0.train", "PREFLIGHT_SECRET": "s3cr3t"}
    gate = spec["initContainers"][0]
    gate["env"] = [gate["env"][1], *({"name": name, "value": value} for name, value in values.items())]
    lab.create(
        "Service", "train", {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"job-name": "train"}}
    )
    lab.kubectl("apply", "--filename=-", given=json.dumps(job))
    states = lab.gate_states(3)
    assert {state["exitCode"] for state in states.values()} == {0}
    assert Result(0, "", lab.reports / "latest", 0).report["hosts"].keys() == states.keys()


@slow
def test_the_nightly_job_runs_within_the_cluster(lab):
    lab.give_the_examples_their_files(preflight_tests="rail")
    assert lab.shell(block("kubernetes.md", "nightly.yml")).code == 0
    lab.wait_until("it has ended", lambda: lab.get("jobs")[0]["status"].get("conditions"))
    assert "Preflight PASSED: 4 of 4" in lab.kubectl("logs", "job/tonight")
    assert Result(0, "", lab.reports / "nightly/latest", 0).report["run"]["scheduler"] == "kubernetes"


@slow
def test_the_inventory_on_the_pods_network_with_a_payload_and_a_soak(lab):
    lab.kubectl("label", "nodes", "h1", "h2", "h3", "pool=a", "rack=r1", "--overwrite")
    lab.kubectl("cordon", "h3")
    options = {"plugin": "gpufleet.preflight.kubernetes", "selector": "pool=a", "switch_label": "rack"}
    (lab.shared / "nodes.yml").write_text(json.dumps(options))
    (lab.shared / "data").write_bytes(os.urandom(3_000_000))
    result = lab.start(
        "kubernetes",
        "--limit=label_rack_r1",
        inventory=lab.shared / "nodes.yml",
        preflight_pod_template=template(lab, {"securityContext": {"runAsUser": 1000, "readOnlyRootFilesystem": True}}),
        preflight_payloads=[
            {"name": "size", "push": [str(lab.shared / "data")], "run": "test $(wc -c < data) = 3000000"}
        ],
        preflight_tests="size",
        preflight_soak="4s",
        preflight_slow_ratio=0.2,  # nothing shapes the pods' network
        preflight_loss_ratio=0.5,
    ).finish()
    assert (result.not_good(), "cordoned" in result.said("h3")) == ({"h3": "untested"}, True)
    host = result.report["hosts"]["h1"]
    assert (host["tests"], host["settings"]["switch"]) == (["gemm", "rail", "size", "soak"], "r1")


@slow
@pytest.mark.parametrize(
    ("has_class", "reason"), [(True, "Insufficient nvidia.com/gpu"), (False, "devices unavailable for nvidia.com/gpu")]
)
def test_taken_gpus_and_a_taint_leave_a_node_untested_and_nobody_is_evicted(lab, has_class, reason):
    if not has_class:
        lab.kubectl("delete", "priorityclass", "gpufleet-preflight")
    lab.kubectl("create", "priorityclass", f"low-{has_class}".lower(), "--value=-10")
    sleeper = {
        "name": "a",
        "image": TRAINING,
        "command": ["sleep", "300"],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }
    lab.create(
        "Pod", "theirs", {"nodeName": "h2", "containers": [sleeper], "priorityClassName": f"low-{has_class}".lower()}
    )
    lab.kubectl("taint", "node", "h4", "theirs=1:NoSchedule")
    result = fleet(lab, preflight_level="inspect").finish()
    assert result.not_good() == {"h2": "untested", "h4": "untested"}
    assert (reason in result.said("h2"), "taint" in result.said("h4")) == (True, True)
    assert result.report["hosts"]["h1"]["facts"]["limits"]["memlock_bytes"] == "unlimited"
    assert [(pod["metadata"]["name"], pod["status"]["phase"]) for pod in lab.get("pods")] == [("theirs", "Running")]


@slow
def test_pod_security_a_quota_and_a_missing_image_are_named(lab):
    lab.kubectl("label", "namespace", "preflight", "pod-security.kubernetes.io/enforce-")
    said = fleet(lab, preflight_level="inspect").finish().said("h1")
    assert ("violates PodSecurity" in said, "enforce=privileged" in said) == (True, True)
    lab.kubectl("create", "quota", "few", "--hard=pods=3")
    lab.wait_until("the quota counts", lambda: lab.get("quota")[0]["status"].get("used"))
    result = fleet(lab, preflight_pod_template=template(lab, {"image": "gone:1", "imagePullPolicy": "Never"})).finish()
    assert set(result.not_good().values()) == {"untested"}
    assert ("ErrImageNeverPull" in result.said("h1"), "exceeded quota" in result.said("h4")) == (True, True)
    assert lab.get("pods") == []


@slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_pod_outlives_its_controller(lab, how):
    run = fleet(lab)
    run.wait_for("round 1")
    os.killpg(run.process.pid, how)
    run.finish()
    if how == signal.SIGKILL:
        lab.wait_until("the pods are gone", lambda: not lab.get("pods"))
    assert lab.get("pods") == []


@slow
def test_pods_end_by_themselves_where_nobody_can_delete_them(lab):
    run = fleet(lab, preflight_probe_timeout_s=5)
    run.wait_for("round 1")
    lab.kubectl("delete", "rolebinding", "preflight-test")
    run.process.kill()
    run.finish()
    lab.wait_until("they have ended", lambda: {pod["status"]["phase"] for pod in lab.get("pods")} == {"Succeeded"})


@slow
def test_a_lost_pod_and_a_lost_node_are_named_and_the_rest_finish():
    with KubernetesLab(4) as lab:
        run = fleet(lab)
        run.wait_for("round 2")
        lab.kubectl("delete", "pods", "--field-selector=spec.nodeName=h2", "--wait=false")
        kill_host(lab, "h4")
        assert run.finish().not_good() == {"h2": "unreachable", "h4": "unreachable"}
        assert lab.get("pods") == []
