"""Which ports are rails, and which hosts are peers, on hosts that also have storage and front-end ports."""

import pytest

from simulation.reference import DGX_H100, GB200, MI355X, P5, run
from unit.hosts import as_stored, findings_of, not_good, said


def inspected(cluster, count, changed):
    return as_stored(run(cluster, count, changed=changed, level="inspect"))


def rails_of(report, host):
    return [rail["name"] for rail in report["hosts"][host]["rails"]]


def without(host, parts):
    for part in list(parts):
        host.remove(part)
    return host


@pytest.mark.parametrize(("cluster", "lost"), [(DGX_H100, 2), (DGX_H100, 4), (MI355X, 8), (GB200, 4)], ids=str)
def test_no_other_port_stands_in_for_nics_that_are_gone(cluster, lost):
    host = cluster.host(2)
    gone = [nic.device for nic in host.rails[:lost]]
    report = inspected(cluster, 3, [without(host, host.rails[:lost])])
    assert findings_of(report) == {("h2", "rail.missing", name) for name in gone}


def test_a_host_alone_takes_no_storage_port_for_the_two_nics_that_it_has_lost():
    host = DGX_H100.host()
    report = inspected(DGX_H100, 1, [without(host, host.rails[1:3])])
    assert rails_of(report, "h1") == [nic.device for nic in host.rails]
    assert findings_of(report) == {(None, "rail.uneven", None)}


@pytest.mark.parametrize("cluster", [DGX_H100, GB200], ids=str)
def test_a_fabric_without_a_subnet_manager_does_not_pass_on_other_ports(cluster):
    hosts = [cluster.host(number) for number in (1, 2)]
    for host in hosts:
        for nic in host.rails:
            nic.has_subnet_manager = False
    report = inspected(cluster, 2, hosts)
    assert rails_of(report, "h1") == [nic.device for nic in hosts[0].rails]
    assert not report["passed"]
    assert not_good(report).keys() == {"h1", "h2"}


def test_a_rail_knows_its_root_port():
    report = inspected(P5, 1, [])
    assert [rail["root_port"] for rail in report["hosts"]["h1"]["rails"][:2]] == ["0000:44:00.0", "0000:55:00.0"]


def half_sized(number, product):
    host = DGX_H100.host(number)
    host.product = product
    return without(host, [*host.gpus[4:], *host.rails[4:]])


def test_a_smaller_chassis_with_the_same_gpu_is_a_group_of_its_own():
    report = inspected(DGX_H100, 5, [half_sized(number, "Half") for number in (4, 5)])
    assert findings_of(report) == set()
    assert report["hosts"]["h5"]["group"] == report["hosts"]["h1"]["group"] + "-4gpu-4rail"


def test_hosts_of_the_same_chassis_that_lack_as_much_are_bad():
    report = inspected(DGX_H100, 5, [half_sized(number, DGX_H100.host().product) for number in (4, 5)])
    assert not_good(report) == {"h4": "bad", "h5": "bad"}


def test_another_makers_hosts_with_one_rail_down_stay_among_their_peers():
    hosts = [DGX_H100.host(number) for number in (4, 5)]
    for host in hosts:
        host.product, host.rails[6].up = "Other", False
    report = inspected(DGX_H100, 5, hosts)
    assert findings_of(report) == {("h4", "rail.down", "mlx5_10"), ("h5", "rail.down", "mlx5_10")}


@pytest.mark.parametrize("cluster", [DGX_H100, MI355X, GB200], ids=str)
def test_a_host_whose_rails_are_all_uncabled_is_told_so(cluster):
    host = cluster.host()
    for nic in host.rails:
        nic.up = False
    report = inspected(cluster, 1, [host])
    assert findings_of(report) == {(None, "rail.uneven", None)}
    assert all(nic.device in said(report) for nic in host.rails)


@pytest.mark.parametrize("whole", [0, 1], ids=["none of them whole", "one of them whole"])
def test_hosts_of_another_name_that_have_each_lost_a_gpu_are_not_another_build(whole):
    hosts = [DGX_H100.host(number) for number in range(6, 8 + whole)]
    for host in hosts:
        host.product = "DGX H100"
    for place, host in enumerate(hosts[:2]):
        without(host, [host.gpus[place]])
    assert not_good(inspected(DGX_H100, 9, hosts)) == {"h6": "bad", "h7": "bad"}
