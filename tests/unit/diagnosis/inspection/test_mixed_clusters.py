"""Clusters that are mixed, or broken on most hosts, or whose links drop."""

import pytest

from lab.hardware import Hardware
from simulation.cluster import facts_numbered
from unit.hosts import facts_by_name, findings_of, machines, not_good, report_of, said


def mixed(folder, **other):
    hosts = machines(folder, 3, "mellanox", gpus="amd")
    return hosts | {f"h{n}": Hardware(folder / f"h{n}", n).fill("mellanox", gpus="amd", **other) for n in (4, 5)}


def groups_of(report):
    return [host["group"] for host in report["hosts"].values()]


def test_hosts_with_a_slower_nic_model_are_a_group_of_their_own(tmp_path):
    report = report_of(mixed(tmp_path, gbps=200, device_id="0x101b"))
    assert groups_of(report) == ["mi300x-mellanox-ethernet"] * 3 + ["mi300x-mellanox-ethernet-200g"] * 2
    assert report["passed"]


@pytest.mark.parametrize(("other", "bad"), [({"device_id": "0xa2dc"}, []), ({"gbps": 200}, ["h4", "h5"])])
def test_another_model_or_another_rate_alone_makes_no_group(tmp_path, other, bad):
    report = report_of(mixed(tmp_path, **other))
    assert (len(set(groups_of(report))), list(not_good(report))) == (1, bad)


@pytest.mark.parametrize("broken", [["h3"], ["h2", "h3"]])
def test_a_host_whose_only_rail_is_down_does_not_pass_on_its_front_end_port(tmp_path, broken):
    hosts = machines(tmp_path, 3, "mellanox", rails=1)
    for name in broken:
        hosts[name].set_state("mlx5_0", up=False)
    report = report_of(hosts)
    assert len(set(groups_of(report))) == 1
    assert findings_of(report) == {(name, "rail.down", "mlx5_0") for name in broken}


@pytest.mark.parametrize(("gpus", "slow"), [(None, 5), ("amd", 5), ("amd", 7)])
def test_a_rail_that_links_slowly_on_most_hosts_is_named_there(tmp_path, gpus, slow):
    hosts = machines(tmp_path, 8, gpus=gpus)
    for name in list(hosts)[:slow]:
        hosts[name].write(hosts[name].port("bnxt_re3"), rate="100 Gb/sec")
    facts = facts_by_name(hosts)
    for variables in ({}, {"expect": {"rails": 8}}):
        report = report_of(facts, **variables)
        assert findings_of(report) == {(name, "rdma.rate", "bnxt_re3") for name in list(hosts)[:slow]}
        assert all("bnxt_re3" in host["env"]["NCCL_IB_HCA"] for host in report["hosts"].values())


def test_a_gpus_rail_that_is_down_on_most_hosts_is_named_there(tmp_path):
    hosts = machines(tmp_path, 5, gpus="amd")
    for name in ("h1", "h2", "h3"):
        hosts[name].set_state("bnxt_re3", up=False)
    assert findings_of(report_of(hosts)) == {(name, "rail.down", "bnxt_re3") for name in ("h1", "h2", "h3")}


def test_one_host_with_a_fast_spare_port_condemns_nobody(tmp_path):
    hosts = machines(tmp_path, 4)
    for name, host in hosts.items():
        host.nic(10, gbps=400 if name == "h1" else 100)
    assert not_good(report_of(hosts)) == {}


def test_too_few_rails_are_not_blamed_on_a_front_end_port(tmp_path):
    report = report_of(machines(tmp_path, 1, rails=7), expect={"rails": 8})
    assert findings_of(report) == {("h1", "expect.rails", "rails")}
    assert "front1" not in said(report)


def with_drops(drops, **variables):
    """By host, and then by the rail's number, the times at which its link dropped."""
    hosts = {f"h{number}": facts_numbered(number) for number in range(1, 7)}
    after = {
        name: {"link_drops": {f"enp{rail}": {"count": len(times), "times_s": times} for rail, times in own.items()}}
        for name, own in drops.items()
    }
    return report_of(hosts, after=after, **variables)


def test_links_that_drop_at_different_times_are_each_bad():
    report = with_drops({"h1": {2: [100.0, 130.0]}, "h4": {2: [115.0]}})
    assert findings_of(report) == {("h1", "rail.flapped", "bnxt_re2"), ("h4", "rail.flapped", "bnxt_re2")}
    assert "dropped 2 times" in report["hosts"]["h1"]["findings"][0]["message"]


def test_links_that_drop_together_fail_their_rail():
    report = with_drops({"h1": {2: [100.0]}, "h4": {2: [100.6]}, "h5": {2: [101.0, 140.0]}, "h6": {3: [100.0]}})
    assert not_good(report) == {"h1": "suspect", "h4": "suspect", "h5": "bad", "h6": "bad"}
    assert [(item["check"], item["component"]) for item in report["findings"]] == [("rail.failed", "bnxt_re2")]


def test_links_that_drop_together_behind_one_switch_fail_it():
    report = with_drops({"h1": {2: [100.0]}, "h4": {3: [100.6]}}, switch="leaf1")
    assert not_good(report) == {"h1": "suspect", "h4": "suspect"}
    assert [(item["check"], item["component"]) for item in report["findings"]] == [("switch.failed", "leaf1")]


@pytest.mark.parametrize(("count", "verdict"), [(2, "bad"), (3, "suspect")])
def test_links_whose_drops_are_only_counted_fail_their_rail_from_three_hosts(count, verdict):
    hosts = {f"h{number}": facts_numbered(number) for number in range(1, 7)}
    after = {name: {"counters": {"bnxt_re2:1": {"link_downed": 1}}} for name in list(hosts)[:count]}
    assert not_good(report_of(hosts, after=after)) == dict.fromkeys(after, verdict)
