"""The real planner and judge against a simulated fabric."""

import itertools
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

from simulation import Fabric, make_group, simulate

KIND = {0: "rail.dead", 0.7: "rail.slow"}


def names(hosts):
    return [f"h{number}" for number in range(1, hosts + 1)]


def rail_rounds(result):
    return sum(1 for trials in result.rounds if trials[0].rail)


@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize("level", ["quick", "full"])
@pytest.mark.parametrize("hosts", [2, 3, 4, 5, 8, 9, 17, 33])
def test_healthy_hosts_pass_with_no_finding(hosts, level, gpus):
    assert simulate(make_group(hosts, gpus=gpus), Fabric(noise=0.02), level=level).findings == []


@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize("rails", [1, 2])
@pytest.mark.parametrize("hosts", [*range(2, 6), *(pytest.param(n, marks=pytest.mark.matrix) for n in range(6, 10))])
def test_every_placement_of_up_to_three_bad_nics(hosts, rails, gpus):
    placements = (chosen for count in (1, 2, 3) for chosen in itertools.combinations(names(hosts), count))
    for chosen in placements:
        for shares in ((0.7,) * 3, (0,) * 3, (0, 0.7, 0), (0.7, 0, 0.7)):
            faults = dict(zip(chosen, shares))
            fabric = Fabric()
            for host, share in faults.items():
                fabric.set_nic(host, "r0", share)
            result = simulate(make_group(hosts, rails, gpus=gpus), fabric)
            if hosts - len(faults) >= 2:
                assert result.failures == sorted((KIND[share], "r0", host) for host, share in faults.items()), faults
                assert result.not_good == dict.fromkeys(faults, "bad")
            elif gpus and hosts == 4 and rails == 1 and all(shares):  # the same figures as a whole rail at 70% gives
                assert [(item.check, item.component) for item in result.findings] == [("rail.below_rate", "r0")]
            elif rails > 1:  # with one rail and no healthy pair, there is nothing to compare with
                assert faults.keys() <= result.not_good.keys(), faults
                assert all(host in faults for host, verdict in result.not_good.items() if verdict == "bad")


def test_the_slow_direction_is_named():
    result = simulate(make_group(6), Fabric(sends={("h2", "r0"): 0.5}, receives={("h5", "r1"): 0.5}))
    said = {item.hosts: item.message for item in result.findings}
    assert said["h2",].startswith("r0 sends at 184 Gb/s; its peers reach 368 Gb/s (measured against h")
    assert said["h2",].endswith("Receiving is normal.")
    assert said["h5",].startswith("r1 receives at 184 Gb/s")
    assert len(said) == 2


@pytest.mark.parametrize("rails", [1, 2])
@pytest.mark.parametrize("hosts", [3, 4, 9])
def test_a_lossy_nic_is_named_although_it_is_fast(hosts, rails):
    for host in names(hosts):
        result = simulate(make_group(hosts, rails, rail_gbps=400), Fabric(losses={(host, "r0"): 0.02}))
        assert result.failures == [("rail.lossy", "r0", host)]


def test_loss_on_one_whole_rail_fails_it_and_loss_everywhere_only_warns():
    one = {(host, "r0"): 0.01 for host in names(6)}
    assert simulate(make_group(6), Fabric(losses=one)).failures == [("rail.failed", "r0", *names(6))]
    assert [item.check for item in simulate(make_group(6, 1), Fabric(losses=one)).findings] == ["rail.retransmits"]


def test_every_bad_nic_of_one_host_is_named():
    fabric = Fabric().set_nic("h3", "r0", 0.7).set_nic("h3", "r1", 0).set_nic("h3", "r5", 0.5)
    result = simulate(make_group(8, 8, gpus=True), fabric)
    assert result.failures == [("rail.dead", "r1", "h3"), ("rail.slow", "r0", "h3"), ("rail.slow", "r5", "h3")]


