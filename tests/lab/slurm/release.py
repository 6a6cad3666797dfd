"""Which Slurm the lab runs. LAB_SLURM names a folder that fetch.sh has filled; `make test-slurm` sets it."""

import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from ..namespaces import SEARCH_PATH, LabError


class Release:
    def __init__(self, folder):
        self.folder = Path(folder).resolve() if folder else None

    def program(self, name):
        if self.folder:
            return self.folder / "bin" / name
        if found := shutil.which(name, path=SEARCH_PATH):
            return Path(found)
        raise LabError("This lab needs slurmctld, slurmd, slurm-client and munge. `make test` installs them.")

    @cached_property
    def version(self):
        """Such as (24, 11)."""
        said = subprocess.run([self.program("slurmctld"), "-V"], capture_output=True, text=True, check=True).stdout
        return tuple(map(int, re.findall("[0-9]+", said)[:2]))

    @property
    def has_blocks(self):
        return self.version >= (23, 11)

    def settings(self):
        return {"PluginDir": self.folder / "plugins"} if self.folder else {}

    def install(self, host):
        """slurmd starts slurmstepd by a path that is compiled in, so this host gets the release's at that path."""
        if self.folder:
            host.run(f"mount --bind {self.program('slurmstepd')} /usr/sbin/slurmstepd")


RELEASE = Release(os.environ.get("LAB_SLURM"))
