"""A lab with Debian's Slurm and no sshd. The switch doubles as the login node."""

import os
import shutil
import subprocess
import time

from .cluster import Lab
from .fabric import address
from .namespaces import SEARCH_PATH, LabError
from .playbook import BIN, DEADLINE_S, user_environment

_CONFIG = """
ClusterName=lab
SlurmctldHost=login(198.18.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/login.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/login.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
TopologyPlugin=topology/tree
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
PartitionName=gpu Nodes=ALL Default=YES State=UP
PartitionName=debug Nodes=h[1-2] State=UP
"""


class SlurmLab(Lab):
    """Odd hosts have the feature `odd`. Slurm believes that h1 to h4 share leaf1, and the others leaf2."""

    def __init__(self, hosts, *, sshd=False):
        if not shutil.which("slurmctld", path=SEARCH_PATH):
            raise LabError("This lab needs slurmctld, slurmd, slurm-client and munge. `make test` installs them.")
        super().__init__(hosts, sshd=sshd)
        try:
            self._start_slurm()
        except BaseException:
            self._cleanup.close()
            raise

    def _start_slurm(self):
        folder = self.folder / "slurm"
        folder.mkdir()
        # Jobs inherit the PATH, in which a version manager's shims would mislead Ansible's search for Python.
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{BIN}:{os.defpath}"}
        nodes = "".join(
            f"NodeName={name} NodeAddr={address(name)} CPUs=2 Features={('odd', 'even')[index % 2]}\n"
            for index, name in enumerate(self.names)
        )
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder) + nodes)
        leaves = {name: hosts for name, hosts in (("leaf1", self.names[:4]), ("leaf2", self.names[4:])) if hosts}
        (folder / "topology.conf").write_text(
            "".join(f"SwitchName={name} Nodes={','.join(hosts)}\n" for name, hosts in leaves.items())
            + f"SwitchName=spine Switches={','.join(leaves)}\n"
        )
        # Named, because detecting it needs a cgroup mount, which hosts lack. Nothing here uses it.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        with (self.folder / "hosts").open("a") as hosts:
            hosts.write("198.18.0.1 login\n")
        munged = " ".join(f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        export = f"export SLURM_CONF={folder}/slurm.conf"
        self.fabric.run(
            f"{export}; hostname login; mount --bind {self.folder}/hosts /etc/hosts\n"
            f"munged --force --socket={folder}/munge.socket {munged}; slurmctld"
        )
        for host in self.hosts.values():
            host.run(f"{export}; slurmd")
        self.wait_until_idle()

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
