"""The cluster as a whole, and running kubectl and the playbooks against it."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from ..cluster import Lab
from ..fabric import address
from ..mounts import ROOT
from ..namespaces import LabError
from ..pages import block
from ..playbook import ANSIBLE, DEADLINE_S, Result, Run, user_environment
from .add_ons import device_plugin
from .control_plane import ControlPlane
from .images import write_images
from .node import Node, pod_network
from .tools import CONDA_BIN, TOOLS, read_only_cgroups

EXAMPLES = ROOT / "examples/kubernetes"
NAMESPACE = "preflight"


def why_not_here():
    if "/sys/fs/cgroup/memory" not in read_only_cgroups(Path("/proc/mounts").read_text()):
        return "The Kubernetes lab needs cgroup v1. Boot with systemd.unified_cgroup_hierarchy=0, or use such a VM."
    if not TOOLS.exists() or not shutil.which("sshfs"):
        return "The Kubernetes lab is not installed. `make test-kubernetes` does that, with micromamba."
    return None


class KubernetesLab(Lab):
    """A device plugin offers eight GPUs on each node. The first step of docs/kubernetes.md is done.

    `reports` has the files of the examples' volume, and `home` is the user's own copy of the examples.
    """

    def __init__(self, hosts, *, sshd=False):
        if why := why_not_here():
            raise LabError(why)
        super().__init__(hosts, sshd=sshd)
        try:
            self._start_cluster()
            self._furnish()
        except BaseException:
            self._cleanup.close()
            raise

    def _start_cluster(self):
        self._own = self.folder / "kubernetes"
        self._own.mkdir()
        self._plane = ControlPlane(self.fabric, self._own, self.names)
        self._plane.start_api_server()
        images = write_images(self._own)
        nodes = {name: Node(host, self._own / name, self._plane) for name, host in self.hosts.items()}
        self.reports, self._volume = self.shared / "volume", self._own / "volume"
        self.reports.mkdir()
        self._volume.mkdir()
        for name, node in nodes.items():
            node.mount_volume(self.reports, self._volume)
            node.start_runtime([other for other in self.names if other != name], images)
            self.fabric.run(f"ip route add {pod_network(name)} via {address(name)}")
        self.wait_until("the API server is ready", lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok")
        self._plane.start_the_rest()
        for node in nodes.values():
            node.start_kubelet()
        self.wait_until("all nodes have joined", lambda: len(self.get("nodes")) == len(nodes))

    def _furnish(self):
        self._accounts, self.home = {"admin": self._plane.admin}, self.folder / "clone/examples/kubernetes"
        self.kubectl("label", "nodes", *self.names, "nvidia.com/gpu.present=true")
        self.apply(device_plugin(), "--namespace=kube-system")
        shutil.copytree(EXAMPLES, self.home)
        shutil.copytree(ROOT / "inventories", self.folder / "clone/inventories")
        first_step = self.shell(block("kubernetes.md", "create namespace"))
        if first_step.code:
            raise LabError(first_step.output)
        volume = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteMany"]}
        self.create("PersistentVolume", "reports", {**volume, "hostPath": {"path": str(self._volume)}})
        self.kubectl("apply", f"--filename={EXAMPLES}/reports.yml")
        for account in ("preflight", "preflight-drain"):
            self._accounts[account] = self._plane.kubeconfig(
                account, self.kubectl("create", "token", account), NAMESPACE
            )
        self.wait_until("no node is tainted", lambda: not any(node["spec"].get("taints") for node in self.get("nodes")))
        self.wait_until("pods have an account", lambda: "default" in self.kubectl("get", "serviceaccounts"))
        self.wait_until("all nodes offer GPUs", lambda: set(self.gpus().values()) == {8})

    def gpus(self):
        """How many each node offers."""
        nodes = self.get("nodes")
        return {node["metadata"]["name"]: int(node["status"]["allocatable"].get("nvidia.com/gpu", 0)) for node in nodes}

    def env(self, account):
        """It inherits no KUBECONFIG, and reaches nothing but the lab."""
        return {
            "KUBECONFIG": str(self._accounts[account]),
            "KUBECACHEDIR": str(self._own / "cache"),
            "PATH": f"{CONDA_BIN}:{user_environment()['PATH']}",
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections"),
            "NO_PROXY": "*",
        }

    def kubectl(self, *arguments, given=None, check=True):
        command = [CONDA_BIN / "kubectl", f"--kubeconfig={self._plane.admin}", f"--cache-dir={self._own}/cache"]
        done = subprocess.run(
            [*self.fabric.enter("net"), *command, f"--namespace={NAMESPACE}", *map(str, arguments)],
            env={"PATH": os.environ["PATH"]},
            input=given,
            capture_output=True,
            text=True,
            timeout=DEADLINE_S,
            check=False,
        )
        if check and done.returncode:
            raise LabError(f"kubectl {arguments[0]} failed: {done.stderr}")
        return done.stdout

    def get(self, kind, *flags):
        return json.loads(self.kubectl("get", kind, "--output=json", *flags))["items"]

    def apply(self, document, *flags):
        self.kubectl("apply", "--filename=-", *flags, given=json.dumps(document))

    def create(self, kind, name, spec):
        given = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.kubectl("create", "--filename=-", given=json.dumps(given))

    def wait_until(self, what, is_so, timeout_s=180):
        deadline = time.monotonic() + timeout_s
        while not is_so():
            if time.monotonic() > deadline:
                logs = "".join(f"\n{path}:\n{path.read_text()[-1200:]}" for path in self._own.rglob("[kc]*.log"))
                raise LabError(f"Never: {what}.{logs}")
            time.sleep(0.3)

    def start(self, playbook, *flags, account="preflight", inventory=None, **variables):
        prefix, name = self.fabric.enter("net"), f"gpufleet.preflight.{playbook}"
        return Run(inventory, self.home, *flags, playbook=name, env=self.env(account), prefix=prefix, **variables)

    def shell(self, script, account="admin"):
        """As the user types it in `home`. The first command that fails ends it."""
        env, started = user_environment(**self.env(account)), time.monotonic()
        done = subprocess.run(
            [*self.fabric.enter("net"), "sh", "-ec", script],
            cwd=self.home,
            env={**env, "PATH": f"{ANSIBLE}:{env['PATH']}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=DEADLINE_S,
            check=False,
        )
        print(done.stdout)  # pytest shows it when the test fails
        return Result(done.returncode, done.stdout, self.home / "reports/latest", time.monotonic() - started)

    def give_the_examples_their_files(self, **settings):
        """As docs/kubernetes.md does."""
        (self.shared / "settings.yml").write_text(json.dumps({"preflight_rails": "rail0,rail1", **settings}))
        if not (self.shared / "preflight.pyz").exists():
            self.start("payload", preflight_payload=str(self.shared / "preflight.pyz")).finish()
        files = (self.shared / "preflight.pyz", self.shared / "settings.yml", EXAMPLES / "gated-job.yml")
        self.kubectl("delete", "configmap", "preflight", "--ignore-not-found")
        self.kubectl("create", "configmap", "preflight", *(f"--from-file={path}" for path in files))

    def gate_states(self, count):
        """By node, once so many pods' first init container has ended."""

        def states():
            ended = {}
            for pod in self.get("pods"):
                for container in pod["status"].get("initContainerStatuses", ())[:1]:
                    if state := container["state"].get("terminated"):
                        ended[pod["spec"]["nodeName"]] = {**state, "pod": pod["metadata"]["name"]}
            return ended

        self.wait_until("the gates have ended", lambda: len(states()) == count, DEADLINE_S)
        return states()
