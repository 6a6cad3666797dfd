"""Faults of the fabric are named as such, and make no host bad."""

import random
from dataclasses import replace

import pytest

from simulation import Fabric, make_group, simulate
from simulation.leaves import leaves_of
from simulation.outside import run
from simulation.planted import Case, Cluster
from unit.diagnosis.search.test_simulated_faults import names


def on_leaves(hosts, leaf, cabling, *, rails=2, seed=0, **fabric):
    leaves = leaves_of(names(hosts), leaf, random.Random(seed) if cabling == "shuffled" else None)
    group = make_group(hosts, rails, gpus=True, switches=leaves if cabling == "declared" else None)
    return group, Fabric(leaves=leaves, noise=0.02, seed=seed, **fabric)


def checks(result):
    return {item.check for item in result.findings}


@pytest.mark.parametrize("cabling", ["declared", "in order", "shuffled"])
@pytest.mark.parametrize("fabric", [{"oversubscription": 3}, {"oversubscription": 4}, {"queue_pairs": 2}], ids=str)
def test_a_host_that_slows_the_all_reduce_is_named_however_the_uplinks_slow_the_pairs(fabric, cabling):
    class SlowAcrossHosts(Fabric):
        def measure(self, trial, *rest):
            self.collectives = {"h7": 0.4} if len(trial.hosts) > 1 else {}
            return super().measure(trial, *rest)

    group, plain = on_leaves(64, 16, cabling, **fabric)
    result = simulate(group, SlowAcrossHosts(leaves=plain.leaves, noise=0.02, **fabric))
    assert result.failures == [("collective.host", "allreduce", "h7")]


@pytest.mark.parametrize("seed", range(4))
def test_one_narrow_leaf_under_shuffled_names_makes_no_host_bad_and_is_warned_of(seed):
    result = simulate(*on_leaves(128, 16, "shuffled", rails=1, seed=seed, narrow={"leaf3": 0.25}))
    assert result.not_good == {}
    (found,) = (item for item in result.findings if item.check == "rail.congested")
    assert (found.severity, found.component, len(found.pairs) >= 8) == ("warn", "r0", True)


@pytest.mark.parametrize("oversubscription", [1, 2, 4])
@pytest.mark.parametrize(("hosts", "leaf"), [(48, 16), (64, 16)])
def test_a_declared_leaf_that_has_lost_half_of_its_uplinks_is_named(hosts, leaf, oversubscription):
    group, fabric = on_leaves(
        hosts, leaf, "declared", rails=1, narrow={"leaf1": 0.5}, oversubscription=oversubscription
    )
    result, behind = simulate(group, fabric), names(hosts)[leaf : 2 * leaf]
    assert result.failures == [("switch.narrow", "leaf1", *behind)]
    assert result.not_good == dict.fromkeys(behind, "suspect")
    (found,) = (item for item in result.findings if item.severity == "fail")
    carried = float(found.message.partition("leaf leaf1 carries ")[2].split()[0])
    assert carried in (pytest.approx(368 * 8 / oversubscription / unit, rel=0.06) for unit in (1, 1000))
    assert (found.leaf, len(found.pairs)) == ("leaf1", leaf)


@pytest.mark.parametrize("cabling", ["declared", "in order", "shuffled"])
@pytest.mark.parametrize("oversubscription", [1, 2, 4])
def test_a_leaf_whose_uplink_is_slower_than_one_nic_makes_no_host_bad(oversubscription, cabling):
    group, fabric = on_leaves(12, 4, cabling, narrow={"leaf1": 0.125}, oversubscription=oversubscription)
    result = simulate(group, fabric)
    assert "bad" not in result.not_good.values()
    assert {host for host, leaf in fabric.leaves.items() if leaf == "leaf1"} <= result.not_good.keys()
    if cabling == "declared":
        assert (len(result.not_good), {item.leaf for item in result.findings} - {None}) == (4, {"leaf1"})


