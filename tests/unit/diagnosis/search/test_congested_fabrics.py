"""Fabrics that are oversubscribed, noisy or partly broken, through the real planner and judge."""

import random
import statistics
from dataclasses import replace
from itertools import product

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.noise import Noise
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import judge_group

from simulation import Fabric, make_group, simulate
from simulation.curves import PUBLISHED, share_of_the_rails
from simulation.leaves import Uplinks, leaves_of
from unit.diagnosis.search.test_gpu_clusters import Scaled
from unit.diagnosis.search.test_simulated_faults import names

MIB = 2**20


def of_check(result, check):
    return [item for item in result.findings if item.check == check]


def with_nics(shares, rail="r0", **options):
    fabric = Fabric(**options)
    for host, share in shares.items():
        fabric.set_nic(host, rail, share)
    return fabric


def test_the_simulator_follows_the_published_curves_and_shares_an_uplink():
    errors = [0.92 * share_of_the_rails(hosts, mib * MIB) - share for hosts, mib, share in PUBLISHED]
    assert statistics.median(map(abs, errors)) < 0.1
    flows = [("h1", "h5", "r0", 0.2), ("h2", "h6", "r0", 1), ("h3", "h7", "r0", 1), ("h8", "h4", "r0", 1)]
    allowed = Uplinks(leaves_of(names(8), 4), 4).share(flows)
    assert (allowed["h2", "h6", "r0"], allowed["h8", "h4", "r0"]) == (0.4, 1)


# Oversubscription


def oversubscribed(hosts, leaf, ratio, cabling, *, gpus=True, **faults):
    leaves = leaves_of(names(hosts), leaf, random.Random(hosts) if cabling == "shuffled" else None)
    group = make_group(hosts, 2, gpus=gpus, switches=leaves if cabling == "declared" else None)
    return group, with_nics(faults, leaves=leaves, oversubscription=ratio, noise=0.01)


LEAVES = [(6, 3, 3), (6, 2, 2), (16, 4, 4), (20, 7, 2), (64, 8, 4)]
LEAVES += [pytest.param(*case, marks=pytest.mark.matrix) for case in ((64, 8, 2), (64, 32, 3))]
CABLINGS = ["declared", "in order", "shuffled"]


@pytest.mark.parametrize("level", ["quick", "full"])
@pytest.mark.parametrize("cabling", CABLINGS)
@pytest.mark.parametrize(("hosts", "leaf", "ratio"), LEAVES)
def test_oversubscribed_leaves_pass(hosts, leaf, ratio, cabling, level):
    for gpus in (True, False):
        result = simulate(*oversubscribed(hosts, leaf, ratio, cabling, gpus=gpus), level=level, tests=())
        assert (result.not_good, result.failures) == ({}, [])


def test_slight_oversubscription_of_unknown_leaves_is_not_told_from_collisions():
    """A quarter of the pairs stay within their leaf, so the others keep two thirds of their speed."""
    (found,) = of_check(simulate(*oversubscribed(64, 16, 2, "shuffled")), "rail.collisions")
    assert "slight oversubscription" in found.message


@pytest.mark.parametrize(("ratio", "cabling"), sorted({*product([2, 3, 4], CABLINGS)} - {(2, "shuffled")}))
def test_the_report_gives_the_oversubscription(ratio, cabling):
    (found,) = of_check(simulate(*oversubscribed(64, 16, ratio, cabling)), "rail.oversubscribed")
    seen = float(found.message.partition("about ")[2].partition(":1")[0])
    assert seen == pytest.approx(ratio, rel=0.3 if cabling == "shuffled" else 0.05)


