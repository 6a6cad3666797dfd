"""A small leaf whose uplink is slower than one NIC makes its healthy hosts look like faulty ones."""

import random
from itertools import cycle

import pytest

from simulation import Fabric, make_group, simulate
from unit.diagnosis.search.test_simulated_faults import names


def behind_an_uplink(speed, nics, elsewhere=(), *, hosts=16, rails=1, declared=False, seed=0, **settings):
    """`nics` are the speeds on r0 of the small leaf's hosts, and `elsewhere` those of faulty NICs on other leaves.

    Returns the run, and the verdicts on the hosts of both lists.
    """
    seats = random.Random(seed).sample(names(hosts), hosts)
    leaves = {host: "small" if seat < len(nics) else f"leaf{seat % 3}" for seat, host in enumerate(seats)}
    fabric = Fabric(leaves=leaves, narrow={"small": speed / len(nics)}, noise=0.01, seed=seed)
    shares = dict(zip(seats, (*nics, *elsewhere)))
    for host, share in shares.items():
        fabric.set_nic(host, "r0", share)
    group = make_group(hosts, rails, gpus=True, switches=leaves if declared else None)
    result = simulate(group, fabric, **{"tests": ("rail",), **settings})
    return result, [result.not_good.get(host, "good") for host in shares]


def doubt_in(result):
    return " ".join(item.message for item in result.findings if item.check == "rail.unresolved")


@pytest.mark.parametrize("neighbours", [1, 3])
@pytest.mark.parametrize(("share", "verdict"), [(0.3, "bad"), (0.5, "suspect")])
def test_a_nic_that_slows_down_while_its_faulty_neighbours_send_is_only_suspect(neighbours, share, verdict):
    result, verdicts = behind_an_uplink(0.5, [1, *[share] * neighbours])
    assert verdicts[0] == "suspect"
    assert neighbours > 1 or verdicts[1] == verdict
    assert "falls further while" in doubt_in(result)


@pytest.mark.parametrize(("uplink", "neighbour"), [(0.5, 0.7), (0, 0.3)])
def test_a_nic_that_is_faster_with_a_faulty_neighbour_than_with_sound_hosts_is_only_suspect(uplink, neighbour):
    result, verdicts = behind_an_uplink(uplink, [1, neighbour])
    assert verdicts == ["suspect", "suspect"]
    assert "with a host that fails too are faster" in doubt_in(result)


def test_a_host_that_is_as_slow_on_a_rail_where_its_nic_is_sound_is_only_suspect():
    result, verdicts = behind_an_uplink(0.5, [1, 0], rails=2)
    assert verdicts == ["suspect", "bad"]
    assert "sound NICs are as slow on some paths" in doubt_in(result)


@pytest.mark.parametrize(("speed", "size", "elsewhere"), [(0.5, 2, 2), (0.5, 2, 5), (0, 2, 2), (0, 3, 0), (0, 4, 2)])
def test_healthy_neighbours_are_not_taken_for_nics_elsewhere_that_are_as_slow(speed, size, elsewhere):
    _, verdicts = behind_an_uplink(speed, [1] * size, [speed] * elsewhere, hosts=16, seed=1)
    assert verdicts[:size] == ["suspect"] * size
    assert "good" not in verdicts


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_a_narrow_leaf_excuses_no_nic_of_another_speed(share):
    assert behind_an_uplink(0.5, [1, 1], [share])[1] == ["suspect", "suspect", "bad"]


@pytest.mark.parametrize("speed", [0, 0.5])
def test_the_only_host_of_a_known_leaf_is_only_suspect(speed):
    result, verdicts = behind_an_uplink(speed, [1], declared=True)
    (found,) = (item for item in result.findings if item.severity == "fail")
    assert (verdicts, len(result.rounds)) == (["suspect"], 4)
    assert "no other host is on its leaf" in found.message
    assert "uplink" in found.remedy


@pytest.mark.parametrize("fault", ["wrong", 0.3])
def test_the_only_host_of_a_known_leaf_is_bad_for_what_no_uplink_explains(fault):
    class FaultyAcrossHosts(Fabric):
        def measure(self, trial, *rest):
            self.collectives = {"h1": fault} if len(trial.hosts) > 1 else {}
            return super().measure(trial, *rest)

    group = make_group(5, gpus=True, switches={host: "own" if host == "h1" else "other" for host in names(5)})
    tests = ("allreduce",) if fault == "wrong" else ("rail", "allreduce")
    assert simulate(group, FaultyAcrossHosts(), tests=tests).not_good == {"h1": "bad"}


@pytest.mark.parametrize("speed", [0, 0.5])
def test_where_nothing_tells_a_nic_from_its_uplink_the_remedy_names_both(speed):
    result, _ = behind_an_uplink(speed, [1])
    (found,) = (item for item in result.findings if item.severity == "fail")
    assert ("cable" in found.remedy, "uplink" in found.remedy, len(result.rounds)) == (True, True, 3)


def test_perftest_too_sees_that_an_uplink_is_shared():
    assert behind_an_uplink(0.5, [1, 0.3], tests=("rdma", "rail"))[1] == ["suspect", "bad"]


def test_the_only_host_of_a_known_leaf_is_not_intermittent_for_one_bad_uplink_under_ecmp():
    class BadOnSomePaths(Fabric):
        def begin_round(self, *rest):
            super().begin_round(*rest)
            self.uplinks = {"own": next(shares)}

    shares = cycle([0, 1])
    group = make_group(
        9, 1, gpus=True, switches={host: f"leaf{seat % 2}" if seat else "own" for seat, host in enumerate(names(9))}
    )
    assert simulate(group, BadOnSomePaths(), tests=("rail",)).failures == [("switch.paths", "own", "h1")]
