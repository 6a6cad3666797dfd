"""Whom a recheck tests, what it does to each host, and the way back for a host that was drained by name."""

import json
import os
import shlex
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.retest import Retest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.outcome import (
    outcome_of,
    standings_after,
    ways_to_drain,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rechecking import Recheck
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.next_steps import Commands
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import read_history
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.cluster import Activity
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.policy import (
    Reboot,
    Standing,
    plan_drain,
    plan_drain_by_name,
    plan_resume,
)

from simulation.cluster import facts_numbered, simulated_run
from unit.diagnosis.verdict.test_bad_is_earned import with_a_small_mtu
from unit.hosts import report_of
from unit.scheduling import MadeUpCluster, mark_of, run_with, stored, without_reaching

EVERYONE = ("h1", "h2", "h3", "h4")


@pytest.fixture
def cluster():
    return MadeUpCluster()


def concluded(cluster, report, *targets, share=0.25):
    """The outcome, and what is said of it."""
    before = cluster.standings()
    outcome = outcome_of(report, before, dict.fromkeys(targets, Retest()), most_share=share)
    outcome.apply(cluster)
    return outcome, list(standings_after(outcome, before, cluster.standings()))


def drain_by_name(cluster, records, name):
    retests = {name: records.retest_without_a_finding(name, cluster.standings())}
    plan_drain_by_name(retests, "it hung", cluster, most_share=1).apply(cluster)


def taken(recheck, reports):
    """Each host's settings."""
    hosts, receipts = recheck.take_hosts(os.getpid(), 60, reports)
    for receipt in receipts:
        os.unlink(receipt["note"])
    return {host["name"]: json.loads(host["inherited"]) for host in hosts}


@pytest.mark.parametrize("target", ["h2", "h1"])
def test_a_bad_host_is_drained_be_it_the_target_or_a_partner(cluster, target):
    outcome, said = concluded(cluster, run_with("h2"), target)
    assert (list(cluster.texts), list(outcome.still_open)) == (["h2"], ["h2"])
    assert said[0].startswith("h2 is drained: rail.slow bnxt_re1")
    assert said[1] == "h1, h3 and h4 passed, and are not drained."


def test_beyond_the_share_it_says_that_the_host_is_in_service_and_how_to_drain_it(cluster):
    for node in ("h7", "h8"):
        cluster.drain(node, mark_of("gpu.ecc"))
    outcome, said = concluded(cluster, run_with("h2"), "h2")
    assert (list(cluster.texts), said[0]) == (["h7", "h8"], "h2 is not drained, so it may get jobs.")
    assert "would hold 3 of 8 nodes" in said[-1]
    *__, command = ways_to_drain(["h2"], outcome.still_open, cluster.standings(), Commands(), 0.25, "run")
    share = float(shlex.split(command)[-1].removeprefix("preflight_drain_share="))
    assert list(plan_drain(run_with("h2"), cluster, most_share=share).marks) == ["h2"]


def test_a_host_that_is_resumed_makes_room_for_one_that_is_bad(cluster):
    plan_drain(run_with("h1"), cluster, most_share=1).apply(cluster)
    cluster.drain("h8", mark_of("gpu.ecc"))
    __, said = concluded(cluster, run_with("h2"), "h1")
    assert (sorted(cluster.texts), said[0]) == (["h2", "h8"], "h1 is resumed, and is back in service.")


def test_somebody_elses_reason_is_kept(cluster):
    cluster.held["h2"] = "drained: fan"
    __, said = concluded(cluster, run_with("h2"), "h2")
    assert (cluster.texts, said[0]) == ({}, "h2 is out of service, but not by us. It is drained: fan")


def test_only_a_verdict_changes_a_mark_and_ends_a_repair(cluster):
    first = replace(mark_of("gpu.ecc"), reboot=Reboot(False, "1", 2))
    cluster.drain("h2", first)
    assert concluded(cluster, without_reaching("h2"), "h2")[0].marks == {}
    concluded(cluster, run_with("h2"), "h2")
    now = cluster.mark("h2")
    assert (now.reason[:9], now.first_s, now.reboot.is_rechecked) == ("rail.slow", first.first_s, True)


def test_a_run_that_reached_nobody_changes_no_partner_and_no_history(cluster, tmp_path):
    nobody = without_reaching(*EVERYONE)
    recheck = Recheck(stored(tmp_path, run_with("h4"), nobody, nobody), cluster, [])
    recheck.choose(["h2"])
    assert recheck.notes == ["Testing h2 beside h1 and h3."]
    history = read_history(tmp_path)
    assert (history.offenders(), history.title[:6]) == ([], "1 run,")


def test_a_host_that_cannot_be_tested_does_not_keep_the_others_waiting(cluster, tmp_path):
    cluster.doing = {"h1": Activity("Slurm has it drained*"), "h2": Activity(is_busy=True)}
    cluster.held["h3"] = "drained: fan"
    recheck = Recheck(stored(tmp_path, run_with(hosts=6)), cluster, [])
    recheck.choose(EVERYONE)
    assert (list(recheck.not_tested), recheck.notes) == (["h1", "h2", "h3"], ["Testing h4 beside h5 and h6."])


def test_a_node_is_found_in_the_stored_runs_by_its_host_name(tmp_path):
    nodes = {"node3": Standing(mark_of("rail.slow", part="bnxt_re1"), hostname="h3")}
    seen = stored(tmp_path, run_with("h3")).of("node3", nodes)
    assert (seen.name, seen.verdict, seen.node_in(nodes)) == ("h3", "bad", "node3")


def test_a_fault_that_shows_only_beside_peers_gets_partners_that_were_only_inspected(cluster, tmp_path):
    facts = {f"h{number}": facts_numbered(number) for number in (1, 2, 3, 4)}
    del facts["h2"]["gpus"][-1]
    records = stored(tmp_path, Report.load(report_of(facts)))
    recheck = Recheck(records, cluster, [])
    recheck.choose(["h2"])
    assert recheck.notes == ["Testing h2 beside h1 and h3."]
    cluster.doing = dict.fromkeys(("h1", "h3", "h4"), Activity(is_busy=True))
    recheck = Recheck(records, cluster, [])
    recheck.choose(["h2"])
    assert recheck.not_tested["h2"].endswith("Try again when two are idle")


@pytest.mark.parametrize(("busy", "tested"), [((), ["h1", "h2", "h3"]), (("h7", "h8"), ["h1", "h2"])])
def test_hosts_with_the_same_fault_do_not_outvote_their_partners(cluster, tmp_path, busy, tested):
    facts = {name: facts_numbered(number) for number, name in enumerate(cluster.names, 1)}
    for name in ("h1", "h2", "h3"):
        with_a_small_mtu(facts[name])
    cluster.doing = dict.fromkeys(busy, Activity(is_busy=True))
    recheck = Recheck(stored(tmp_path, Report.load(report_of(facts))), cluster, [])
    recheck.choose(["h1", "h2", "h3"])
    ((targets, partners),) = recheck.by_group.values()
    again = Report.load(report_of({seen.name: facts[seen.name] for seen in (*targets, *partners)}))
    assert (list(again.bad_hosts), [*tested, *recheck.not_tested]) == (tested, ["h1", "h2", "h3"])


def test_each_block_gets_a_job_of_its_own(cluster, tmp_path):
    cluster.block_of = {"h1": "a", "h2": "a", "h3": "b", "h4": "b"}
    plan_drain(run_with("h3"), cluster, most_share=1).apply(cluster)
    recheck = Recheck(stored(tmp_path, run_with("h3")), cluster, [])
    recheck.choose([])
    taken(recheck, tmp_path)
    assert [(list(loan.drained), loan.others) for loan in cluster.loans] == [(["h3"], ()), ([], ("h1", "h2"))]


def test_a_host_that_was_drained_by_name_must_pass_the_tests_of_the_last_run_that_reached_it(cluster, tmp_path):
    site = run_with(env="A=1")
    records = stored(tmp_path, run_with("h2"), site, without_reaching("h2"))
    drain_by_name(cluster, records, "h2")
    recheck = Recheck(records, cluster, [])
    recheck.choose([])
    assert taken(recheck, tmp_path)["h2"] == {"env": {"A": "1"}, "tests": ["rail"], "group": "g"}
    assert plan_resume(simulated_run(4, tests="gemm", env="A=1"), cluster).left["h2"] == "this run did not give it rail"
    assert plan_resume(site, cluster).marks == {"h2": None}


@pytest.mark.parametrize("runs", [1, 0])
def test_a_host_that_no_run_has_reached_has_a_way_back(cluster, tmp_path, runs):
    records = stored(tmp_path, *[without_reaching("h2", env="A=1")] * runs)
    drain_by_name(cluster, records, "h2")
    recheck = Recheck(records, cluster, [])
    recheck.choose([])
    expected = {"env": {"A": "1"}, "tests": ["rail", "gemm"]} if runs else {}
    assert taken(recheck, tmp_path) == dict.fromkeys(("h2", "h1", "h3"), expected)
    concluded(cluster, run_with("h2", env="A=1"), "h2")
    concluded(cluster, simulated_run(3, tests="gemm,rail", env="A=1"), "h2")
    assert cluster.texts == {}


def test_a_drain_by_name_refuses_a_misspelt_name_and_too_many(cluster):
    with pytest.raises(PreflightError, match=r"Nothing was drained: Slurm has no node 'hh2'\. Did you mean 'h2'"):
        plan_drain_by_name(dict.fromkeys(("h1", "hh2"), Retest()), "why", cluster, most_share=1)
    with pytest.raises(PreflightError, match="would hold 4 of 8 nodes"):
        plan_drain_by_name(dict.fromkeys(EVERYONE, Retest()), "why", cluster, most_share=0.25)
