"""Where the Makefile unpacks Kubernetes and its runtime, and what keeps them from changing this machine."""

from ..mounts import ROOT

TOOLS = (ROOT / ".cache/kubernetes").resolve()
CONDA_BIN, DEBIAN = TOOLS / "conda/bin", TOOLS / "debian/usr"
WITH_TOOLS = f"export PATH={CONDA_BIN}:{DEBIAN}/bin:$PATH\n"
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids")
# The kubelet insists on these, and namespaces would not keep it from writing them for the whole machine.
SYSCTLS = {"vm/overcommit_memory": 1, "kernel/panic_on_oops": 1, "kernel/panic": 10}

# `remount,bind,ro` changes only this namespace's view. Without `bind` it would change the machine's.
READ_ONLY_MACHINE = """
for folder in /proc/sys/vm /proc/sys/kernel /proc/sys/fs; do
  mount --bind $folder $folder; mount -o remount,bind,ro $folder
done
mount -o remount,bind,ro /sys
mount -t tmpfs none /sys/fs/cgroup
"""


def read_only_cgroups(mounts):
    """`mounts` is the machine's /proc/mounts: controllers can be mounted only together as they are there."""
    script = ""
    for line in mounts.splitlines():
        _, _, kind, options, *_ = line.split()
        own = [name for name in options.split(",") if name in CONTROLLERS]
        if kind == "cgroup" and own:
            for name in own:
                folder = f"/sys/fs/cgroup/{name}"
                script += f"mkdir {folder}; mount -t cgroup -o {','.join(own)} cgroup {folder}\n"
                script += f"mount -o remount,bind,ro {folder}\n"
    return script