@pytest.mark.parametrize("cabling", ["declared", "in order", "shuffled"])
@pytest.mark.parametrize("queue_pairs", [1, 2, 8])
def test_collisions_on_a_non_blocking_fabric_are_not_called_oversubscription(queue_pairs, cabling):
    result = simulate(*on_leaves(64, 16, cabling, rails=4, queue_pairs=queue_pairs), tests=("rail",))
    assert checks(result) == {"rail.collisions"}


def test_an_intermittent_nic_that_passes_perftest_keeps_the_remedy_for_its_cable():
    named = []
    for seed in range(12):
        fabric = Fabric(intermittent={("h3", "r1"): 0}, seed=seed)
        named += simulate(make_group(6, gpus=True), fabric, tests=("rdma", "rail")).findings
    by_the_rail_test = [item for item in named if item.check == "rail.dead" and "ib_write_bw," not in item.message]
    assert by_the_rail_test
    assert not [item for item in by_the_rail_test if "ACS" in item.remedy and "intermittent" in item.message]


# A model of a network that shares nothing with the search


@pytest.mark.parametrize("share", [0.1, pytest.param(0, marks=pytest.mark.matrix)])
@pytest.mark.parametrize("known", [True, False])
def test_one_bad_uplink_under_ecmp_is_named_as_paths(known, share):
    cluster = Cluster(
        Case("", hosts=32, leaf=8, uplinks=8, queue_pairs=4, bad_uplinks=(1, share)), seed=1, leaves_known=known
    )
    result, (rail, leaf) = run(cluster), cluster._bad_leaf
    assert "bad" not in result["verdicts"].values()
    first = next(item for item in result["findings"] if item["severity"] == "fail")
    assert (first["check"], first["component"]) == (
        ("switch.paths", f"{rail}-leaf{leaf}") if known else ("rail.path", rail)
    )
    assert all(leaf in map(cluster._leaves.get, pair) for pair in first["pairs"])


def test_bad_nics_cost_no_more_rounds_on_full_uplinks():
    cluster = Cluster(Case("", uplinks=4, bad_nics=16), seed=1, leaves_known=False)
    assert {host for host, verdict in run(cluster)["verdicts"].items() if verdict != "good"} == cluster._bad_nics.keys()
    assert cluster._rounds <= 9


# NVLink racks


class Racks(Fabric):
    """Within a rack, hosts reach 4.5 times what their NICs carry, unless the rack has fallen back to those."""

    fallen_back, slow_links = (), ()

    def measure(self, trial, *rest):
        records, racks = super().measure(trial, *rest), {rack_of(host) for host in trial.hosts}
        is_made_of_hops = trial.test == "ring" and len(trial.hosts) > 2
        is_on_the_nics = trial.rail or len(racks) > 1 or (len(trial.hosts) > 1 and racks & set(self.fallen_back))
        if is_made_of_hops or is_on_the_nics or trial.test in ("gemm", "memory"):
            return records
        factor = 2 if len(trial.hosts) > 1 and set(trial.hosts) & set(self.slow_links) else 4.5
        return [replace(item, busbw_gb_per_s=item.busbw_gb_per_s and item.busbw_gb_per_s * factor) for item in records]


def rack_of(host):
    return f"rack{(int(host[1:]) - 1) // 6}"


def in_racks(hosts, level="quick", **faults):
    group, fabric = make_group(hosts, 4, gpus=True), Racks(noise=0.02)
    group = replace(group, members=tuple(replace(each, nvlink_domain=rack_of(each.name)) for each in group.members))
    vars(fabric).update(faults)
    return simulate(group, fabric, level=level, tests=())


@pytest.mark.parametrize("level", ["quick", "full"])
@pytest.mark.parametrize("hosts", [6, 7, 14, 24])
def test_healthy_racks_pass_and_are_tested_within_and_across(hosts, level):
    result = in_racks(hosts, level)
    assert [item for item in result.findings if item.severity != "info"] == []
    sets = {frozenset(item.hosts) for item in result.measurements if item.test == "allreduce"}
    assert {frozenset(names(6)), frozenset(names(hosts))} <= sets


