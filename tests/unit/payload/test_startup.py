"""What a runner makes of torch's answer about its GPUs, and of its launcher."""

import asyncio
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Startup
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report, Run
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.startup import (
    own_trouble,
    startup_findings,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.placement import find_placement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.startup import with_torch
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report

from lab.schema import validated
from simulation.cluster import records
from unit.hosts import as_stored, findings_of

GPUS = [{"pci": f"0000:0{index}:00.0", "vendor": "nvidia"} for index in range(2)]


class Answers:
    """In place of workers on GPUs."""

    execute = False

    def __init__(self, seen, errors):
        self._answers = {
            "describe": {"version": "2.13.0", "cuda": "13.0", "hip": None, "backends": ["nccl"], "nccl": "2.29.7"},
            "try_gpus": {"addresses": [gpu["pci"] for gpu in GPUS[:seen]], "errors": errors},
        }

    async def ask_once(self, question, timeout_s):
        return self._answers[question]


def started(seen, errors):
    found = Startup("python", gpu_vendor="nvidia", gpus_on_bus=tuple(gpu["pci"] for gpu in GPUS))
    return asyncio.run(with_torch(found, Answers(seen, errors), 1))


@pytest.mark.parametrize(
    ("mask", "seen", "errors", "check"),
    [
        ("0", 1, {}, "setup.gpus"),
        ("0,1", 1, {}, "gpu.unusable"),
        ("all", 2, {"0000:01:00.0": "uncorrectable ECC error encountered"}, "gpu.unusable"),
        ("0,1", 0, {"gpus": "The NVIDIA driver on your system is too old (found version 11040)"}, "setup.python"),
        ("0,1", 2, {"0000:01:00.0": "uncorrectable ECC error encountered"}, "gpu.unusable"),
    ],
)
def test_only_the_hardwares_own_failure_convicts_it(monkeypatch, mask, seen, errors, check):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert own_trouble("h1", started(seen, errors)).check == check


def test_gpus_that_fail_on_every_host_point_to_the_software_and_on_one_host_to_that_host():
    failing, sound = started(2, {"0000:01:00.0": "unspecified launch failure"}), started(2, {})
    assert [item.check for item in startup_findings({"h1": failing, "h2": failing})] == ["setup.python"] * 2
    assert [item.check for item in startup_findings({"h1": failing, "h2": sound})] == ["gpu.unusable"]


def test_the_judge_convicts_from_stored_startup_facts_alone():
    hosts = records(["h1", "h2", "h3", "h4"], {})
    sound = started(2, {})
    other_nccl = replace(sound, torch={**sound.torch, "nccl": "2.21.5"})
    startups = {"h1": sound, "h2": started(1, {}), "h3": other_nccl, "h4": sound}
    hosts = {name: replace(host, startup=startups[name]) for name, host in hosts.items()}
    first = build_report(Run("run", "2026-01-01T00:00:00+00:00", 1, None, {}), hosts, [])
    stored = Report.load(validated(as_stored(first)))
    again = as_stored(build_report(stored.run, stored.records, []))
    assert {host.record.problems for host in stored.hosts.values()} == {()}
    assert {item for item in findings_of(again, ["fail"]) if item[1] != "run.incomplete"} == {
        ("h2", "gpu.unusable", "0000:01:00.0"),
        ("h3", "drift.nccl", "NCCL"),
    }


STANDALONE = {
    "TORCHELASTIC_RUN_ID": "x",
    "MASTER_ADDR": "localhost",
    "RANK": "0",
    "WORLD_SIZE": "8",
    "LOCAL_RANK": "0",
    "LOCAL_WORLD_SIZE": "8",
}


@pytest.mark.parametrize(
    "env",
    [
        {"PMI_RANK": "3", "PMI_SIZE": "8"},
        {"RANK": "3", "WORLD_SIZE": "8"},
        {"RANK": "0", "WORLD_SIZE": "8"},
        {"PMIX_RANK": "1"},
        {"PALS_RANKID": "2"},
        {"MV2_COMM_WORLD_SIZE": "2"},
        {"FLUX_JOB_SIZE": "4"},
        {"PET_NNODES": "2:4"},
        {"AWS_BATCH_JOB_NUM_NODES": "2"},
        {"JOB_COMPLETION_INDEX": "1"},
    ],
)
def test_an_unknown_launcher_is_refused_and_not_taken_for_one_host(env):
    with pytest.raises(PreflightError, match="not supported") as refusal:
        find_placement(env)
    assert any(f"{name}={value}" in str(refusal.value) for name, value in env.items())


def test_a_torchrun_for_each_host_of_a_slurm_step_is_refused():
    with pytest.raises(PreflightError, match="torchrun spans only this one"):
        find_placement({**STANDALONE, "SLURM_JOB_ID": "1", "SLURM_STEP_NUM_NODES": "4"})


@pytest.mark.parametrize(
    "env",
    [
        {"RANK": "0", "WORLD_SIZE": "1", "LORA_RANK": "16", "HISTSIZE": "1000", "NNODES": ""},
        {"SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "1", "WORLD_SIZE": "8"},
        {**STANDALONE, "SLURM_JOB_ID": "1", "SLURM_STEP_NUM_NODES": "1"},
    ],
)
def test_one_host_is_placed_alone(env):
    place = find_placement(env)
    assert place.tasks == place.local_tasks
