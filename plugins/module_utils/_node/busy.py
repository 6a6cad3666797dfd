"""Signs that a host is running somebody's job. CPU load is not one: healthy idle hosts have it too."""

from __future__ import annotations

import os.path
from pathlib import Path

from . import sysfs

_LAUNCHERS = {"torchrun", "deepspeed", "torch.distributed.run", "torch.distributed.launch"}


def training_jobs(root: Path) -> list[str]:
    jobs = []
    for process in sysfs.children(root / "proc"):
        words = (sysfs.text(process / "cmdline") or "").split("\0") if process.name.isdecimal() else [""]
        program, *arguments = (os.path.basename(word) for word in words)
        if program.startswith("python"):
            program = next((word for word in arguments if not word.startswith("-")), "")
        if program in _LAUNCHERS:
            jobs.append(f"{program} (pid {process.name}) is running")
    return jobs


def amd_gpu_users(root: Path) -> list[str]:
    # Monitoring agents open the driver too, but hold no GPU memory.
    return [
        f"{sysfs.text(root / 'proc' / process.name / 'comm') or 'a process'} (pid {process.name}) is using a GPU"
        for process in sysfs.children(root / "sys/class/kfd/kfd/proc")
        if any(sysfs.integer(usage) for usage in process.glob("vram_*"))
    ]
