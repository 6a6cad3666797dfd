"""The GPUs that the lab's Slurm hands out as GRES."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

from ..hardware import Hardware
from .release import RELEASE

_HERE = Path(__file__).parent


class Gpus:
    """One host's. Until `show`, the product sees a host without GPUs."""

    def __init__(self, lab, name, count):
        self.hardware = Hardware(lab.folder / name / "hardware", int(name[1:]))
        self._host, self._count = lab.hosts[name], count
        self.are_shown = False

    def show(self):
        """Puts them on the host's PCI bus, with a driver, and a stand-in for nvidia-smi in /usr/local/bin."""
        self.are_shown = True
        for index in range(self._count):
            self.hardware.gpu(index, "nvidia")
            self.hardware.write("dev", **{f"nvidia{index}": ""})
            self.set_health(index, "")
        tool = shutil.copy(_HERE / "nvidia_smi.sh", self.hardware.write("usr/bin") / "nvidia-smi")
        wrapper = self.hardware.write("usr/local/bin", **{"nvidia-smi": f'#!/bin/sh\nexec {tool} "$@"'})
        (wrapper / "nvidia-smi").chmod(0o755)
        self.hardware.install(self._host)
        self._host.run(f"ln -s {self.hardware.root}/dev/nvidia[0-9] /dev; mount --bind {wrapper} /usr/local/bin")

    def delay_the_tool(self, seconds):
        """As without the persistence daemon, where each call starts the driver anew."""
        tool = self.hardware.root / "usr/bin/nvidia-smi"
        self.hardware.write("usr/local/bin", **{"nvidia-smi": f'#!/bin/sh\nsleep {seconds}\nexec {tool} "$@"'})

    def set_health(self, index, xml):
        """`xml` goes inside that GPU's element of `nvidia-smi -q -x`. An empty one is a healthy GPU."""
        pci, uuid = self.hardware.pci(index, 1).name, f"GPU-{self._host.name}-{index}"
        answers = {
            f"nvidia{index}.xml": f'<gpu id="0000{pci.upper()}"><uuid>{uuid}</uuid>{xml}</gpu>',
            f"nvidia{index}.name": f"NVIDIA H100 80GB HBM3 (UUID: {uuid})",
        }
        self.hardware.write("usr/share/nvidia-smi", **answers)


def gres_line(folder, count):
    """For gres.conf. Slurm wants character devices, and never opens them, so it gets twins of /dev/null."""
    for index in range(count):
        os.mknod(folder / f"nvidia{index}", stat.S_IFCHR, os.stat(os.devnull).st_rdev)
    return f"Name=gpu Type=h100 File={folder}/nvidia[0-{count - 1}]"


def build_plugin(folder):
    """Returns the path of the plugin that keeps a task from the GPUs that it was not given."""
    major, minor = RELEASE.version
    plugin = folder / "constrain_devices.so"
    options = ["-shared", "-fPIC", f"-DSLURM_VERSION={major << 16 | minor << 8}"]
    subprocess.run(["gcc", *options, "-o", plugin, _HERE / "constrain_devices.c"], check=True)
    return plugin
