"""Faults of the fabric, with real traffic. Those marked `matrix` run under `make test-faults`."""

import pytest

from lab.playbook import preflight, start

matrix = pytest.mark.matrix


def test_each_of_several_faults_is_named_with_its_kind(new_lab):
    lab = new_lab(6)
    lab.fabric.slow("h1", "rail0", 0.7, direction="send")
    lab.fabric.slow("h6", "rail0", 0.7, direction="receive")
    lab.fabric.drop_large("h1", "rail1")
    lab.fabric.lose("h3", "rail1", 2)
    result = preflight(lab)
    assert result.not_good() == dict.fromkeys(["h1", "h3", "h6"], "bad")
    assert result.failures("h1") == [("rail.mtu", "rail1"), ("rail.slow", "rail0")]
    assert "Receiving is normal" in result.said("h1")
    assert "points to the MTU" in result.said("h1")
    assert [component for _, component in result.failures("h3")] == ["rail1"]
    assert result.failures("h6") == [("rail.slow", "rail0")]
    assert "Sending is normal" in result.said("h6")
    assert result.failures() == []


@matrix
@pytest.mark.parametrize(
    ("hosts", "slow", "dead"),
    [
        (3, ["h1"], []),
        (3, [], ["h3"]),
        (4, ["h1", "h2"], []),  # paired with each other in the first round
        (4, ["h1", "h3"], []),  # every first-round pair is slow
        (5, ["h5"], ["h1"]),
        (6, ["h2"], ["h1"]),
        (7, ["h7"], ["h4"]),
        (8, ["h1", "h8"], ["h4", "h5"]),
        (9, ["h1", "h5"], ["h9"]),
    ],
)
def test_bad_nics_on_one_rail_are_named_and_nobody_else(new_lab, hosts, slow, dead):
    lab = new_lab(hosts)
    for name in slow:
        lab.fabric.slow(name, "rail0", 0.7)
    for name in dead:
        lab.fabric.drop(name, "rail0")
    result = preflight(lab)
    assert result.not_good() == dict.fromkeys(slow + dead, "bad")
    for name in slow + dead:
        assert result.failures(name) == [("rail.slow" if name in slow else "rail.dead", "rail0")]


@matrix
@pytest.mark.parametrize("without_dsack", [(), ("h2", "h3")])
def test_a_lossy_nic_alone(new_lab, without_dsack):
    lab = new_lab(4)
    for name in without_dsack:
        lab.hosts[name].run("sysctl -qw net.ipv4.tcp_dsack=0")
    lab.fabric.lose("h2", "rail0", 2)
    result = preflight(lab)
    assert result.not_good() == {"h2": "bad"}
    assert [component for _, component in result.failures("h2")] == ["rail0"]
    assert "retransmitted" in result.said("h2")


@pytest.mark.parametrize(
    ("hosts", "faulty", "fault"),
    [
        (2, ["h2"], "slow"),
        pytest.param(2, ["h1"], "dead", marks=matrix),
        pytest.param(3, ["h1", "h2"], "dead", marks=matrix),
    ],
)
def test_without_two_healthy_nics_nobody_is_convicted(new_lab, hosts, faulty, fault):
    lab = new_lab(hosts)
    for name in faulty:
        lab.fabric.slow(name, "rail1", 0.7) if fault == "slow" else lab.fabric.drop(name, "rail1")
    result = preflight(lab)
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(lab.names, "suspect")
    assert [component for _, component in result.failures()] == ["rail1"]


@matrix
@pytest.mark.parametrize("level", ["quick", "full"])
def test_a_broken_path_is_a_finding_about_the_rail(new_lab, level):
    lab = new_lab(4)
    lab.fabric.break_path("h1", "h3", "rail0")
    result = preflight(lab, preflight_level=level)
    assert result.code != 0
    assert result.not_good() == {"h1": "suspect", "h3": "suspect"}
    assert result.failures() == [("rail.path", "rail0")]
    assert result.report["findings"][0]["hosts"] == ["h1", "h3"]


@matrix
def test_a_slow_switch_is_named_and_its_hosts_are_suspect(new_lab):
    lab = new_lab(6)
    leaves = {"sa": ["h1", "h2"], "sb": ["h3", "h4"], "sc": ["h5", "h6"]}
    for name, hosts in leaves.items():
        lab.fabric.add_leaf(name, hosts, uplink_share=0.5 if name == "sb" else None)
    lab.write_inventory(**{host: {"preflight_switch": name} for name, hosts in leaves.items() for host in hosts})
    result = preflight(lab)
    assert result.code != 0
    assert result.not_good() == {"h3": "suspect", "h4": "suspect"}
    assert set(result.failures()) == {("switch.failed", "sb")}


