"""The torch build that fits a host's GPUs, driver and Python."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .facts import Gpu, Torch, Versions

# The newest release tried on each platform. 2.8.0 is the last for Python 3.9.
_RELEASES = {
    "cpu": "2.13.0",
    "cu130": "2.13.0",
    "cu128": "2.9.1",
    "cu126": "2.13.0",
    "rocm7.2": "2.13.0",
    "rocm7.1": "2.13.0",
    "rocm7.0": "2.10.0",
    "rocm6.4": "2.9.1",
    "rocm6.3": "2.9.1",
}
_FOR_PYTHON_39 = {"cu130": "cu128", "rocm7.2": "rocm6.4", "rocm7.1": "rocm6.4", "rocm7.0": "rocm6.4"}
_FIRST_TURING_DEVICE_ID = 0x1E00  # CUDA 13 dropped everything older

_FIRST_HIP_OF_ROCM_7_2_1 = (7, 2, 53211)


@dataclass(frozen=True)
class TorchBuild:
    version: str
    platform: str

    @property
    def requirement(self) -> str:
        return f"torch=={self.version}+{self.platform}"

    @property
    def mirror_requirement(self) -> str:
        """What to ask of a site's own index. PyPI carries the CUDA 13 build, with no suffix."""
        return f"torch==={self.version}" if self.platform == "cu130" else self.requirement

    @property
    def index_url(self) -> str:
        return f"https://download.pytorch.org/whl/{self.platform}"


def fitting_build(gpus: Sequence[Gpu], versions: Versions) -> TorchBuild:
    platform = "cpu"
    if gpus and gpus[0]["vendor"] == "nvidia":
        platform = _cuda_platform(gpus[0], _numbers(versions.get("nvidia_driver")))
    elif gpus:
        rocm = min(max(_numbers(versions.get("rocm"))[:2] or (7, 1), (6, 3)), (7, 2))
        platform = max(name for name in _RELEASES if name.startswith("rocm") and _numbers(name) <= rocm)
    if _numbers(versions.get("python"))[:2] == (3, 9):
        return TorchBuild("2.8.0", _FOR_PYTHON_39.get(platform, platform))
    return TorchBuild(_RELEASES[platform], platform)


def _cuda_platform(gpu: Gpu, driver: tuple[int, ...]) -> str:
    if int(gpu["device_id"] or "0xffff", 16) < _FIRST_TURING_DEVICE_ID or driver < (570,):
        return "cu126"
    return "cu130" if driver >= (580,) else "cu128"


def _numbers(version: str | None) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"[0-9]+", version or ""))


def rocm_of(torch: Torch) -> str | None:
    """The ROCm release that a torch was built for. Older ones give only HIP's version, which ends in a build number."""
    hip = _numbers(torch.get("hip"))[:3]
    if torch.get("rocm") or len(hip) < 3:
        return torch.get("rocm")
    is_7_2_1 = hip[:2] == (7, 2) and hip >= _FIRST_HIP_OF_ROCM_7_2_1
    return f"{hip[0]}.{hip[1]}.{1 if is_7_2_1 else 0}"


def mismatch(gpu_vendor: str | None, torch: Torch) -> str | None:
    """Why an installed torch cannot drive this vendor's GPUs, if it cannot."""
    needed = {"nvidia": ("cuda", "CUDA"), "amd": ("hip", "ROCm")}.get(gpu_vendor or "")
    if needed and not torch.get(needed[0]):
        return f"torch {torch['version']} is not a {needed[1]} build, so it cannot use this host's GPUs"
    return None
