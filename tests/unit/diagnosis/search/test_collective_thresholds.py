"""Each guard against a false alarm in a collective, with a healthy case that needs it and a fault just beyond it."""

import pytest

from simulation import Fabric, make_group, simulate
from unit.diagnosis.search.test_gpu_clusters import Scaled


def across(share):
    """Between hosts only."""
    return lambda hosts: 1 if hosts == 1 else share


def failed(result):
    return {(check, component) for check, component, *_ in result.failures}


def on_gpus(test, share, hosts=4, **settings):
    return simulate(make_group(hosts, 8, gpus=True), Scaled(**{test: across(share)}), tests=("rail", test), **settings)


@pytest.mark.parametrize(("test", "one_rail"), [("alltoall", 1 / 8), ("p2p", 1), ("ring", 1)])
def test_a_figure_for_one_rank_is_held_to_one_ranks_share_of_the_rails(test, one_rail):
    assert on_gpus(test, 0.7 * one_rail).findings == []
    assert failed(on_gpus(test, 0.1 * one_rail)) == {("collective.group", test)}


def test_only_an_all_reduce_must_use_the_rails_fully():
    """On four hosts, a quarter of the rails' sum passes for it, and an eighth for the others."""
    assert failed(on_gpus("allreduce", 0.2)) == {("collective.group", "allreduce")}
    assert on_gpus("allgather", 0.2).findings == []
    assert failed(on_gpus("allgather", 0.1)) == {("collective.group", "allgather")}


def test_messages_that_are_bound_by_latency_are_compared_only_with_sets_of_their_size():
    assert failed(on_gpus("allreduce", 0.1, sizes_mb=(64,))) == set()
    assert failed(on_gpus("allreduce", 0.1, sizes_mb=(256,))) == {("collective.group", "allreduce")}


@pytest.mark.parametrize(
    ("test", "gpus", "share", "not_good"),
    [
        ("allgather", False, 0.6, {}),
        ("allgather", False, 0.45, {"h3": "bad"}),
        ("allreduce", False, 0.6, {"h3": "bad"}),
        ("allgather", True, 0.6, {"h3": "bad"}),
        ("allgather", True, 0.8, {}),
    ],
)
def test_only_gloos_unsteady_collectives_may_scatter_by_half(test, gpus, share, not_good):
    fabric = Fabric(collectives={"h3": share})
    assert simulate(make_group(6, gpus=gpus), fabric, tests=(test,)).not_good == not_good


@pytest.mark.parametrize(("gpus", "too_small_mb", "enough_mb"), [(True, 16, 32), (False, 0.5, 1)])
def test_the_speed_of_small_messages_is_not_judged(gpus, too_small_mb, enough_mb):
    def not_good(size_mb):
        fabric = Fabric(collectives={"h3": 0.2})
        return simulate(make_group(6, gpus=gpus), fabric, tests=("allreduce",), sizes_mb=(size_mb,)).not_good

    assert (not_good(too_small_mb), not_good(enough_mb)) == ({}, {"h3": "bad"})


@pytest.mark.parametrize(("share", "checks"), [(0.2, ["collective.within_hosts"]), (0.3, [])])
def test_an_all_reduce_within_hosts_far_below_the_rails_warns(share, checks):
    result = simulate(make_group(4, 8, gpus=True), Scaled(allreduce=share))
    assert [item.check for item in result.findings] == checks
