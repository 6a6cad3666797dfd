"""Three leaves of four hosts, with real traffic. One has a quarter of the others' uplink."""

import pytest

from lab import Lab
from lab.playbook import preflight

pytestmark = pytest.mark.matrix
# The hosts' names say nothing of the cabling.
LEAVES = {"sa": ["h1", "h6", "h7", "h11"], "sb": ["h2", "h3", "h9", "h12"], "sc": ["h4", "h5", "h8", "h10"]}
NARROW = "sb"


@pytest.fixture(scope="module")
def lab():
    with Lab(12, mbit=100) as lab:  # a rate that two cores can carry for twelve hosts
        for name, hosts in LEAVES.items():
            lab.fabric.add_leaf(name, hosts, uplink_share=1 if name == NARROW else 4)
        yield lab


def test_a_declared_leaf_is_named_and_the_other_hosts_are_good(lab):
    lab.write_inventory(**{host: {"preflight_switch": name} for name, hosts in LEAVES.items() for host in hosts})
    result = preflight(lab, preflight_rails="rail0")
    assert result.code != 0
    assert result.failures() == [("switch.narrow", NARROW)]
    assert set(result.not_good()) <= set(LEAVES[NARROW])
    assert "bad" not in result.not_good().values()


def test_an_undeclared_leaf_makes_no_host_bad(lab):
    lab.write_inventory()
    result = preflight(lab, preflight_rails="rail0")
    assert all("rail" in host["tests"] for host in result.report["hosts"].values())
    assert "bad" not in result.not_good().values()