@pytest.mark.parametrize(("hosts", "fallen_back"), [(18, ["rack1"]), (12, ["rack0", "rack1"]), (6, ["rack0"])])
def test_a_rack_whose_collectives_fall_back_to_the_nics_fails_as_a_whole(hosts, fallen_back):
    result = in_racks(hosts, fallen_back=fallen_back)
    assert [failure[:2] for failure in result.failures] == [("collective.rack", name) for name in fallen_back]
    assert result.not_good == {host: "suspect" for host in names(hosts) if rack_of(host) in fallen_back}
    assert all("fall back" in item.message for item in result.findings if item.severity == "fail")


@pytest.mark.parametrize("hosts", [6, 18])
def test_a_host_with_slow_nvlink_is_not_cleared_by_its_passes_across_racks(hosts):
    assert in_racks(hosts, slow_links=["h2"]).failures == [("collective.host", "allreduce", "h2")]


# Leaves of uneven size, and hosts whose leaf is not known


def declared(*sizes, unknown=0, rails=2):
    seats = [f"leaf{number}" for number, size in enumerate(sizes) for _ in range(size)]
    leaves = dict(zip(names(len(seats)), seats))
    return make_group(len(seats) + unknown, rails, gpus=True, switches=leaves), leaves


@pytest.mark.parametrize("sizes", [(2, 1, 1), (4, 1, 1), (6, 1, 1), (5, 3)])
def test_leaves_of_uneven_size_are_crossed_once(sizes):
    result = simulate(declared(*sizes, rails=8)[0], Fabric(), tests=("rail",))
    assert (result.findings, len(result.rounds) <= 3) == ([], True)


@pytest.mark.parametrize(("sizes", "narrow"), [((8, 8, 8, 8), ["leaf0", "leaf2"]), ((16, 8, 8), ["leaf0"])])
def test_several_narrow_leaves_and_the_largest_one_are_named(sizes, narrow):
    group, leaves = declared(*sizes, rails=1)
    result = simulate(group, Fabric(leaves=leaves, narrow=dict.fromkeys(narrow, 0.2), noise=0.02), tests=("rail",))
    assert [failure[:2] for failure in result.failures] == [("switch.narrow", leaf) for leaf in narrow]


@pytest.mark.parametrize("share", [0, 0.4])
def test_the_last_host_of_a_leaf_is_not_blamed_for_its_uplink(share):
    fabric = Fabric(uplinks={"leaf0": share}, gpus={("h2", "g0"): 0.5})
    assert simulate(declared(2, 4, 4)[0], fabric, tests=("gemm", "rail")).not_good == {"h1": "suspect", "h2": "bad"}


def test_one_known_leaf_does_not_excuse_slow_paths_as_the_design():
    result = simulate(declared(2, unknown=6)[0], Fabric(paths={(frozenset(("h5", "h6")), "r0"): 0.5}), level="full")
    assert result.failures == [("rail.path", "r0", "h5", "h6")]


def test_a_leaf_that_is_narrow_by_design_can_be_accepted():
    group, leaves = declared(8, 8, 8, rails=1)
    members = tuple(replace(each, may_be_narrow=each.switch == "leaf0") for each in group.members)
    fabric = Fabric(leaves=leaves, narrow={"leaf0": 0.25})
    assert len(simulate(group, fabric).not_good) == 8
    assert simulate(replace(group, members=members), fabric).not_good == {}


def test_a_slow_turn_in_duplex_is_repeated_although_earlier_pairs_were_no_faster():
    """Two leaves of two hosts at 4:1. On some rails the first pairs all cross, and set a low expectation."""

    class SlowOnceInDuplex(Fabric):
        def turn(self, transfers, number, *rest):
            results = super().turn(transfers, number, *rest)
            for transfer, records in zip(transfers, results):
                if transfer.senders == ("h1", "h2") and (number, transfer.trial) not in seen:
                    seen.add((number, transfer.trial))
                    records[:] = [replace(item, busbw_gb_per_s=item.busbw_gb_per_s / 2) for item in records]
            return results

    seen, (group, plain) = set(), on_leaves(4, 2, "in order", rails=3)
    assert simulate(group, SlowOnceInDuplex(leaves=plain.leaves, oversubscription=4), tests=("rail",)).not_good == {}
