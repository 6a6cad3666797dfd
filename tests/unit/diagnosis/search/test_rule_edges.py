"""The exact edge of each rule that convicts or clears: one trial fewer must not do it."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.outcomes import (
    Outcome,
    is_established,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.pair_evidence import PairEvidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.pair_search import PairSearch
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.references import steady_reference
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.rounds import Lane, Round
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.yardstick import Yardstick
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.bests import WAYS, Part, best_speeds
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import judge_group

from simulation import Fabric, make_group, simulate
from simulation.cluster import simulated_report
from unit.hosts import findings_of, said
from unit.report.test_stored_runs import against

HOSTS = ["h1", "h2", "h3", "h4", "h5", "h6"]
TIMEOUT = Measurement("rail", ("h1", "h2"), "r0", status="timeout")


def pair(one, other, speed=1.0, *, purpose="retest", number=1):
    """A speed of 0 is a timeout."""
    hosts = frozenset((f"h{one}", f"h{other}"))
    return Outcome(hosts, number, purpose, None if speed else TIMEOUT, (), (speed,) * bool(speed), 0.0)


def evidence_of(*outcomes):
    return PairEvidence(HOSTS, Yardstick.of([pair(3, 4), pair(5, 6), *outcomes], 0.85), switches={})


def test_a_hard_failure_is_established_by_one_repeat_and_a_dip_by_two():
    dead, slow = pair(1, 2, 0), pair(1, 2, 0.5)
    assert [is_established([dead] * count) for count in (1, 2)] == [False, True]
    assert [is_established([slow] * count) for count in (2, 3)] == [False, True]
    assert not is_established([dead, slow])


def test_slowness_convicts_only_once_confirmed_and_three_hard_failures_need_no_confirming():
    assert not evidence_of(pair(1, 3, 0.5), pair(1, 4, 0.5), pair(1, 5, 0.5)).convicted
    assert list(evidence_of(pair(1, 3, 0.5), pair(1, 4, 0.5, purpose="confirm")).convicted) == ["h1"]
    assert not evidence_of(pair(1, 3, 0), pair(1, 4, 0)).convicted
    assert list(evidence_of(pair(1, 2, 0), pair(1, 3, 0), pair(1, 4, 0)).convicted) == ["h1"]


def test_a_partner_that_comes_and_goes_is_no_witness():
    against = [pair(1, 2, 0), pair(1, 3, 0), pair(1, 5, 0)]
    assert (list(evidence_of(*against).convicted), evidence_of(*against, pair(3, 6, 0)).convicted) == (["h1"], {})


def test_two_broken_paths_convict_the_end_that_they_share():
    one_path = [pair(1, 2), pair(1, 3, 0), pair(1, 3, 0)]
    assert (evidence_of(*one_path).convicted, len(evidence_of(*one_path).paths)) == ({}, 1)
    two_paths = evidence_of(*one_path, pair(1, 5, 0), pair(1, 5, 0))
    assert (list(two_paths.convicted), two_paths.paths) == (["h1"], {})


def test_only_slowness_with_a_good_partner_waits_for_an_idle_host():
    search = PairSearch(Lane("rail", (1,), "r0"), evidence_of(pair(1, 3, 0.5), pair(2, 4, 0)))
    assert [search.awaits_idle_host(host) for host in ("h1", "h2", "h3")] == [True, False, False]


def test_a_path_that_was_last_slow_is_repeated_with_both_hosts_idle():
    for speeds, stays_free in (((0, 0.5), False), ((0.5, 0), True)):
        round_ = Round(make_group(6))
        PairSearch(Lane("rail", (1,), "r0"), evidence_of(*(pair(3, 5, speed) for speed in speeds))).confirm(round_, ())
        assert round_.is_free(Lane("rail", (1,), "r1"), "h3") == stays_free


def test_the_reference_stays_the_first_rounds_unless_later_ones_move_it():
    def reference(later):
        return steady_reference([pair(1, 2), pair(3, 4, later, number=2), pair(5, 6, later, number=2)], 0.85)

    assert (reference(1.005), reference(1.05)) == (1.0, 1.05)


def test_up_to_ten_hosts_two_healthy_ones_are_always_found():
    for healthy in (("h1", "h6"), ("h2", "h9"), ("h4", "h5"), ("h7", "h10"), ("h3", "h8")):
        fabric = Fabric()
        for number in range(1, 11):
            fabric.set_nic(f"h{number}", "r0", 1 if f"h{number}" in healthy else 0)
        assert len(simulate(make_group(10, 1), fabric, tests=("rail",)).failures) == 8


def test_a_host_that_drops_out_leaves_every_search_that_was_kept():
    group, settings = make_group(4, gpus=True), Settings(tests=("gemm", "rail"))
    measured = simulate(group, Fabric(), tests=settings.tests).measurements
    investigation = Investigation(group, settings).update(HOSTS, measured).update(HOSTS[1:], measured)
    assert [search.hosts for search in (*investigation.devices, *investigation.rails)] == [["h2", "h3", "h4"]] * 2


def test_each_rail_crosses_the_switches_in_the_same_round_and_a_dead_uplink_is_tried_again_alone():
    switches = {host: f"s{index // 2}" for index, host in enumerate(HOSTS[:4])}
    group = make_group(4, 4, gpus=True, switches=switches)
    healthy = simulate(group, Fabric(), tests=("rail",))
    assert [len(trials) for trials in healthy.rounds] == [8, 8]
    cut = simulate(group, Fabric(uplinks={"s0": 0}), tests=("rail",))
    assert [len(trials) for trials in cut.rounds] == [8, 8, 4]
    assert all("(3 trials)" in item.message for item in cut.findings if item.check == "switch.failed")
    assert {check for check, *_ in cut.failures} == {"switch.failed"}


def test_a_gpu_that_was_slow_once_is_repeated_once_and_warned_of():
    class SlowAtFirst(Fabric):
        def measure(self, trial, number, *rest):
            return Fabric(gpus={("h2", "g0"): 0.5} if number == 1 else {}).measure(trial, number, *rest)

    result = simulate(make_group(3, gpus=True), SlowAtFirst(), tests=("gemm",))
    assert (len(result.rounds), [(item.check, item.hosts) for item in result.findings]) == (
        2,
        [("trial.transient", ("h2",))],
    )
    assert len(simulate(make_group(3, gpus=True), Fabric(gpus={("h2", "g0"): 0.5}), tests=("gemm",)).rounds) == 3


def test_a_failure_within_a_host_convicts_it_only_when_it_repeats():
    group, settings = make_group(3, gpus=True), Settings(tests=("allreduce",))
    measured = simulate(group, Fabric(collectives={"h2": "timeout"}), tests=settings.tests).measurements

    def checks(last_round):
        so_far = [item for item in measured if item.round <= last_round]
        return [item.check for item in judge_group(group, settings, HOSTS, so_far).findings if item.hosts == ("h2",)]

    assert (checks(1), checks(2)) == (["collective.group"], ["collective.host"])


def test_a_lone_host_runs_a_collective_by_itself_and_two_cpu_hosts_do_not():
    def sizes(group):
        return [
            len(trial.hosts) for trials in simulate(group, Fabric(), tests=("allreduce",)).rounds for trial in trials
        ]

    assert (sizes(make_group(1, alone=True)), sizes(make_group(2))) == ([1], [2])


def test_a_small_remainder_of_an_all_to_all_takes_hosts_from_the_set_before_it():
    rounds = simulate(make_group(33, gpus=True), Fabric(), tests=()).rounds
    assert [len(trial.hosts) for trial in rounds[-1]] == [16, 14, 3]


@pytest.mark.parametrize(("hosts", "says_so"), [(3, True), (6, False)])
def test_a_failed_rail_says_when_the_hosts_are_too_few_to_tell_it_from_its_nics(hosts, says_so):
    fabric = Fabric(sends={(host, "r0"): 0.3 for host in HOSTS})
    (found,) = simulate(make_group(hosts, gpus=True), fabric, tests=("rail",)).findings
    assert (found.check, "look the same" in found.message) == ("rail.failed", says_so)


def test_a_nic_that_once_failed_has_one_best_figure_each_way():
    later = replace(TIMEOUT, status="ok", busbw_gb_per_s=40.0)
    bests = best_speeds([TIMEOUT, later])
    assert [bests[Part("", "rail", 0, "h1", "r0", way)] for way in WAYS] == [40, 0]
    assert len(bests) == 4


def test_the_report_has_the_references_and_the_warnings_about_the_jobs_settings():
    report = simulated_report(2, Fabric(), tests="gemm,mesh", mesh="tp=16")
    assert report["references"]["g"]["gemm"] == {"": 700}
    assert findings_of(report) == {(None, "mesh.tensor_parallel", "tp")}


@pytest.mark.parametrize(("env", "words"), [({}, "No version or setting has changed"), ({"A": "1"}, "A (unset to 1)")])
def test_a_slowdown_says_what_has_changed_since_the_baseline(tmp_path, env, words):
    now = simulated_report(4, Fabric().set_nic("h2", "bnxt_re0", 0.87), day=2, env=env, baseline_ratio=0.9)
    assert words in said(against(tmp_path, simulated_report(4, Fabric()), now))
