"""A lost leader ends every runner. What they had seen must reach the verdict through the runners that follow."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Hardware, Launch
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Trial
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.launch import stage
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.pool import nccl_log
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.traffic_evidence import TrafficEvidence


@pytest.fixture
def runner(tmp_path, monkeypatch):
    def start(run, attempt, network=None):
        launch = Launch(f"{run}-{attempt}", "", None, (), str(tmp_path / "work"), 1, resumes=run * (attempt > 1))
        folder = stage(launch, None)["folder"]
        monkeypatch.chdir(folder)
        job = SimpleNamespace(launch=launch, folder=folder, hardware=Hardware("", (), {}, {}, (), None))
        evidence = TrafficEvidence(job)
        if network:
            with open(nccl_log(1), "w") as log:
                log.write(f"h1:7:9 [0] NCCL INFO Using network {network}\n")
            evidence.read_log(1, Trial("allreduce", ("h1", "h2"), (16,)))
        return evidence

    return start


def test_a_fallback_to_sockets_is_remembered_through_two_lost_leaders(runner):
    runner("night", 1, "Socket")
    runner("night", 2)
    assert runner("night", 3, "IB").after(5)["nccl"]["networks"] == ["IB", "Socket"]


def test_another_runs_logs_do_not_count(runner):
    runner("yesterday", 1, "Socket")
    assert runner("night", 1).after(5)["nccl"]["networks"] == []
    assert runner("night", 2).after(5)["nccl"]["networks"] == []


def test_the_transfers_that_the_loss_broke_off_explain_a_nics_timeouts(runner):
    assert not runner("night", 1).after(5)["failed_trials"]
    assert runner("night", 2).after(5)["failed_trials"]
