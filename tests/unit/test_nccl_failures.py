"""NCCL's logs and errors, and the remedies that follow from them.

The files in nccl_lab are from the NCCL lab, cut to the lines on the network: `.log` is NCCL's log, `.error` is torch's
exception, and `.out` is a worker's output.
"""

from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import nccl_errors
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest, channels_per_peer
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.worker_exit import explain_end

from simulation import Fabric, make_group, simulate


def fixture(name):
    return (Path(__file__).parent / "nccl_lab" / name).read_text()


def digest_of(name):
    digest = LogDigest()
    digest.read(fixture(name), between_hosts=True)
    return digest


class Failing(Fabric):
    """Every trial of h2 on r0 ends with this error."""

    def __init__(self, phase, error):
        super().__init__()
        self.set_nic("h2", "r0", 0)
        self._failure = {"status": "error", "phase": phase, "error": f"h2: {error}"}

    def measure(self, *arguments):
        return [item if item.status == "ok" else replace(item, **self._failure) for item in super().measure(*arguments)]


def finding_for(phase, error):
    (only,) = simulate(make_group(4, gpus=True), Failing(phase, error)).findings
    assert only.hosts == ("h2",)
    return only


def test_a_rail_trial_shows_its_network_nic_channels_and_gpudirect():
    digest = digest_of("healthy-rail.log")
    assert (digest.networks, digest.nics, digest.warnings) == (["IB"], ["bnxt_re0"], [])
    assert digest.gpudirect_channels == digest.channels > 0
    assert channels_per_peer(fixture("healthy-rail.log")) == 8


def test_a_plugin_that_did_not_load_shows_only_in_the_networks_name():
    assert [digest_of(name).networks for name in ("plugin.log", "plugin-missing.log")] == [["Lab"], ["IB"]]
    assert digest_of("plugin-missing.log").warnings == []


def test_a_failed_transfer_is_one_warning_with_its_nic_and_peer():
    warnings = [(item["meaning"], item["nic"], item["peer"]) for item in digest_of("dead-nic.log").warnings]
    assert warnings == [("a peer that did not answer", "bnxt_re1", "198.18.0.2")]


@pytest.mark.parametrize(
    ("phase", "error", "log", "reason", "remedy"),
    [
        ("init", "no-network.error", "no-device.log", "No device found", "Install the verbs provider"),
        ("init", "no-network.error", "no-verbs.log", "Failed to open libibverbs", "Install libibverbs"),
        ("small message", "wrong-gid.error", "wrong-gid.log", "local GID index 7", "NCCL_IB_GID_INDEX"),
    ],
)
def test_the_remedy_follows_from_nccls_reason(phase, error, log, reason, remedy):
    said = nccl_errors.with_reason_from_log(nccl_errors.from_torch(fixture(error)), fixture(log), plugin_wanted=False)
    found = finding_for(phase, said)
    assert reason in found.message
    assert "GPU" not in found.message
    assert remedy in found.remedy
    assert "cable" not in found.remedy.partition("If that is so")[0]


def test_an_unknown_reason_for_not_starting_is_kept_and_is_no_matter_of_cables():
    found = finding_for("init", nccl_errors.from_torch("NCCL error in: x.cpp:1\nLast error:\nSomething new\n"))
    assert (found.check, "Something new" in found.message, "cable" in found.remedy) == ("nccl.failed", True, False)


def test_a_worker_that_torchs_watchdog_ended_gives_nccls_reason_and_points_to_the_link():
    status, error = explain_end(fixture("dead-nic.out"))
    assert status == "error"
    assert "IBV_WC_RETRY_EXC_ERR(12)" in error
    assert "cable" in finding_for("small message", error).remedy


def test_a_hang_gets_the_warning_that_came_before_it():
    assert "IBV_WC_RETRY_EXC_ERR(12)" in nccl_errors.with_reason_from_log(
        None, fixture("dead-nic.log"), plugin_wanted=False
    )


@pytest.mark.parametrize("warning", ["", "UserWarning: backend_options._timeout was specified\n  warnings.warn(\n"])
def test_a_killed_worker_is_not_explained_by_an_old_warning(warning):
    assert explain_end(fixture("killed.out") + warning) == ("crashed", "it was killed")
