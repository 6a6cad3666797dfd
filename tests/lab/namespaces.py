"""A set of namespaces that lives as long as the process that made it."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_PACKAGES = {
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "ip": "iproute2",
    "tc": "iproute2",
    "nft": "nftables",
    "sshd": "openssh-server",
    "ssh": "openssh-client",
}


class LabError(Exception):
    pass


def check_machine():
    missing = sorted({package for tool, package in _PACKAGES.items() if not shutil.which(tool, path=SEARCH_PATH)})
    if missing:
        raise LabError(f"The lab needs these packages: {' '.join(missing)}. `make test` installs them.")
    if os.geteuid():
        raise LabError("The lab needs root, to make namespaces. `make test` and `make demo` use sudo for it.")


class Namespaces:
    """Its PID 1 waits on a pipe from us. However we end, the pipe closes, and the kernel ends all that is inside."""

    def __init__(self, name, setup=""):
        self.name = name
        script = f"set -e\n{setup}\nip link set lo up\necho ready\nread -r _"
        self._process = subprocess.Popen(
            [
                "unshare",
                "--net",
                "--uts",
                "--mount",
                "--pid",
                "--fork",
                "--mount-proc",
                "--kill-child",
                "bash",
                "-c",
                script,
            ],
            env={"PATH": SEARCH_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        said = self._process.stdout.readline()
        if said != "ready\n":
            self.close()
            raise LabError(f"The lab cannot make namespaces here; a container must be privileged. {said.strip()}")
        self.pid = next(pid for pid in _all_pids() if _status(pid).get("PPid") == str(self._process.pid))
        self._identity = os.readlink(f"/proc/{self.pid}/ns/pid")

    def enter(self, *kinds):
        return ["nsenter", f"--target={self.pid}", *(f"--{kind}" for kind in kinds or ("net", "uts", "mount", "pid"))]

    def run(self, script, *kinds):
        done = subprocess.run(
            [*self.enter(*kinds), "sh", "-ec", script],
            env={"PATH": SEARCH_PATH},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise LabError(f"On {self.name}, `{script}` failed: {done.stderr.strip()}")
        return done.stdout

    def processes(self):
        """Command lines by process id."""
        found = {}
        for pid in _all_pids():
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/pid") == self._identity:
                    found[pid] = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").strip()
        return {pid: command for pid, command in found.items() if command}

    def freeze(self):
        """Its kernel still acknowledges packets, so nobody's connection fails."""
        for _ in range(2):  # again for those forked meanwhile
            for pid in self.processes().keys() - {self.pid}:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)

    def close(self):
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()


def _all_pids():
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def _status(pid):
    with suppress(OSError):
        return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {}