@pytest.mark.parametrize("cabling", CABLINGS)
@pytest.mark.parametrize(("hosts", "leaf", "ratio"), LEAVES)
def test_a_slow_nic_among_oversubscribed_leaves_is_named(hosts, leaf, ratio, cabling):
    for host in names(hosts)[:: 1 + hosts // 7]:
        result = simulate(*oversubscribed(hosts, leaf, ratio, cabling, **{host: 0.7}))
        assert result.failures == [("rail.slow", "r0", host)]


@pytest.mark.parametrize("level", ["quick", "full"])
@pytest.mark.parametrize("cabling", CABLINGS)
@pytest.mark.parametrize(("hosts", "leaf"), [(4, 2), (6, 2), (6, 3)])
def test_small_leaves_may_all_have_an_uplink_slower_than_one_nic(hosts, leaf, cabling, level):
    result = simulate(*oversubscribed(hosts, leaf, 4, cabling), level=level)
    assert result.failures == []
    assert of_check(result, "rail.oversubscribed")


def test_an_all_reduce_that_the_uplinks_hold_back_warns():
    for cabling, warns in (("shuffled", True), ("in order", False)):
        result = simulate(*oversubscribed(64, 8, 4, cabling))
        assert (result.failures, bool(of_check(result, "collective.uplinks"))) == ([], warns)


def test_two_pairs_that_are_slow_in_two_rounds_are_no_fault_of_the_fabric():
    class SlowTwice(Fabric):
        def measure(self, trial, number, *rest):
            if number == 1 and len(unlucky) < 2:
                unlucky[trial.hosts] = set()
            rounds = unlucky.get(trial.hosts, {-1, -2})
            rounds.add(number)
            return Fabric(dips=float(len(rounds) <= 2)).measure(trial, number, *rest)

    unlucky = {}
    result = simulate(make_group(16, 1, gpus=True), SlowTwice(), tests=("rail",))
    assert [len(rounds) for rounds in unlucky.values()] == [3, 3]
    assert [item.check for item in result.findings] == ["trial.transient"]


# References and noise


@pytest.mark.parametrize("figures", [1, 2])
@pytest.mark.parametrize("test", ["rail", "allreduce", "gemm"])
@pytest.mark.parametrize("hosts", [2, 3, 4, 8, 19])
def test_one_high_reading_sets_no_reference(hosts, test, figures):
    class Spiked(Fabric):
        left = figures

        def measure(self, trial, *rest):
            records = super().measure(trial, *rest)
            if trial.test == test and self.left:
                count, self.left = 1 if test == "gemm" else self.left, 0
                for index, item in list(enumerate(records))[-count:]:
                    name = "tflops" if test == "gemm" else "busbw_gb_per_s"
                    records[index] = replace(item, **{name: 1.3 * getattr(item, name)})
            return records

    for rails in (1, 2) if test == "rail" else (2,):
        assert simulate(make_group(hosts, rails, gpus=True), Spiked(noise=0.01), tests=()).not_good == {}


@pytest.mark.parametrize("hosts", [4, 8, pytest.param(32, marks=pytest.mark.matrix)])
def test_noise_of_eight_percent_condemns_nobody_and_hides_no_slow_nic(hosts):
    results = [simulate(make_group(hosts, 8, gpus=True), Fabric(noise=0.08, seed=n), tests=()) for n in range(20)]
    assert [result.not_good for result in results] == [{}] * 20
    assert sum(bool(of_check(result, "rail.noisy")) for result in results) >= 15
    slow = simulate(make_group(hosts, 8, gpus=True), with_nics({"h2": 0.6}, noise=0.08), tests=())
    assert slow.failures == [("rail.slow", "r0", "h2")]


# Faults of most NICs


@pytest.mark.parametrize("declared", [None, 400])
@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize(("hosts", "healthy"), [(8, 0), (8, 1), (8, 2), (8, 3), (64, 0), (64, 6), (64, 20)])
def test_a_rail_whose_nics_are_mostly_slow_fails(hosts, healthy, gpus, declared):
    slow = random.Random(hosts).sample(names(hosts), hosts - healthy)
    result = simulate(make_group(hosts, gpus=gpus, rail_gbps=declared), with_nics(dict.fromkeys(slow, 0.6)))
    if healthy >= 2:
        assert result.failures == sorted(("rail.slow", "r0", host) for host in slow)
    else:
        assert result.failures == [("rail.failed", "r0", *names(hosts))]


# Faults that come and go


@pytest.mark.parametrize(("level", "share"), [("quick", 0), ("full", 0), ("full", 0.5)])
@pytest.mark.parametrize("hosts", [4, 8, pytest.param(32, marks=pytest.mark.matrix)])
def test_a_nic_that_fails_half_of_the_time_is_named(hosts, level, share):
    seen = named = 0
    for seed in range(30):
        fabric = Fabric(intermittent={("h3", "r1"): share}, noise=0.02, seed=seed)
        result = simulate(make_group(hosts, gpus=True), fabric, level=level)
        assert [host for host, verdict in result.not_good.items() if verdict == "bad"] in ([], ["h3"])
        dips = {frozenset(each.hosts) for each in result.measurements if each.rail and (each.busbw_gb_per_s or 99) < 30}
        if len(dips) > 1 or any(item.failed for item in result.measurements):
            seen += 1
            named += any(failure[1:] == ("r1", "h3") for failure in result.failures)
    assert named >= 0.9 * seen > 10


def test_one_timeout_that_never_recurs_leaves_both_ends_good():
    class OnceDead(Fabric):
        def measure(self, trial, number, *rest):
            return (with_nics({"h2": 0}) if number == 1 else Fabric()).measure(trial, number, *rest)

    result = simulate(make_group(6), OnceDead())
    assert [item.check for item in result.findings] == ["trial.transient"]


@pytest.mark.parametrize(
    ("later", "check", "said"),
    [
        (Fabric(losses={("h2", "r0"): 0.02}), "rail.lossy", "loses packets: 2.0%"),
        (with_nics({"h2": 0.5}), "rail.slow", "r0 sends at"),
    ],
)
def test_a_nic_that_fails_in_two_ways_is_described_by_both(later, check, said):
    class DeadAtFirst(Fabric):
        def measure(self, trial, number, *rest):
            return (with_nics({"h2": 0}) if number == 1 else later).measure(trial, number, *rest)

    result = simulate(make_group(6), DeadAtFirst(), tests=("rail",))
    (first,) = {host for item in result.measurements if item.failed for host in item.hosts} - {"h2"}
    assert result.failures == [(check, "r0", "h2")]
    measured, _, failed = result.findings[0].message.partition(" Transfers with ")
    assert (said in measured, first in measured, failed) == (True, False, f"{first} timed out while connecting.")


@pytest.mark.parametrize("upset", [Fabric(losses={("h1", "r0"): 0.02}), Fabric(sends={("h1", "r0"): 0.3})])
@pytest.mark.parametrize("hosts", [3, 4, 6])
def test_one_poor_trial_of_the_only_healthy_pair_does_not_fail_the_rail(hosts, upset):
    slow, upsets = names(hosts)[2:], [upset]

    class UpsetOnce(Fabric):
        def measure(self, trial, *rest):
            is_due = upsets and (trial.rail, set(trial.hosts)) == ("r0", {"h1", "h2"})
            return (upsets.pop() if is_due else with_nics(dict.fromkeys(slow, 0.5))).measure(trial, *rest)

    result = simulate(make_group(hosts), UpsetOnce(), tests=("rail",))
    assert (upsets, result.not_good) == ([], dict.fromkeys(slow, "bad"))


# Both directions at once


@pytest.mark.parametrize("gpus", [False, True])
@pytest.mark.parametrize("hosts", [3, 4, 16])
def test_a_nic_that_is_slow_only_while_both_directions_run_is_named(hosts, gpus):
    result = simulate(make_group(hosts, gpus=gpus), Fabric(duplex={("h2", "r1"): 0.5}))
    assert result.failures == [("rail.slow", "r1", "h2")]
    assert "while both directions run" in result.findings[0].message


@pytest.mark.parametrize(("gpus", "slow", "failed"), [(True, 2, 2), (True, 1, 1), (False, 1, 1), (False, 2, 0)])
def test_rails_that_are_slow_while_both_directions_run_fail_unless_sockets_explain_it(gpus, slow, failed):
    duplex = {(host, f"r{rail}"): 27 / 50 for host in names(8) for rail in range(slow)}
    result = simulate(make_group(8, gpus=gpus), Fabric(duplex=duplex), tests=("rail",))
    assert [failure[:2] for failure in result.failures] == [("rail.failed", f"r{rail}") for rail in range(failed)]
    assert len([item for item in result.findings if "while both directions run" in item.message]) == slow


# The all-reduce of all hosts


def falling_off(from_hosts, share):
    def factor(count):
        return share / share_of_the_rails(count, 1024 * MIB) if count >= from_hosts else 1

    return Scaled(allreduce=factor)


@pytest.mark.parametrize("share", [0.2, 0.4])
@pytest.mark.parametrize(("hosts", "from_hosts"), [(2, 2), (4, 2), (4, 3), (8, 4), (64, 2), (64, 4), (64, 8)])
def test_an_all_reduce_far_below_healthy_rails_fails_and_says_where(hosts, from_hosts, share):
    result = simulate(make_group(hosts, 8, gpus=True), falling_off(from_hosts, share))
    assert result.failures == [("collective.group", "allreduce", *names(hosts))]
    assert result.not_good == dict.fromkeys(names(hosts), "suspect")
    message = of_check(result, "collective.group")[0].message
    assert hosts == 2 or f"falls off from {max(from_hosts, 4) if from_hosts == 3 else from_hosts} hosts" in message
    assert len(result.rounds) < 20


@pytest.mark.parametrize(("hosts", "from_hosts"), [(9, 9), (64, 16), (64, 32), (64, 64)])
def test_beyond_the_sizes_that_were_published_for_such_fabrics_it_only_warns(hosts, from_hosts):
    result = simulate(make_group(hosts, 8, gpus=True), falling_off(from_hosts, 0.4), tests=())
    assert [(item.check, item.severity, item.hosts) for item in result.findings] == [
        ("collective.below_rails", "warn", tuple(names(hosts)))
    ]
    assert f"falls off from {from_hosts} hosts" in result.findings[0].message
    assert "alltoall" in {item.test for item in result.measurements}
    assert len(result.rounds) < 20


def test_a_large_all_reduce_still_fails_far_below_every_published_one():
    result = simulate(make_group(64, 8, gpus=True), falling_off(64, 0.1))
    assert result.failures == [("collective.group", "allreduce", *names(64))]


def test_parts_that_only_warn_do_not_hide_that_all_hosts_together_hang():
    result = simulate(make_group(64, 8, gpus=True), HangsOnAllHosts(falling_off(16, 0.4), 64))
    assert result.failures == [("collective.group", "allreduce", *names(64))]


class HangsOnAllHosts(Fabric):
    def __init__(self, otherwise, hosts):
        super().__init__()
        self._otherwise, self._hosts = otherwise, hosts

    def measure(self, trial, *rest):
        records = self._otherwise.measure(trial, *rest)
        if len(trial.hosts) < self._hosts:
            return records
        return [replace(records[-1], status="timeout", phase="init", busbw_gb_per_s=None)]


@pytest.mark.parametrize(("hosts", "mib", "share"), [point for point in PUBLISHED if point[1] >= 256])
def test_every_published_healthy_all_reduce_passes(hosts, mib, share):
    def factor(count):
        return share / 0.92 / share_of_the_rails(count, mib * MIB) if count == hosts else 1

    assert simulate(make_group(hosts, 2, gpus=True), Scaled(allreduce=factor), sizes_mb=(mib,)).failures == []


# NICs that are only a little slow


@pytest.mark.parametrize("share", [0.87, 0.9])
@pytest.mark.parametrize("hosts", [4, 9, 64])
def test_a_nic_a_little_below_its_peers_warns(hosts, share):
    result = simulate(make_group(hosts, 8, gpus=True), with_nics({"h3": share}, noise=0.005))
    assert [(item.check, item.hosts, item.component) for item in result.findings] == [("rail.weak", ("h3",), "r0")]
    assert result.not_good == {}


def test_a_nic_on_the_threshold_is_named_or_warned_of():
    for seed in range(20):
        result = simulate(make_group(16, 4, gpus=True), with_nics({"h3": 0.85}, noise=0.02, seed=seed))
        assert [item.hosts for item in result.findings if item.check in ("rail.slow", "rail.weak")] == [("h3",)]


@pytest.mark.parametrize(("shares", "convicts"), [((0.8, 0.3, 0.8), False), ((0.5, 0.3, 0.5), True)])
def test_one_deep_dip_does_not_carry_two_noisy_trials(shares, convicts):
    assert Noise(spread=0.07, parts=64).is_beyond_chance(shares) == convicts


def test_a_stored_run_does_not_fail_for_lacking_newer_trials():
    """The first release ran one direction at a time, an all-reduce of 256 MiB, and no trial of a weak NIC."""
    group = make_group(64, 8, gpus=True)
    old = []
    for item in simulate(group, with_nics({"h3": 0.9}), sizes_mb=(256,)).measurements:
        if item.purpose == "survey":
            old.append(replace(item, figures=None))
    judged = judge_group(group, Settings(tests=("rail", "allreduce")), names(64), old, is_final=True)
    assert judged.findings == []
