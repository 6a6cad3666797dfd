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
    return (Path(__file__).parents[1] / "nccl_lab" / name).read_text()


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


def communicator_line(nodes, local_ranks, mnnvl):
    """As src/init.cc of NCCL 2.21 to 2.30 prints it."""
    return (
        f"tray1:7:9 [0] NCCL INFO comm 0x5d0 rank 0 nRanks 8 nNodes {nodes} localRanks {local_ranks} localRank 0 "
        f"MNNVL {mnnvl}\n"
    )


@pytest.mark.parametrize(
    ("log", "on", "off"),
    [
        pytest.param(communicator_line(1, 8, 1), 1, 0, id="one rack"),
        pytest.param(communicator_line(2, 4, 1), 1, 0, id="two racks"),
        pytest.param(communicator_line(2, 4, 0), 0, 1, id="dropped in silence"),
        pytest.param(communicator_line(1, 8, 1) + communicator_line(1, 4, 0), 1, 0, id="a group within a host"),
        pytest.param(
            "tray1:7:9 [0] NCCL INFO NCCL_MNNVL_ENABLE set by environment to 0.\n" + communicator_line(2, 1, 0),
            0,
            0,
            id="turned off on purpose",
        ),
    ],
)
def test_the_log_says_whether_hosts_were_joined_by_nvlink(log, on, off):
    digest = LogDigest()
    digest.read(log, between_hosts=True)
    assert (digest.mnnvl_on, digest.mnnvl_off) == (on, off)


IMEX_WARNINGS = {
    "not supported on this system. Check the IMEX configuration.": "Start nvidia-imex",  # NCCL 2.25
    "not working on this system. Check the IMEX configuration (nvidia-imex-ctl -N).": "Start nvidia-imex",
    "not working on this system. Check the IMEX channel configuration (/dev/nvidia-caps-imex-channels).": "channel0",
}


@pytest.mark.parametrize(("words", "remedy"), IMEX_WARNINGS.items())
def test_missing_imex_is_no_matter_of_switches(words, remedy):
    log = (
        "tray1:7:9 [0] include/alloc.h:65 NCCL WARN Cuda failure 800 'operation not permitted'\n"
        f"tray1:7:9 [0] mnnvl.cc:61 NCCL WARN MNNVL (cliqueSize 8) is available but {words}\n"
    )
    error = nccl_errors.with_reason_from_log("ncclSystemError", log, plugin_wanted=False)

    class WithoutImex(Fabric):
        def measure(self, *arguments):
            measured = super().measure(*arguments)
            if measured[0].test == "allreduce" and len(measured[0].hosts) > 1:
                return [replace(item, status="error", phase="init", error=error) for item in measured]
            return measured

    result = simulate(make_group(4, gpus=True), WithoutImex())
    assert {found.check for found in result.findings} == {"nccl.setup"}
    for found in result.findings:
        assert remedy in found.remedy
        assert "switch" not in found.remedy


@pytest.mark.parametrize(
    ("warning", "remedy"),
    [
        ("ncclSocketInit: Socket creation failed : Too many open files", "nofile"),
        (
            "NET/OFI Unable to register memory (type = 2) for device 0. RC: -12, Error: Cannot allocate memory",
            "memlock",
        ),
        ("NET/OFI Request 0x7f completed with error. RC: 113. Error: 15 (Unreachable remote)", "security group"),
    ],
)
def test_a_hang_gets_the_remedy_of_its_warning_and_not_that_of_an_unused_plugin(warning, remedy):
    log = f"h1:7:9 [0] NCCL WARN NET/OFI aws-ofi-nccl initialization failed\nh1:7:9 [0] NCCL WARN {warning}\n"
    error = nccl_errors.with_reason_from_log(None, log, plugin_wanted=False)
    assert remedy in nccl_errors.cause_of(error).remedy


def test_sockets_in_place_of_efa_are_explained_by_the_plugin():
    log = "NCCL WARN NET/OFI aws-ofi-nccl initialization failed\nNCCL INFO NET/IB : No device found.\n"
    error = nccl_errors.with_reason_from_log(nccl_errors.FELL_BACK, log, plugin_wanted=True)
    assert "fi_info" in nccl_errors.cause_of(error).remedy
