"""The `rdma` test on real verbs. `make test-rdma` runs it."""

import pytest

from lab.fabric import address
from lab.guests import Guests
from lab.playbook import preflight

pytestmark = pytest.mark.rdma
RDMA = {
    "preflight_tests": "rdma",
    "preflight_rails": None,
    "preflight_python": None,
    "preflight_host_timeout_s": 60,  # emulated CPUs are slow
    "preflight_slow_ratio": 0.6,  # and two seconds at this speed are only 36 messages
    "ansible_python_interpreter": "/usr/bin/python3",
}


@pytest.fixture(scope="module")
def guests():
    with Guests(3) as lab:
        yield lab


def test_healthy_guests_pass_without_torch(guests):
    result = preflight(guests, **RDMA)
    assert (result.code, result.not_good()) == (0, {})
    measured = result.report["measurements"]
    assert {(item["test"], item["rail"], item["hosts"][0]) for item in measured} == {
        ("rdma", "rxe0", name) for name in guests.names
    }
    assert all(0 < item["busbw_gb_per_s"] < 0.002 for item in measured)  # the rail's 10 Mbit/s, not the management link


def test_the_guest_whose_roce_packets_are_dropped_is_named(guests):
    guests.fabric.drop_roce("h2", "rail0")
    assert "1 packets received" in guests.run("h1", f"busybox ping -c 1 {address('h2', 'rail0')}")
    assert "ACTIVE" in guests.run("h2", "cat /sys/class/infiniband/rxe0/ports/1/state")
    result = preflight(guests, **RDMA)
    assert (result.not_good(), result.failures("h2")) == ({"h2": "bad"}, [("rail.dead", "rxe0")])
    assert [guests.run(name, "busybox pidof ib_write_bw || true") for name in guests.names] == [""] * 3