@pytest.mark.parametrize("hosts", [8, 64, 1024])
def test_a_quarter_of_a_rail_takes_three_rounds(hosts):
    fabric = Fabric()
    for host in names(hosts)[::4]:
        fabric.set_nic(host, "r0", 0.7)
    result = simulate(make_group(hosts), fabric)
    assert (len(result.not_good), rail_rounds(result)) == (hosts // 4, 3)


@pytest.mark.parametrize("hosts", [4, 9, 10, 11, 64])
def test_any_number_of_dead_nics_costs_a_bounded_number_of_deadlines(hosts):
    for dead in range(1, hosts + 1):
        fabric = Fabric()
        for host in names(hosts)[:dead]:
            fabric.set_nic(host, "r0", 0)
        result = simulate(make_group(hosts), fabric)
        waits = {item.round for item in result.measurements if item.status == "timeout"}
        assert len(waits) * Settings().phase_timeout_s("init", gpus=False, ranks=2, size_bytes=0) < 30
        assert set(names(hosts)[:dead]) <= result.not_good.keys()
        assert not any(result.not_good.get(host) == "bad" for host in names(hosts)[dead:])


@pytest.mark.parametrize(("level", "share"), [("quick", 0), ("full", 0), ("full", 0.6)])
@pytest.mark.parametrize("hosts", [4, 5, *(pytest.param(n, marks=pytest.mark.matrix) for n in (8, 9))])
def test_a_broken_path_names_its_rail_and_both_ends(hosts, level, share):
    for pair in itertools.combinations(names(hosts), 2):
        result = simulate(make_group(hosts), Fabric(paths={(frozenset(pair), "r1"): share}), level=level)
        assert result.failures == [("rail.path", "r1", *pair)]
        assert result.not_good == dict.fromkeys(pair, "suspect")


@pytest.mark.parametrize(("hosts", "pairs"), [(16, 16 * 15 // 2), (64, 64 * 8 // 2)])
def test_full_measures_every_pair_or_a_sample(hosts, pairs):
    result = simulate(make_group(hosts), Fabric(), level="full")
    assert len({frozenset(item.hosts) for item in result.measurements if item.rail == "r0"}) == pairs


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(("leaves", "each"), [(3, 2), (3, 3), (4, 8), (5, 1)])
def test_a_bad_uplink_is_a_finding_about_its_switch(leaves, each, share):
    switches = {host: f"s{index // each}" for index, host in enumerate(names(leaves * each))}
    for broken in sorted(set(switches.values())):
        result = simulate(make_group(leaves * each, switches=switches), Fabric(uplinks={broken: share}))
        behind = [host for host, name in switches.items() if name == broken]
        if each == 1:  # a lone host cannot be told from its switch
            assert result.not_good.keys() == set(behind)
        else:
            assert set(result.failures) == {("switch.failed", broken, *behind)}
            assert result.not_good == dict.fromkeys(behind, "suspect")


def test_a_bad_nic_is_not_blamed_on_its_switch():
    switches = {host: f"s{index // 2}" for index, host in enumerate(names(6))}
    result = simulate(make_group(6, switches=switches), Fabric().set_nic("h3", "r0", 0.7))
    assert result.failures == [("rail.slow", "r0", "h3")]


@pytest.mark.parametrize(("share", "check"), [(0, "rail.failed"), (0.4, "rail.failed"), (0.8, "rail.below_rate")])
@pytest.mark.parametrize("hosts", [4, 7, 64])
@pytest.mark.parametrize("limit", ["port", "declared"])
def test_a_whole_rail_is_judged_against_its_rate(hosts, share, check, limit):
    fabric = Fabric()
    for host in names(hosts):
        fabric.set_nic(host, "r0", share)
    group = make_group(hosts, 1, gpus=True) if limit == "port" else make_group(hosts, 1, rail_gbps=400)
    result = simulate(group, fabric)
    assert [(item.check, item.component) for item in result.findings] == [(check, "r0")]
    assert result.not_good == (dict.fromkeys(names(hosts), "suspect") if check == "rail.failed" else {})


@pytest.mark.parametrize(
    ("fault", "check"),
    [(0.4, "collective.host"), ("timeout", "collective.host"), ("crashed", "worker.failed"), ("wrong", "values.wrong")],
)
@pytest.mark.parametrize("hosts", [3, 4, 7, pytest.param(32, marks=pytest.mark.matrix)])
def test_a_host_that_fails_only_in_collectives_is_named(hosts, fault, check):
    for host in names(hosts):
        result = simulate(make_group(hosts), Fabric(collectives={host: fault}))
        assert result.failures == [(check, "allreduce", host)]
        assert result.not_good == {host: "bad"}


def test_wrong_values_that_do_not_repeat_never_pass():
    group = make_group(4)
    clean = simulate(group, Fabric()).measurements
    once = Measurement("allreduce", ("h1", "h2"), size_bytes=clean[-1].size_bytes, status="wrong", error="1 wrong")
    findings = judge_group(group, Settings(), names(4), [once, *clean]).findings
    assert verdicts_from(findings).keys() >= {"h1", "h2"}
    assert "values.unexplained" in {item.check for item in findings}


@pytest.mark.parametrize("hosts", [2, 3, 4, 9])
def test_a_dip_that_does_not_repeat_is_a_warning(hosts):
    group = make_group(hosts, rail_gbps=400)
    for number in (1, len(simulate(group, Fabric()).rounds)):
        result = simulate(group, Fabric(dip_rounds=(number,)))
        assert result.not_good == {}
        assert {(item.check, item.severity) for item in result.findings} == {("trial.transient", "warn")}


def test_a_published_run_that_was_called_clean():
    """All-reduce figures from AMD-AGI/Primus pull request 705."""
    figures = {
        ("h1", "h2", "h3", "h4"): [3.73, 5.31, 5.03, 5.84, 10.96, 7.55, 7.41, 8.01, 15.01, 29.27],
        ("h5", "h6"): [32.46, 53.65, 77.70, 96.48, 135.12, 175.10, 215.54, 324.20, 336.77, 344.32],
    }
    measurements = [
        Measurement("allreduce", hosts, None, 2 ** (21 + step), busbw_gb_per_s=speed, ranks=8 * len(hosts), round=1)
        for hosts, speeds in figures.items()
        for step, speed in enumerate(speeds)
    ]
    settings = Settings(tests=("allreduce",), level="full")
    findings = judge_group(make_group(6, 8, gpus=True), settings, names(6), measurements).findings
    failures = [item for item in findings if item.severity == "fail"]
    assert [(item.check, item.hosts) for item in failures] == [("collective.group", ("h1", "h2", "h3", "h4"))]
    assert "29.3 GB/s, against 344 GB/s on 2 hosts" in failures[0].message
    assert "bad" not in verdicts_from(findings).values()


def test_an_all_reduce_that_is_slow_within_every_host_warns():
    group = make_group(4, 8, gpus=True)
    result = simulate(group, Fabric(collectives={member.name: 0.02 for member in group.members}))
    assert [item.check for item in result.findings] == ["collective.within_hosts"]


def test_losing_hosts_never_stops_the_judge():
    group = make_group(3)
    lossy = Fabric(losses={(member.name, rail): 0.02 for member in group.members for rail in group.labels})
    judged = judge_group(group, Settings(tests=("rail",)), set(), simulate(group, lossy).measurements)
    assert [item.check for item in judged.findings] == ["rail.retransmits"]

    group, settings = make_group(3, gpus=True), Settings(level="full")
    group = replace(group, members=(*group.members[:2], replace(group.members[2], perftest=False)))
    measured = simulate(group, Fabric(), level="full", tests=()).measurements
    assert [name for name, tests in judge_group(group, settings, {"h1", "h3"}, measured).not_run.items() if tests] == [
        "h3"
    ]


def test_perftests_passes_count_beside_its_failures():
    result = simulate(make_group(3, gpus=True), Fabric().set_nic("h2", "r0", 0), tests=("rdma",))
    assert result.failures == [("rail.dead", "r0", "h2")]
