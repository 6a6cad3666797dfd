"""Hosts with sshd on a fabric, and an inventory that reaches them from outside the lab."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .fabric import Fabric, address
from .mounts import ROOT, covering
from .namespaces import SEARCH_PATH, Namespaces, check_machine

WHEELS = ROOT / ".wheels"  # the Makefile fills it

_DAEMONS = ("sshd", "slurmd", "lldpd")
_HOST_SETUP = """
hostname {name}
{own_folders}
mount -t sysfs none /sys
mount --bind {home}/../hosts /etc/hosts
mkdir /run/sshd
cd /
"""
_SSHD_CONFIG = """
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
UsePAM no
PidFile none
Subsystem sftp internal-sftp
SetEnv HOME={home} PIP_NO_INDEX=1 "PIP_FIND_LINKS={wheels}" PIP_CONFIG_FILE=/dev/null
"""


class Lab:
    """Hosts h1 to hN. Each has its own /tmp and home; all see `shared`, and a pip that serves only torch."""

    def __init__(self, hosts, *, mbit=200, lossless=False, sshd=True):
        check_machine()
        self._sshd = sshd
        self.names = [f"h{number}" for number in range(1, hosts + 1)]
        with ExitStack() as stack:
            self.folder = Path(tempfile.mkdtemp(prefix="lab-", dir="/var/tmp"))  # the hosts do not see our /tmp
            stack.callback(shutil.rmtree, self.folder)
            self.shared, self.inventory = self.folder / "shared", self.folder / "inventory.yml"
            self.shared.mkdir()
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key"], check=True)
            lines = ["127.0.0.1 localhost", *(f"{address(name)} {name}" for name in self.names), ""]
            (self.folder / "hosts").write_text("\n".join(lines))
            self.fabric = Fabric(mbit, lossless=lossless)
            stack.callback(self.fabric.close)
            self.hosts = {name: self._start_host(name, stack) for name in self.names}
            self._write_ssh()
            self.write_inventory()
            self._cleanup = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _start_host(self, name, stack):
        home = self.folder / name
        (home / "tmp").mkdir(parents=True)
        (home / "tmp").chmod(0o1777)
        mounts = {"/tmp": f"--bind {home}/tmp", "/run": "-t tmpfs none", "/dev/shm": "-t tmpfs none"}
        own_folders = "".join(covering(folder, f"mount {how} {folder}", stash=home) for folder, how in mounts.items())
        host = Namespaces(name, _HOST_SETUP.format(name=name, home=home, own_folders=own_folders))
        stack.callback(host.close)
        self.fabric.plug_in(host)
        self._write_sshd_config(home, home)
        if self._sshd:
            host.run(f"{shutil.which('sshd', path=SEARCH_PATH)} -f {home}/sshd_config")
        return host

    def _write_sshd_config(self, folder, home):
        (folder / "sshd_config").write_text(_SSHD_CONFIG.format(folder=self.folder, home=home, wheels=WHEELS.as_uri()))

    def _write_ssh(self):
        """Only ssh enters the lab. Its control masters end with the switch's PID namespace."""
        options = f"-F none -i {self.folder}/key -o UserKnownHostsFile={self.folder}/known_hosts"
        (self.folder / "known_hosts").write_text(f"* {(self.folder / 'key.pub').read_text()}")
        (self.folder / "ssh").write_text(
            f'#!/bin/sh\nexec {shlex.join(self.fabric.enter("net", "pid"))} ssh {options} "$@"\n'
        )
        (self.folder / "ssh").chmod(0o755)

    @property
    def mpi_over_ssh(self):
        """What lets mpirun on one host reach the others."""
        options = f"-F none -i {self.folder}/key -o UserKnownHostsFile={self.folder}/known_hosts"
        return {"OMPI_MCA_plm_rsh_args": options, "OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "rail0"}

    def write_inventory(self, **host_vars):
        hosts = {name: {"ansible_host": address(name), **host_vars.get(name, {})} for name in self.names}
        connection = {
            "ansible_ssh_executable": str(self.folder / "ssh"),
            "ansible_ssh_transfer_method": "piped",
            "ansible_control_path_dir": str(self.folder / "cp"),
            "ansible_python_interpreter": os.environ.get("LAB_HOST_PYTHON", "auto"),
        }
        self.inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": connection}}, indent=1))

    def cover(self, name, folder, options):
        """Mount a tmpfs over one host's folder."""
        mount = f"mount -t tmpfs -o {options} none {folder}"
        self.hosts[name].run(covering(folder, mount, stash=self.folder / name))

    def our_processes(self):
        """What a preflight run has left on the hosts: everything but their daemons and PID 1."""
        return {
            name: left
            for name, host in self.hosts.items()
            if (
                left := [
                    line for pid, line in host.processes().items() if pid != host.pid and not line.startswith(_DAEMONS)
                ]
            )
        }
