"""Real RCCL's failures, from the logs in rccl_lab. tests/integration/test_rccl_failures.py says how to renew them."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import nccl_errors
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict import remedies

from lab.playbook import tool
from unit.hosts import facts_by_name, findings_of, machines, report_of
from unit.rccl_failures import FAILURES, FIXTURES, Output, assert_named, said_by_a_run, said_by_triage, stored


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    return facts_by_name(machines(tmp_path_factory.mktemp("ainic"), 2, "pensando", gpus="amd"))


@pytest.mark.parametrize("name", FAILURES)
def test_a_run_names_the_failure_and_its_remedy(name, facts):
    assert_named(FAILURES[name], said_by_a_run(stored(name), facts))


@pytest.mark.parametrize("name", FAILURES)
def test_triage_names_the_failure_and_its_remedy(name, tmp_path):
    assert_named(FAILURES[name], said_by_triage(stored(name), tmp_path))


def test_the_warnings_of_a_healthy_start_are_no_findings(facts, tmp_path):
    outputs = stored("healthy")
    assert "NCCL WARN dlvsym loaded successfully" in outputs["h1"].log
    assert said_by_a_run(outputs, facts) == said_by_triage(outputs, tmp_path) == []


def test_no_warning_of_a_healthy_start_is_quoted_as_the_reason_for_a_later_failure():
    log = stored("healthy")["h1"].log
    warnings = {line.partition("NCCL WARN ")[2] for line in log.splitlines()} - {""}
    assert len(warnings) == 3
    for warning in warnings:
        raised = f"NCCL error in: x.cpp:1\nncclSystemError: System call failed.\nLast error:\n{warning}\n"
        error = nccl_errors.with_reason_from_log(nccl_errors.from_torch(raised), log, plugin_wanted=False)
        assert error == "NCCL says: ncclSystemError: System call failed."


def test_a_fatal_error_that_we_do_not_know_is_quoted(tmp_path):
    log = stored("healthy")["h1"].log + "h1:7:7 [0] [FATAL ERROR]: Build flag X must be set\n"
    error = nccl_errors.with_reason_from_log("NCCL says: an older warning", log, plugin_wanted=False)
    assert error == "NCCL says: Build flag X must be set"
    assert [said[:2] for said in said_by_triage({"h1": Output(log, None)}, tmp_path)] == [
        ("h1", "Build flag X must be set")
    ]


def test_triage_finds_libionic_in_a_log_of_warnings_alone(tmp_path):
    lines = stored("no-libionic")["h1"].log.splitlines(keepends=True)
    log = "".join(line for line in lines if "NCCL WARN" in line)
    ((host, __, remedy),) = said_by_triage({"h1": Output(log, None)}, tmp_path)
    assert (host, "libionic.so.1" in remedy) == ("h1", True)


def test_the_playbook_shows_the_remedy_and_names_no_host_to_test(tmp_path):
    output = tool("triage", tmp_path, preflight_logs=str(FIXTURES / "conf-file-alone.*")).output
    assert "  On h1: HSA_NO_SCRATCH_RECLAIM=1 must be set" in output
    assert "     Export HSA_NO_SCRATCH_RECLAIM=1" in output
    assert "They point to no host." in output


def test_a_fault_of_the_set_up_that_fails_every_rail_is_one_finding():
    reason = "every trial failed (h1: NCCL says: HSA_NO_SCRATCH_RECLAIM=1 must be set)."
    failed = [finding("rail.failed", ("h1", "h2", "h3"), f"On {rail}, {reason}", rail) for rail in ("r0", "r1")]
    dead = finding("rail.failed", ("h1", "h2", "h3"), "On r2, every trial timed out.", "r2")
    found = remedies.by_causes_in_the_log([remedies.by_nccls_reason(item) for item in (*failed, dead)])
    assert [item.check for item in found] == ["nccl.setup", "rail.failed"]


@pytest.mark.parametrize(("gpus", "is_unknown"), [("amd", False), ("nvidia", True)])
def test_a_name_that_only_rccl_has_is_a_typo_only_on_nccl(tmp_path, gpus, is_unknown):
    report = report_of(machines(tmp_path, 1, gpus=gpus), env={"NCCL_NCHANNELS_PER_PEER": 4})
    assert ((None, "env.unknown", "NCCL_NCHANNELS_PER_PEER") in findings_of(report)) == is_unknown
