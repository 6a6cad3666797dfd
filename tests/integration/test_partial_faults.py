"""Oversubscribed leaves and partial faults, with real traffic. Those marked `matrix` run under `make test-faults`."""

import pytest

from lab.playbook import preflight, start

matrix = pytest.mark.matrix
LEAVES = {"sa": ["h1", "h3", "h4"], "sb": ["h2", "h5", "h6"]}


def oversubscribed(new_lab, *, declared):
    lab = new_lab(6)
    for name, hosts in LEAVES.items():
        lab.fabric.add_leaf(name, hosts, uplink_share=1)
    if declared:
        lab.write_inventory(**{host: {"preflight_switch": name} for name, hosts in LEAVES.items() for host in hosts})
    return lab


@matrix
@pytest.mark.parametrize("declared", [False, True])
def test_a_slow_nic_is_named_among_leaves_at_three_to_one(new_lab, declared):
    lab = oversubscribed(new_lab, declared=declared)
    lab.fabric.slow("h5", "rail1", 0.7)
    result = preflight(lab)
    assert (result.not_good(), result.failures("h5")) == ({"h5": "bad"}, [("rail.slow", "rail1")])
    assert "oversubscribed by about" in result.output


@matrix
@pytest.mark.parametrize("declared", [False, True])
def test_leaves_at_three_to_one_pass_at_full(new_lab, declared):
    result = preflight(oversubscribed(new_lab, declared=declared), preflight_level="full")
    assert (result.code, result.not_good()) == (0, {})
    assert "oversubscribed by about" in result.said()


@matrix
@pytest.mark.parametrize("expect", [None, {"rail_gbps": 0.2}])
@pytest.mark.parametrize("slow", [4, 6])
def test_a_rail_whose_nics_are_mostly_slow_fails(new_lab, slow, expect):
    lab = new_lab(6)
    for name in lab.names[:slow]:
        lab.fabric.slow(name, "rail1", 0.6)
    result = preflight(lab, preflight_expect=expect)
    assert result.not_good() == dict.fromkeys(lab.names[:slow], "bad" if slow == 4 else "suspect")


@matrix
def test_a_nic_that_is_slow_only_while_both_directions_run(new_lab):
    lab = new_lab(4)
    lab.fabric.share_both_ways("h3", "rail0")
    result = preflight(lab)
    assert (result.not_good(), result.failures("h3")) == ({"h3": "bad"}, [("rail.slow", "rail0")])
    assert "while both directions run" in result.said("h3")


@matrix
def test_a_nic_at_ninety_percent_warns(new_lab):
    lab = new_lab(4)
    lab.fabric.slow("h2", "rail1", 0.9)
    result = preflight(lab)
    assert result.code == 0
    assert [(item["check"], item["component"]) for item in result.report["hosts"]["h2"]["findings"]] == [
        ("rail.weak", "rail1")
    ]


@matrix
def test_a_nic_that_is_dead_half_of_the_time_is_named(new_lab):
    lab = new_lab(5)
    lab.fabric.drop("h2", "rail0")
    run = start(lab, "-v")
    for number in run.rounds():
        lab.fabric.mend()
        if number % 4 in (1, 2):
            lab.fabric.drop("h2", "rail0")
    result = run.finish()
    assert result.not_good() == {"h2": "bad"}
    assert [component for _, component in result.failures("h2")] == ["rail0"]
    assert "It is intermittent" in result.said("h2")
