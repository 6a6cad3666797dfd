"""What a runner makes of torch's answer about its GPUs, and of its launcher."""

import asyncio

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.placement import find_placement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.startup import UnfitError, check_torch

GPUS = [{"pci": f"0000:0{index}:00.0", "vendor": "nvidia"} for index in range(2)]


class Answers:
    """In place of workers on GPUs."""

    execute = False

    def __init__(self, seen, errors):
        self._answers = {
            "describe": {"version": "2.13.0", "cuda": "13.0", "hip": None, "backends": ["nccl"]},
            "try_gpus": {"addresses": [gpu["pci"] for gpu in GPUS[:seen]], "errors": errors},
        }

    async def ask_once(self, question, timeout_s):
        return self._answers[question]


@pytest.mark.parametrize(
    ("mask", "seen", "errors", "check"),
    [
        ("0", 1, {}, "setup.gpus"),
        ("0,1", 1, {}, "gpu.unusable"),
        ("0,1", 0, {"gpus": "The NVIDIA driver on your system is too old (found version 11040)"}, "setup.python"),
        ("0,1", 2, {"0000:01:00.0": "uncorrectable ECC error encountered"}, "gpu.unusable"),
    ],
)
def test_only_the_hardwares_own_failure_convicts_it(monkeypatch, mask, seen, errors, check):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    with pytest.raises(UnfitError) as raised:
        asyncio.run(check_torch(Answers(seen, errors), GPUS, 1))
    assert raised.value.check == check


def test_an_unknown_launcher_is_refused_and_not_taken_for_one_host():
    with pytest.raises(PreflightError, match="not supported"):
        find_placement({"PMI_RANK": "3", "PMI_SIZE": "8"})