@matrix
@pytest.mark.parametrize("fault", ["slow", "dead"])
def test_a_whole_rail_that_fails_convicts_no_host(new_lab, fault):
    lab = new_lab(4)
    for name in lab.names:
        lab.fabric.slow(name, "rail1", 0.4) if fault == "slow" else lab.fabric.drop(name, "rail1")
    result = preflight(lab, preflight_expect={"rail_gbps": 0.2})
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(lab.names, "suspect")
    assert result.failures() == [("rail.failed", "rail1")]


@matrix
def test_groups_of_different_speed_are_judged_apart(new_lab):
    lab = new_lab(4)
    for name in ("h3", "h4"):
        for rail in ("rail0", "rail1"):
            lab.fabric.slow(name, rail, 0.5)
    lab.write_inventory(**{name: {"preflight_group": "old" if name in ("h3", "h4") else "new"} for name in lab.names})
    result = preflight(lab)
    assert (result.code, result.not_good()) == (0, {})
    together = {tuple(sorted(item["hosts"])) for item in result.report["measurements"]}
    assert together == {("h1", "h2"), ("h3", "h4"), *((name,) for name in lab.names)}


@matrix
def test_a_dip_that_does_not_repeat_is_a_warning(new_lab):
    lab = new_lab(4)
    lab.fabric.slow("h2", "rail0", 0.2)
    run = start(lab)
    run.wait_for("round 3")
    lab.fabric.slow("h2", "rail0", 1)
    result = run.finish()
    assert (result.code, result.not_good()) == (0, {})
    assert [(item["check"], item["severity"]) for item in result.report["findings"]] == [("trial.transient", "warn")]


@pytest.mark.parametrize("host", ["h4", "h1"])
@matrix
def test_a_firewall_on_one_management_nic_holds_back_that_host_alone(new_lab, host):
    lab = new_lab(4)
    lab.fabric.firewall(host, open_ports="22, 29400")
    result = preflight(lab, "--forks", "1", preflight_port=29400)  # with one fork, h1 leads
    assert result.not_good() == {host: "untested"}
    assert (result.failures(host), result.failures()) == ([("setup.network", None)], [])


@matrix
def test_a_firewall_need_only_open_the_ports_that_were_set(new_lab):
    lab = new_lab(3)
    for name in lab.names:
        lab.fabric.firewall(name, open_ports="22, 29400-29419")
    result = preflight(lab, preflight_ports="29400-29419", preflight_tests="rail")
    assert (result.code, result.not_good()) == (0, {})


@matrix
def test_a_link_that_drops_for_a_moment_is_bad(new_lab):
    lab = new_lab(3)
    run = start(lab)
    run.wait_for("round 1")
    lab.fabric.flap(["h2"], "rail1")
    lab.fabric.flap(["h2"], "rail1")
    result = run.finish()
    assert result.not_good() == {"h2": "bad"}
    assert ("rail.flapped", "rail1") in result.failures("h2")
    assert "dropped 2 times" in result.said("h2")


@matrix
def test_links_that_drop_together_fail_their_rail(new_lab):
    lab = new_lab(4)
    run = start(lab)
    run.wait_for("round 1")
    lab.fabric.flap(["h1", "h4"], "rail1")
    result = run.finish()
    assert result.not_good() == {"h1": "suspect", "h4": "suspect"}
    assert result.failures() == [("rail.failed", "rail1")]


@matrix
def test_source_based_routes_in_the_kernel_clear_the_warning_of_equal_routes(new_lab):
    lab = new_lab(2)

    def warned():
        hosts = preflight(lab, preflight_level="inspect").report["hosts"]
        return {name for name, host in hosts.items() for item in host["findings"] if item["check"] == "host.routes"}

    lab.hosts["h1"].run("ip address add 10.9.0.1/24 dev rail0; ip address add 10.9.0.2/24 dev rail1")
    assert warned() == {"h1"}
    lab.hosts["h1"].run("ip route add 10.9.0.0/24 dev rail1 table 1001; ip rule add from 10.9.0.2 table 1001")
    assert warned() == set()
