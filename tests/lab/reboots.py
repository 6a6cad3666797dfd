"""A stand-in for `shutdown` inside a lab host, so that no test can reboot the machine that runs the lab."""

import os
import shutil
import uuid
from pathlib import Path

from .namespaces import SEARCH_PATH, LabError

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_STAND_IN = """#!/bin/sh
# Debian's shutdown is a link to systemctl, so this stands in for both.
[ "$*" = "-r now" ] || {{ echo running; exit; }}
[ ! -e {folder}/refuse ] || {{ echo "Access denied" >&2; exit 1; }}
echo >> {folder}/count
(sleep 1; sh {folder}/at-boot; cat /proc/sys/kernel/random/uuid > {folder}/boot_id) < /dev/null > /dev/null 2>&1 &
"""


class Shutdown:
    """A reboot runs `at_boot`, and then gives the host another boot id.

    Until this is in place the host has the machine's own boot id, and the product refuses to reboot it.
    """

    def __init__(self, lab, name):
        host, self._folder = lab.hosts[name], lab.folder / name / "shutdown"
        if os.readlink(f"/proc/{host.pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
            raise LabError(f"{name} has no mounts of its own.")
        self._folder.mkdir()
        program = self._folder / "program"
        program.write_text(_STAND_IN.format(folder=self._folder))
        program.chmod(0o755)
        for file, text in {"count": "", "at-boot": "", "boot_id": f"{uuid.uuid4()}\n"}.items():
            (self._folder / file).write_text(text)
        found = filter(None, (shutil.which("shutdown", path=folder) for folder in SEARCH_PATH.split(":")))
        real = {Path(path).resolve() for path in found}
        if not real:
            host.run(f"mount -t tmpfs none /usr/local/sbin; cp {program} /usr/local/sbin/shutdown")
        for path in real:
            host.run(f"mount --bind {program} {path}; cmp {program} {path}")
        host.run(f'cmp {program} "$(command -v shutdown)"; mount --bind {self._folder}/boot_id {_BOOT_ID}')

    @property
    def count(self):
        return len((self._folder / "count").read_text())

    def at_boot(self, script):
        (self._folder / "at-boot").write_text(script)

    def refuse(self, refuses):
        if refuses:
            (self._folder / "refuse").touch()
        else:
            (self._folder / "refuse").unlink()
