"""The exact edge of each rule that convicts or clears: one trial fewer must not do it."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.noise import Noise
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.outcomes import (
    Outcome,
    is_established,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.pair_evidence import PairEvidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.pair_trials import PairTrials
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.paths import Paths
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.yardstick import Yardstick
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.bests import WAYS, Part, best_speeds
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import judge_group

from simulation import Fabric, make_group, simulate
from simulation.cluster import simulated_report
from unit.hosts import findings_of, said
from unit.report.test_stored_runs import against

HOSTS = ["h1", "h2", "h3", "h4", "h5", "h6"]
TIMEOUT = Measurement("rail", ("h1", "h2"), "r0", status="timeout")


def pair(one, other, speed=1.0, *, number=1, turns=3, load=1):
    """A speed of 0 is a timeout."""
    hosts = frozenset((f"h{one}", f"h{other}"))
    return Outcome(hosts, number, None if speed else TIMEOUT, (), (speed,) * bool(speed), 0.0, load=load, turns=turns)


def evidence_of(*outcomes, leaves=None, turns=3):
    """h3 to h6 have passed."""
    yardstick = Yardstick([pair(3, 4, turns=turns), pair(5, 6, turns=turns), *outcomes], 0.85)
    return PairEvidence(Paths(PairTrials(HOSTS, yardstick, leaves or {}, Noise(0.01, len(HOSTS)))))


def convicted(*outcomes, **options):
    return list(evidence_of(*outcomes, **options).convicted)


def test_a_hard_failure_is_established_by_one_repeat_and_slowness_by_two():
    dead, slow = pair(1, 2, 0), pair(1, 2, 0.5)
    assert [is_established([dead] * count) for count in (1, 2)] == [False, True]
    assert [is_established([slow] * count) for count in (2, 3)] == [False, True]
    assert not is_established([dead, slow])


@pytest.mark.parametrize("speed", [0, 0.5])
def test_a_nic_needs_two_partners_on_its_own_leaf_or_three_anywhere(speed):
    failures = [pair(1, partner, speed) for partner in (3, 4, 5)]
    assert [convicted(*failures[:count]) for count in (2, 3)] == [[], ["h1"]]
    leaves = {"h1": "a", "h3": "a", "h4": "a", "h5": "b", "h6": "b"}
    assert [convicted(*failures[:count], leaves=leaves) for count in (1, 2)] == [[], ["h1"]]
    assert convicted(pair(1, 5, speed), pair(1, 6, speed), leaves=leaves) == []


def test_a_run_that_took_no_turns_is_held_to_two_partners_as_it_was():
    assert convicted(pair(1, 3, 0.5, turns=0), pair(1, 4, 0.5, turns=0), turns=0) == ["h1"]


def test_where_sound_nics_fail_with_each_other_a_nic_needs_more_partners():
    failures, slow_path = [pair(1, partner, 0.5) for partner in (3, 4, 5, 6)], pair(3, 5, 0.3)
    assert [convicted(*failures[:count], slow_path) for count in (3, 4)] == [[], ["h1"]]


def test_hosts_that_fail_alike_must_fail_with_each_other_too():
    failures = [pair(host, partner, 0.5) for host in (1, 2) for partner in (3, 4, 5)]
    assert convicted(*failures) == []
    assert convicted(*failures, pair(1, 2, 0.5, number=2)) == ["h1", "h2"]
    assert convicted(*failures, pair(1, 2, number=2)) == []


def test_slowness_under_load_counts_unless_sound_pairs_were_slow_in_that_round_too():
    failures = [pair(1, partner, 0.5, number=2, turns=1, load=3) for partner in (3, 4, 5, 6)]
    also_slow = [pair(*ends, 0.5, number=2, turns=1, load=3) for ends in ((3, 5), (4, 6))]
    assert [convicted(*failures, *also_slow[:count]) for count in (1, 2)] == [["h1"], []]


def test_an_intermittent_partner_is_no_witness():
    against = [pair(1, 2, 0), pair(1, 3, 0), pair(1, 5, 0)]
    assert (convicted(*against), convicted(*against, pair(3, 6, 0))) == (["h1"], [])


def test_two_broken_paths_convict_the_end_that_they_share():
    one_path = [pair(1, 2), pair(1, 3, 0), pair(1, 3, 0)]
    assert (convicted(*one_path), len(evidence_of(*one_path).paths.broken)) == ([], 1)
    two_paths = evidence_of(*one_path, pair(1, 5, 0), pair(1, 5, 0))
    assert (list(two_paths.convicted), two_paths.paths.broken) == (["h1"], {})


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


def test_each_rail_crosses_the_switches_in_the_same_round_and_a_dead_uplink_is_tried_twice_more():
    switches = {host: f"s{index // 2}" for index, host in enumerate(HOSTS[:4])}
    group = make_group(4, 4, gpus=True, switches=switches)
    healthy = simulate(group, Fabric(), tests=("rail",))
    assert [len(trials) for trials in healthy.rounds] == [8, 8]
    cut = simulate(group, Fabric(uplinks={"s0": 0}), tests=("rail",))
    assert [len(trials) for trials in cut.rounds] == [8, 8, 8, 8]
    assert all("(6 test runs)" in item.message for item in cut.findings if item.check == "switch.failed")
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
