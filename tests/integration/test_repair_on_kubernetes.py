"""The repair loop on a real cluster. The reboot is a stand-in inside the lab's host."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.stored import load_report

from lab.kubernetes import KubernetesLab, why_not_here
from lab.kubernetes.cluster import EXAMPLES
from lab.kubernetes.images import TRAINING
from lab.login_shell import printed_command
from lab.pages import block
from lab.reboots import Shutdown

pytestmark = [pytest.mark.kubernetes, pytest.mark.skipif(bool(why_not_here()), reason=str(why_not_here()))]


def tainted(lab):
    nodes = [node for node in lab.get("nodes") if "gpufleet.preflight/bad" in str(node["spec"].get("taints"))]
    return [node["metadata"]["name"] for node in nodes]


def with_a_fault_on_h3(folder):
    """The lab's pods see no GPU that could fail, so the finding is written into a real run's report."""
    report = load_report(folder)
    h3 = replace(report.hosts["h3"], verdict="bad", findings=[finding("gpu.reset", "h3", "It asks for a reset.")])
    changed = replace(report, passed=False, hosts={**report.hosts, "h3": h3})
    (folder / "report.json").write_text(json.dumps(changed.to_json()))
    (folder / "bad_hosts.txt").write_text("h3\n")


def test_a_tainted_node_is_rebooted_over_ssh_once_its_job_has_ended():
    with KubernetesLab(4, sshd=True) as lab:
        shutdown = Shutdown(lab, "h3")

        def play(name, *flags, **variables):
            return lab.start(name, *flags, account="admin", **variables).finish()

        template = str(EXAMPLES / "gated-job.yml")
        first = play("kubernetes", preflight_pod_template=template, preflight_level="inspect")
        with_a_fault_on_h3(first.folder)
        job = {"name": "a", "image": TRAINING, "command": ["sleep", "300"]}
        lab.create("Pod", "theirs", {"nodeName": "h3", "containers": [job]})
        assert (play("drain").code, tainted(lab)) == (0, ["h3"])

        status = lab.shell(f"ansible-playbook gpufleet.preflight.status -i {lab.inventory}")
        printed = printed_command(status.output)
        assert "h3 is not rebooted: it still runs a job" in lab.shell(printed).output
        lab.kubectl("delete", "pod", "theirs", "--grace-period=1")
        repaired = lab.shell(printed)
        assert (repaired.code, "h3 is resumed" in repaired.output, shutdown.count, tainted(lab)) == (0, True, 1, [])
        assert repaired.report["run"]["scheduler"] == "kubernetes"

        assert (play("drain", preflight_nodes="h3", preflight_reason="loud fan").code, tainted(lab)) == (0, ["h3"])
        assert lab.shell(block("repair.md", "kubectl taint")).code == 0
        assert "We have drained 0 of 4 nodes in Kubernetes" in play("status").output
