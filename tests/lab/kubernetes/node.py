"""containerd and a kubelet on one lab host. They use no cgroups, which are the whole machine's."""

import json
import subprocess
from pathlib import Path

from ..fabric import address
from .control_plane import ADDRESS, SERVICE_ADDRESS
from .images import BOUND, PAUSE
from .tools import DEBIAN, READ_ONLY_MACHINE, SYSCTLS, WITH_TOOLS, read_only_cgroups

_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{debian}/lib/cni", conf_dir = "{folder}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{folder}/container.json"
options = {{ BinaryName = "{folder}/crun" }}
"""


def pod_network(name):
    return f"198.19.{name[1:]}.0/24"


class Node:
    def __init__(self, host, folder, plane):
        self._host, self._folder, self._plane = host, folder, plane
        (folder / "cni").mkdir(parents=True)

    def mount_volume(self, source, target):
        """A network filesystem that, like Azure Files, has no hard links and shows one owner and mode for all files."""
        server = self._folder / "sftp"
        server.write_text("#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n")
        server.chmod(0o755)
        forced = "uid=50000,gid=50000,umask=0,allow_other,default_permissions,disable_hardlink"
        uncached = "dir_cache=no,attr_timeout=0,entry_timeout=0"
        command = f"sshfs -o ssh_command={server},{forced},{uncached} filer:{source} {target}"
        self._host.run(f"{command} > {self._folder}/sshfs.log 2>&1")

    def start_runtime(self, others, images):
        folder = self._folder
        self._write_runtime_files()
        script = READ_ONLY_MACHINE + read_only_cgroups(Path("/proc/mounts").read_text())
        for number, (name, value) in enumerate(SYSCTLS.items()):
            script += f"echo {value} > {folder}/sysctl{number}; mount --bind {folder}/sysctl{number} /proc/sys/{name}\n"
        script += "".join(f"ip route add {pod_network(other)} via {address(other)}\n" for other in others)
        self._host.run(f"""{WITH_TOOLS}{script}
            ip route add {SERVICE_ADDRESS} via {ADDRESS}
            mount -t tmpfs none /var/lib; mount -t tmpfs none /var/log; mount --bind /dev/null /dev/kmsg
            mount --make-rshared /
            (containerd -c {folder}/containerd.toml &
             for image in {" ".join(map(str, images))}; do ctr -n k8s.io images import $image; done
             touch {folder}/imported) > {folder}/containerd.log 2>&1 &""")

    def _write_runtime_files(self):
        folder = self._folder
        (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder, pause=PAUSE, debian=DEBIAN))
        (folder / "crun").write_text(f'#!/bin/sh\nexec {DEBIAN}/bin/crun --cgroup-manager=disabled "$@"\n')
        (folder / "crun").chmod(0o755)
        container = json.loads(subprocess.check_output([DEBIAN / "bin/ctr", "oci", "spec"]))
        del container["process"]["rlimits"]
        container["mounts"] = [mount for mount in container["mounts"] if mount["destination"] != "/run"]
        for path, source in BOUND.items():
            container["mounts"].append(
                {"destination": path, "source": source, "type": "bind", "options": ["rbind", "ro"]}
            )
        (folder / "container.json").write_text(json.dumps(container))
        addresses = {"type": "host-local", "subnet": pod_network(self._host.name), "routes": [{"dst": "0.0.0.0/0"}]}
        bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": addresses}
        (folder / "cni/pods.conflist").write_text(
            json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        )

    def start_kubelet(self):
        folder, name, plane = self._folder, self._host.name, self._plane
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(plane.certificate)}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "tlsCertFile": str(plane.certificate),
            "tlsPrivateKeyFile": str(plane.key),
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": f"{folder}/resolv.conf",
            "nodeStatusUpdateFrequency": "2s",  # which also tells of a device plugin that has come or gone
            # Leave the machine alone.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "protectKernelDefaults": True,
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            # Its disk and memory are not the node's to manage.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "localStorageCapacityIsolation": False,
        }
        (folder / "kubelet.json").write_text(json.dumps(config))
        flags = f"--config={folder}/kubelet.json --kubeconfig={plane.of_node[name]} --node-ip={address(name)}"
        wait = f"until [ -e {folder}/imported ]; do sleep 0.1; done"
        self._host.run(f"{WITH_TOOLS}({wait}; exec kubelet {flags}) > {folder}/kubelet.log 2>&1 &")
