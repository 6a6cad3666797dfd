"""How the sources of a topology merge, and what follows from it."""

import json
import random
from itertools import groupby

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Member, Rail, to_text
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.topology import Level


def host(name, *heard, **declared):
    rails = tuple(Rail(f"r{index}", f"r{index}", switch=leaf) for index, leaf in enumerate(heard))
    return Member(name, rails=rails, **declared)


def topology(*members):
    return Group("g", members).topology


def test_one_declared_switch_discards_nothing_that_was_heard():
    found = topology(host("h1", "a0", "a1", switch="block1"), host("h2", "a0", "a1"), host("h3", "b0", "b1"))
    assert found.leaves("r1") == {"h1": "a1", "h2": "a1", "h3": "b1"}


def test_a_silent_nic_is_on_the_leaf_that_the_hosts_of_its_declared_switch_have_heard():
    found = topology(
        host("h1", "a0", "a1", switch="su1"), host("h2", "a0", None, switch="su1"), host("h3", None, None, switch="su2")
    )
    assert found.leaves("r1") == {"h1": "a1", "h2": "a1", "h3": "su2"}
    assert found.level_crossed(["h1", "h2"]) is Level.LEAF


def test_a_declared_name_that_covers_several_leaves_places_no_nic():
    found = topology(host("h1", "a", switch="row"), host("h2", "b", switch="row"), host("h3", None, switch="row"))
    assert found.leaves("r0") == {"h1": "a", "h2": "b"}


def test_a_short_name_is_the_leaf_that_was_heard_with_its_domain():
    found = topology(host("h1", "Leaf1.example.com"), host("h2", None, switch="leaf1"))
    assert found.level_crossed(["h1", "h2"]) is Level.LEAF


def test_hosts_share_a_name_only_if_all_their_rails_share_leaves():
    found = topology(host("h1", "a", "x"), host("h2", "a", "x"), host("h3", "a", "y"), host("h4", "a", None))
    names = found.leaves(None)
    assert names["h1"] == names["h2"] != names["h3"]
    assert "h4" not in names


@pytest.mark.parametrize(
    ("hosts", "level"),
    [("1", "HOST"), ("12", "NVLINK"), ("13", "LEAF"), ("14", "BLOCK"), ("15", "FABRIC"), ("67", "FABRIC")],
)
def test_the_level_that_hosts_cross(hosts, level):
    found = topology(
        host("1", "a", nvlink_domain="rack", block="x"),
        host("2", "b", nvlink_domain="rack", block="x"),
        host("3", "a", block="x"),
        host("4", "b", block="x"),
        host("5", "c", block="y"),
        host("6", None),
        host("7", None),
    )
    assert found.level_crossed(list(hosts)) is Level[level]


@pytest.mark.parametrize(("in_a_domain", "on_a_leaf", "in_a_block"), [(2, 4, 8), (8, 4, 16), (4, 8, 4)])
def test_a_ring_enters_each_part_once_whatever_the_names(in_a_domain, on_a_leaf, in_a_block):
    names = [f"h{number}" for number in range(32)]
    random.Random(1).shuffle(names)
    members = [
        host(name, f"l{seat // on_a_leaf}", nvlink_domain=f"d{seat // in_a_domain}", block=f"b{seat // in_a_block}")
        for seat, name in enumerate(names)
    ]
    found = topology(*members)
    ring = found.in_order(names)
    for parts in (found.domains, found.leaves("r0"), found.blocks):
        assert len(list(groupby(ring, parts.get))) == len(set(parts.values()))


def test_with_nothing_known_the_order_is_that_of_the_names():
    assert topology(host("h10", None), host("h2", None)).in_order(["h10", "h2"]) == ["h2", "h10"]


def test_a_group_is_sent_without_its_topology():
    group = Group("g", (host("h1", "a", block="x"),))
    before = to_text(group)
    assert group.topology is group.topology
    assert to_text(group) == before
    assert Group.load(json.loads(before)).topology.blocks == {"h1": "x"}


def traced(name, leaf, heard=None, **declared):
    return host(name, heard, traced_leaves={"r0": leaf}, **declared)


def test_a_traced_leaf_takes_the_name_that_was_heard_or_declared_for_it():
    found = topology(
        *(traced("h1", "10.0.1.1", heard="leaf1"), traced("h2", "10.0.1.1")),
        *(traced("h3", "10.0.2.1", switch="leaf2"), host("h4", None, switch="leaf2")),
        *(traced("h5", "10.0.3.1", switch="row"), traced("h6", "10.0.4.1", switch="row")),
    )
    assert list(found.leaves("r0").values()) == ["leaf1", "leaf1", "leaf2", "leaf2", "10.0.3.1", "10.0.4.1"]
