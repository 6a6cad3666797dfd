"""Make and erase the folder of a journal. It holds the run's secrets, so it is private and must not outlive the run."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from ..._report.storage.other_disks import TEMPORARY_PLACES
from .janitor import is_running
from .shelves import OVERFLOW


class JournalFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._overflow = path, None
        with suppress(OSError):  # read now, because Ansible removes the folder with the link
            self._overflow = os.readlink(path / OVERFLOW)

    @classmethod
    def make(cls, scratch: Path, controller_pid: int) -> JournalFolder:
        """Its name says which process it belongs to."""
        path = Path(tempfile.mkdtemp(prefix=f"preflight-{_this_machine()}-{controller_pid}-", dir=scratch))
        for place in TEMPORARY_PLACES:
            if os.access(place, os.W_OK) and os.stat(place).st_dev != path.stat().st_dev:
                (path / OVERFLOW).symlink_to(f"{place}/preflight-overflow-{os.urandom(8).hex()}")
                break
        return cls(path)

    def erase(self) -> None:
        doomed = self.path.with_name(f"{self.path.name}-erased")
        with suppress(OSError):
            self.path.rename(doomed)  # so that a step that is still running can add nothing
        if self._overflow:
            shutil.rmtree(self._overflow, ignore_errors=True)
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)


def erase_abandoned(scratch: Path) -> None:
    """The journals of controllers that died together with their janitors, as in a power cut."""
    pattern = f"preflight-{_this_machine()}-*"
    for path in (*scratch.glob(pattern), *scratch.parent.glob(f"ansible-local-*/{pattern}")):
        named = re.fullmatch(r"preflight-\w+-([0-9]{1,9})-.+", path.name)
        with suppress(OSError):
            is_ours = not path.is_symlink() and path.stat().st_uid == os.geteuid()
            if named and is_ours and not is_running(int(named[1])):
                JournalFolder(path).erase()


def _this_machine() -> str:
    """Where a process id has its meaning. Other machines and containers may share our home folder."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]
