"""Leaves and spines of routed rails, found by hop counts on Linux routers."""

from collections import defaultdict

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.routes import probes_to_find

from lab.playbook import preflight
from lab.routers import RoutedRail
from lab.tracers import traced

pytestmark = pytest.mark.matrix
LEAVES = [["h1", "h4"], ["h2", "h5"], ["h3", "h6"]]


def hosts_by_leaf(routes):
    found = defaultdict(list)
    for host, route in sorted(routes.items()):
        found[route.get("switch")].append(host)
    return found


def spines(routes):
    return [routes[hosts[0]]["spines"] for hosts in LEAVES]


def test_a_user_finds_the_leaves_and_a_cut_uplink_with_a_subnet_for_each_link_and_an_anycast_gateway(new_lab):
    lab = new_lab(6, sshd=False)
    with RoutedRail(lab, "rail0", LEAVES, spines=4, subnet_per_link=True, anycast=True, numbered_links=True) as routers:
        routers.cut_uplink(1, 2)
        routes = traced(lab, "rail0")
        assert hosts_by_leaf(routes) == {f"leaf-of-{hosts[0]}-rail0": hosts for hosts in LEAVES}
        assert spines(routes) == [4, 3, 4]
        assert routes["h2"]["unanswered"] == 0
        assert routes["h2"]["answered"] >= probes_to_find(4, len(LEAVES))
        assert "missing_addresses" not in routes["h2"]

        routers.filter_icmp()
        routes = traced(lab, "rail0")
        assert (list(hosts_by_leaf(routes).values()), spines(routes)) == (LEAVES, [0, 0, 0])


def test_a_run_names_the_leaf_that_lacks_a_spine_and_says_that_the_bridged_rail_was_not_traced(new_lab):
    lab = new_lab(6)
    with RoutedRail(lab, "rail1", LEAVES, spines=4) as routers:
        routers.cut_uplink(1, 2)
        result = preflight(lab, preflight_tests="rail", preflight_min_good=2)
    assert (result.code, result.not_good()) == (0, {})
    routes = {name: host["recorded"]["startup"]["routes"]["rail1"] for name, host in result.report["hosts"].items()}
    assert hosts_by_leaf(routes) == {routers.gateway(leaf): hosts for leaf, hosts in enumerate(LEAVES)}
    (found,) = [item for item in result.report["findings"] if item["check"] == "switch.spines"]
    assert (found["component"], found["hosts"]) == (routers.gateway(1), LEAVES[1])
    assert "reaches 3 spines; the other leaves reach 4" in found["message"]
    assert routers.spine_address(2) in found["message"]
    assert "are in one subnet" in result.report["hosts"]["h1"]["not_run"][-1]["reason"]
