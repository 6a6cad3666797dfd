"""A job's hosts and spares are chosen by the topology."""

import itertools
import random

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.host_choice import (
    closest_together,
    nearest_first,
    spread_of,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.topology import Place, Topology


def topology(**hosts):
    """Each host is three letters: its domain, leaf and block, or a dot where that is not known."""
    places = {}
    for name, letters in hosts.items():
        domain, leaf, block = (letter.strip(".") or None for letter in letters)
        places[name] = Place({}, leaf, domain, block)
    return Topology(places, ["r0"]), list(hosts)


def test_the_smallest_leaf_that_holds_the_job_is_taken_and_the_spares_stay_together():
    assert closest_together(*topology(h1=".a.", h2=".a.", h3=".a.", h4=".b.", h5=".b."), 2) == ["h4", "h5"]


def test_two_leaves_of_one_block_go_before_two_leaves_of_two():
    found = topology(h1=".ax", h2=".ax", h3=".by", h4=".by", h5=".cy", h6=".cy")
    assert closest_together(*found, 4) == ["h3", "h4", "h5", "h6"]


def test_whole_racks_go_before_one_block():
    found = topology(h1="a.x", h2="a.x", h3="b.x", h4="c.x", h5="d.y", h6="d.y")
    assert closest_together(*found, 4) == ["h1", "h2", "h5", "h6"]


def test_hosts_of_unknown_place_are_taken_last_and_by_name():
    found = topology(h1="...", h2="...", h10="...", h4=".a.", h5=".a.")
    assert closest_together(*found, 2) == ["h4", "h5"]
    assert closest_together(*found, 4) == ["h1", "h2", "h4", "h5"]


def test_no_choice_spans_fewer_domains():
    draw = random.Random(1)
    for __ in range(60):
        seats = draw.sample(range(24), 9)
        found, hosts = topology(**{f"h{n}": f"{seat // 3}{seat // 6}{seat // 12}" for n, seat in enumerate(seats)})
        count = draw.randint(1, 9)
        chosen = closest_together(found, hosts, count)
        fewest = min(spread_of(found, each).domains for each in itertools.combinations(hosts, count))
        assert (len(set(chosen)), spread_of(found, chosen).domains) == (count, fewest)


def test_the_nearest_spare_shares_a_domain_or_else_a_leaf_or_else_a_block():
    found, __ = topology(job="aax", s1="...", s2="dcx", s3="cax", s4="aax")
    assert nearest_first(found, ["s1", "s2", "s3", "s4"], ["job"]) == ["s4", "s3", "s2", "s1"]
