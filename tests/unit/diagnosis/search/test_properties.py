"""What holds for every fabric. `simulate` itself asserts that no NIC is in two trials at once."""

from dataclasses import replace

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)
from hypothesis import given
from hypothesis import strategies as st

from simulation import Fabric, make_group, simulate


@st.composite
def networks(draw, hosts):
    """Leaves in any order of the names, declared or not, with noise, oversubscription and ECMP.

    No uplink is slower than one NIC: a faulty NIC behind it would be only suspect then.
    """
    leaf, oversubscription = draw(st.sampled_from([(hosts, 1), (2, 2), (4, 1), (4, 2), (4, 4), (6, 3)]))
    if hosts % leaf:
        leaf, oversubscription = hosts, 1
    fabric = {
        "oversubscription": oversubscription,
        "queue_pairs": draw(st.sampled_from([None, 1, 8])),
        "noise": draw(st.sampled_from([0, 0.02, 0.04])),
        "dips": draw(st.sampled_from([0, 0.01])),
        "seed": draw(st.integers(0, 1000)),
    }
    return [f"leaf{seat // leaf}" for seat in draw(st.permutations(range(hosts)))], draw(st.booleans()), fabric


@st.composite
def clusters(draw, healthy=2):
    """The number of hosts and rails, the share of each faulty NIC by host number and rail, and the network."""
    hosts, rails = draw(st.sampled_from([*range(max(2, healthy), 15), 4, 8, 8, 12, 12, 12])), draw(st.integers(1, 3))
    most = hosts - healthy if hosts <= 10 else hosts // 2
    faults = {}
    for rail in range(rails):
        for host in draw(st.lists(st.integers(0, hosts - 1), max_size=most, unique=True)):
            faults[host, f"r{rail}"] = draw(st.sampled_from([0, 0.3, 0.7]))
    return hosts, rails, faults, draw(networks(hosts))


def run(names, rails, faults, network, **settings):
    leaves, are_declared, options = network
    fabric = Fabric(leaves=dict(zip(names, leaves)), **options)
    for (host, rail), share in faults.items():
        fabric.set_nic(names[host], rail, share)
    group = make_group(names, rails, gpus=True, switches=fabric.leaves if are_declared else None)
    return group, simulate(group, fabric, **settings)


@given(clusters(), st.data())
def test_host_order_and_names_never_change_a_verdict(cluster, data):
    hosts, rails, faults, network = cluster
    names = data.draw(
        st.lists(st.text("abz019-.", min_size=1, max_size=4), min_size=hosts, max_size=hosts, unique=True)
    )
    seats = data.draw(st.permutations(range(hosts)))
    _, result = run(names, rails, {(seats[host], rail): share for (host, rail), share in faults.items()}, network)
    assert result.not_good.keys() == {names[seats[host]] for host, _ in faults}
    named = set()
    for item in (item for item in result.findings if item.severity == "fail"):
        # A declared leaf whose NICs are all faulty takes the blame for them.
        rail = item.message[3:5] if item.check == "switch.failed" else item.component
        named.update((host, rail) for host in item.hosts)
        assert item.check == "switch.failed" or result.not_good[item.hosts[0]] == "bad"
    assert named == {(names[seats[host]], rail) for host, rail in faults}


@given(clusters(), st.data())
def test_the_order_of_measurements_never_changes_a_verdict(cluster, data):
    hosts, rails, faults, network = cluster
    names = [f"h{number}" for number in range(hosts)]
    group, result = run(names, rails, faults, network)
    shuffled = data.draw(st.permutations(result.measurements))
    assert (
        verdicts_from(judge_group(group, Settings(tests=("rail", "allreduce")), names, shuffled).findings)
        == result.not_good
    )


@given(clusters(), st.data())
def test_missing_data_never_yields_good(cluster, data):
    hosts, rails, faults, network = cluster
    names = [f"h{number}" for number in range(hosts)]
    group, result = run(names, rails, faults, network)
    host = data.draw(st.sampled_from(names))
    lane = data.draw(st.sampled_from(sorted({(item.test, item.rail or "") for item in result.measurements})))
    spoil = data.draw(
        st.sampled_from(
            [
                lambda item: [],
                lambda item: [replace(item, status="lost")],
                lambda item: [replace(item, busbw_gb_per_s=None)],
            ]
        )
    )
    kept = []
    for item in result.measurements:
        kept += spoil(item) if host in item.hosts and (item.test, item.rail or "") == lane else [item]
    assert host in verdicts_from(judge_group(group, Settings(tests=("rail", "allreduce")), names, kept).findings)


@given(clusters(), st.data())
def test_a_run_cut_short_passes_nobody_and_convicts_no_healthy_host(cluster, data):
    hosts, rails, faults, network = cluster
    names = [f"h{number}" for number in range(hosts)]
    group, result = run(names, rails, faults, network)
    rounds = data.draw(st.integers(0, len(result.rounds) - 1))
    known = [item for item in result.measurements if item.round <= rounds]
    verdicts = verdicts_from(judge_group(group, Settings(tests=("rail", "allreduce")), names, known).findings)
    assert verdicts.keys() == set(names)
    assert {host for host, verdict in verdicts.items() if verdict == "bad"} <= {names[host] for host, _ in faults}


@given(clusters(healthy=0), st.sampled_from(["quick", "full"]))
def test_however_much_is_broken_no_healthy_host_is_convicted(cluster, level):
    hosts, rails, faults, network = cluster
    names = [f"h{number}" for number in range(hosts)]
    _, result = run(names, rails, faults, network, level=level)
    assert {host for host, verdict in result.not_good.items() if verdict == "bad"} <= {
        names[host] for host, _ in faults
    }
    assert {names[host] for (host, _), share in faults.items() if share < 0.5} <= result.not_good.keys()
