"""A lab with Debian's Slurm and no sshd. The switch doubles as the login node."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from ..cluster import Lab
from ..fabric import address
from ..namespaces import LabError
from ..playbook import BIN, DEADLINE_S, user_environment
from .gpus import Gpus, build_plugin, gres_line
from .release import RELEASE

_CONFIG = """
ClusterName=lab
SlurmctldHost=login(198.18.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/login.pid
SlurmdPidFile={folder}/%h.pid
SlurmctldLogFile={folder}/login.log
SlurmdLogFile={folder}/%h.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
RebootProgram={folder}/reboot.sh
"""
MEMORY_MIB = 64000
_HOSTS_IN_A_LEAF = 4


class SlurmLab(Lab):
    """Each node has two CPUs, and `gpus` as GRES. A task can open only the GPUs that Slurm gave it.

    - Odd hosts have the feature `odd`. The partition `gpu` has all hosts, and `debug` has h1 and h2.
    - Slurm believes that h1 to h4 share leaf1, and the others leaf2. With `topology="block"`, the first half of the
      hosts is block1 and the rest is block2. That needs a release that `has_blocks`.
    - With `show_gpus`, the product sees the GPUs too. `gpus["h2"].set_health` then gives one a fault.
    - `node_prefix="node"` makes h1's NodeName node1, which does not resolve. `node` translates.
    - `settings` are more lines of slurm.conf, such as `{"Prolog": path}`. `configure` changes them later.
    - `scontrol reboot` restarts a node's slurmd. See `reboots` and `at_boot`.
    """

    def __init__(self, hosts, *, sshd=False, gpus=8, show_gpus=False, topology="tree", node_prefix="h", settings=None):
        if topology == "block" and not RELEASE.has_blocks:
            raise LabError("Block topology needs Slurm 23.11 or later. `make test-slurm` fetches one.")
        self._slurmctld, self._slurmd = RELEASE.program("slurmctld"), RELEASE.program("slurmd")
        super().__init__(hosts, sshd=sshd)
        self._node_prefix, self._gpu_count = node_prefix, gpus
        self._settings = {**RELEASE.settings(), "TopologyPlugin": f"topology/{topology}", **(settings or {})}
        self.slurm_folder = self.folder / "slurm"
        # Jobs inherit the PATH, in which a version manager's shims would mislead Ansible's search for Python.
        folders = [BIN, RELEASE.program("srun").parent, os.defpath, *["/usr/local/bin"] * show_gpus]
        self.env = {"SLURM_CONF": str(self.slurm_folder / "slurm.conf"), "PATH": ":".join(map(str, folders))}
        try:
            self.slurm_folder.mkdir()
            self.gpus = {name: Gpus(self, name, gpus) for name in self.names if gpus}
            if show_gpus:
                for each in self.gpus.values():
                    each.show()
            self._write_slurm_conf()
            {"tree": self._write_tree, "block": self._write_blocks}[topology]()
            self._write_gres()
            self._start_slurm()
        except BaseException:
            self._cleanup.close()
            raise

    def node(self, name):
        """Slurm's name for this host."""
        return f"{self._node_prefix}{name[1:]}"

    def _nodes(self, names):
        return ",".join(map(self.node, names))

    def _write_slurm_conf(self):
        lines = [_CONFIG.format(folder=self.slurm_folder)]
        lines += [f"{name}={value}" for name, value in self._settings.items() if value is not None]
        gres = f" Gres=gpu:h100:{self._gpu_count}" if self.gpus else ""
        for index, name in enumerate(self.names):
            names = f"NodeName={self.node(name)} NodeHostname={name} NodeAddr={address(name)}"
            lines.append(f"{names} CPUs=2 RealMemory={MEMORY_MIB} Features={('odd', 'even')[index % 2]}{gres}")
        lines.append("PartitionName=gpu Nodes=ALL Default=YES State=UP")
        lines.append(f"PartitionName=debug Nodes={self._nodes(self.names[:2])} State=UP")
        self._write("slurm.conf", lines)

    def _write_tree(self):
        leaves = [hosts for hosts in (self.names[:_HOSTS_IN_A_LEAF], self.names[_HOSTS_IN_A_LEAF:]) if hosts]
        lines = [f"SwitchName=leaf{number} Nodes={self._nodes(hosts)}" for number, hosts in enumerate(leaves, 1)]
        self._write("topology.conf", [*lines, f"SwitchName=spine Switches=leaf[1-{len(leaves)}]"])

    def _write_blocks(self):
        size = len(self.names) // 2
        blocks = (self.names[:size], self.names[size:])
        lines = [f"BlockName=block{number} Nodes={self._nodes(hosts)}" for number, hosts in enumerate(blocks, 1)]
        self._write("topology.conf", [*lines, f"BlockSizes={size}"])

    def _write_gres(self):
        if self.gpus:
            self._write("gres.conf", ["AutoDetect=off", gres_line(self.slurm_folder, self._gpu_count)])
        self._write("plugstack.conf", [f"required {build_plugin(self.slurm_folder)} {self.folder}"])
        # Before 24.05 one must be named, because detecting it needs a cgroup mount. Nothing here uses it.
        self._write("cgroup.conf", [f"CgroupPlugin={'disabled' if RELEASE.version >= (24, 5) else 'cgroup/v1'}"])

    def _write(self, name, lines):
        (self.slurm_folder / name).write_text("".join(f"{line}\n" for line in lines))

    def _start_slurm(self):
        folder = self.slurm_folder
        shutil.copy(Path(__file__).with_name("reboot.sh"), folder)
        (folder / "state").mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        with (self.folder / "hosts").open("a") as hosts:
            hosts.write("198.18.0.1 login\n")
        munged = " ".join(f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        export = f"export SLURM_CONF={folder}/slurm.conf"
        self.fabric.run(
            f"{export}; hostname login; mount --bind {self.folder}/hosts /etc/hosts\n"
            f"munged --force --socket={folder}/munge.socket {munged}; {self._slurmctld}"
        )
        for name, host in self.hosts.items():
            RELEASE.install(host)
            self._write(f"{name}.start", [export, f'exec -a slurmd {self._slurmd} "$@"'])
            host.run(f"bash {folder}/{name}.start")
        self.wait_until_idle()

    def configure(self, **settings):
        """Changes lines of slurm.conf in the running cluster. `None` takes a line away."""
        self._settings.update(settings)
        self._write_slurm_conf()
        self.shell("scontrol reconfigure").check_returncode()
        time.sleep(2)  # it returns before the nodes have read the file, and they do not say when they have

    def reboots(self, name):
        path = self.slurm_folder / f"{name}.reboots"
        return len(path.read_text()) if path.exists() else 0

    def at_boot(self, name, script):
        """The host runs this shell script in each reboot, before its slurmd starts."""
        self._write(f"{name}.at-boot", [script])

    def wait_until_idle(self):
        deadline = time.monotonic() + 60
        while (states := self.shell("sinfo --noheader --format=%T").stdout) != "idle\n":
            if time.monotonic() > deadline:
                raise LabError(f"Slurm's nodes are not idle: {states}")
            time.sleep(0.2)

    def login(self, cwd=None):
        """The prefix of a command that runs on the login node."""
        return [*self.fabric.enter(), "env", f"--chdir={cwd or self.shared}"]

    def shell(self, script):
        done = subprocess.run(
            [*self.login(), "bash", "-c", script],
            env=user_environment(**self.env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_S,
            check=False,
        )
        print(done.stdout, done.stderr)  # pytest shows it when the test fails
        return done
