"""What NCCL would make of a host's settings, and what its log says afterwards."""

import copy
import socket
from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.rails import host_rails
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.versions import all_versions

from lab.hardware import Hardware
from unit.hosts import facts_by_name, findings_of, machines, not_good, report_of, said


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    hosts = machines(tmp_path_factory.mktemp("hosts"), 3, "mellanox", gpus="amd")
    for hardware in hosts.values():
        hardware.nic(10, "mellanox", name="mlx5_11", gbps=25, device_id="0x1017")
        for name in ("lo", "docker0", "veth12ab"):
            hardware.interface(name, addresses=True)
        for index, name in enumerate(("lo", "veth12ab", "lan0", "docker0"), 1):
            hardware.write(f"sys/class/net/{name}", ifindex=index)
        hardware.write("proc/net", route="lan0\t00000000\t0100A8C0\t0003\t0\t0\t0\t00000000\t0\t0\t0")
    return facts_by_name(hosts)


@pytest.mark.parametrize(
    ("env", "check", "advice"),
    [
        ({"NCCL_IB_GID_INDEX": 1}, "env.gid_index", "holds a link-local address on mlx5_0. Use 3"),
        ({"NCCL_IB_GID_INDEX": 2}, "env.gid_index", "holds RoCE v1"),
        ({"NCCL_IB_HCA": "bnxt"}, "env.hca", "matches no active port. Use NCCL_IB_HCA==mlx5_0:1,mlx5_1:1"),
        ({"NCCL_IB_HCA": "mlx5_1:1"}, "env.hca", "includes mlx5_11, on another network"),
        ({"NCCL_IB_HCA": "=mlx5_0,front0"}, "env.hca", "includes front0"),
        ({"NCCL_IB_HCA": "=mlx5_0,mlx5_1"}, "env.hca_inexact", "leaves out mlx5_2"),
        ({"NCCL_SOCKET_IFNAME": "^docker0"}, "env.socket_interface", "picks lo"),
        ({"NCCL_SOCKET_IFNAME": None}, "env.socket_interface", "picks veth12ab, which leads to no other host. Use"),
        ({"NCCL_SOCKET_IFNAME": "lan,veth9,docker"}, "env.stray_interface", "also matches docker0"),
        ({"NCCL_SOCKET_IFNAME": "bond"}, "env.socket_interface", "Use NCCL_SOCKET_IFNAME==lan0"),
        ({"GLOO_SOCKET_IFNAME": "lan"}, "env.socket_interface", "takes exact names"),
        ({"NCCL_CROSS_NIC": "True"}, "env.number", "is read as 0. Use 1"),
        ({"NCCL_IB_GID_IDNEX": 3}, "env.unknown", "Use NCCL_IB_GID_INDEX"),
        ({"NCCL_IB_DISABLE": 1}, "env.transport", "turns RDMA off"),
        ({"NCCL_IB_TIMEOUT": 31}, "env.ib_timeout", "Use 20"),
    ],
)
def test_a_wrong_setting_is_a_setting_with_the_value_to_use(healthy, env, check, advice):
    report = report_of(healthy, env={"NCCL_PXN_DISABLE": 0, **env})
    assert findings_of(report) == {(None, check, *env)}
    assert advice in said(report)
    assert "bad" not in not_good(report).values()
    assert report["passed"] == (report["findings"][0]["severity"] == "warn")


def test_rails_that_cannot_reach_each_other_need_pxn(healthy):
    report = report_of(healthy)
    assert (report["passed"], findings_of(report)) == (True, {(None, "env.cross_rail", "NCCL_PXN_DISABLE")})
    assert findings_of(report_of(healthy, env={"NCCL_PXN_DISABLE": 0, "NCCL_SITE_PLUGIN_FLAG": 1})) == set()


def test_gid_indexes_may_differ_between_hosts_unless_one_is_pinned(tmp_path):
    hosts = machines(tmp_path, 2, rails=1)
    hosts["h2"].set_gids("bnxt_re0", ["fe80::1", None, "::ffff:198.19.0.2"], "enp0")
    hosts = facts_by_name(hosts)
    assert [host["env"]["NCCL_IB_GID_INDEX"] for host in report_of(hosts)["hosts"].values()] == ["3", "5"]
    pinned = report_of(hosts, env={"NCCL_IB_GID_INDEX": 3})
    assert not_good(pinned) == {"h2": "untested"}
    assert "leave it unset" in said(pinned)


def test_the_config_file_is_read_and_a_profile_only_hides_its_mistake(tmp_path):
    hosts = machines(tmp_path, 2, rails=1)
    for hardware in hosts.values():
        hardware.interface("lo", addresses=True)
        hardware.write("sys/class/net/lan0", ifindex=2)
        hardware.write("etc", **{"nccl.conf": "# ours\nNCCL_SOCKET_IFNAME=^docker0"})
    hosts = facts_by_name(hosts)
    assert findings_of(report_of(hosts)) == {(None, "env.overridden", "NCCL_SOCKET_IFNAME")}
    uncovered = report_of(hosts, env={"NCCL_SOCKET_IFNAME": None})
    assert not uncovered["passed"]
    assert "(from /etc/nccl.conf) picks lo" in said(uncovered)


def test_a_hostname_at_loopback_fails_where_gloo_would_use_it(tmp_path):
    hosts = machines(tmp_path, 2, rails=1)
    hosts["h1"].write("etc", hosts=f"127.0.0.1 localhost\n127.0.1.1 {socket.gethostname()}")
    hosts = facts_by_name(hosts)
    assert report_of(hosts)["passed"]
    assert not_good(report_of(hosts, env={"GLOO_SOCKET_IFNAME": None})) == {"h1": "untested"}


def test_two_routes_to_one_subnet_warn_and_fail_where_the_wrong_one_wins(healthy):
    hosts = copy.deepcopy(healthy)
    for number, facts in enumerate(hosts.values(), 1):
        facts["management"]["address"] = f"10.0.0.{number}"
        order = ("lan1", "lan0") if number == 3 else ("lan0", "lan1")
        facts["routes"] = [{"interface": name, "network": "10.0.0.0/20", "metric": 0} for name in order]
    report = report_of(hosts)
    assert not_good(report) == {"h3": "untested"}
    assert ("h1", "host.routes", "10.0.0.0/20") in findings_of(report)


@pytest.mark.parametrize(
    ("rocm", "expected"),
    [
        ("6.4.1", {"LD_LIBRARY_PATH": "/opt/rocm/lib"}),
        ("7.1.0", {"NCCL_NET_PLUGIN": "librccl-anp.so", "LD_LIBRARY_PATH": "/opt/amd-anp/build"}),
        ("7.2.1", {"RCCL_AINIC_ROCE": "1"}),
    ],
)
def test_ainic_gets_its_traffic_classes_and_the_plugin_of_its_rocm(tmp_path, rocm, expected):
    hardware = Hardware(tmp_path).fill("pensando", gpus="amd")
    hardware.write("opt/rocm/.info", version=rocm)
    hardware.write("opt/rocm/lib", **{"librccl-net.so": ""})
    hardware.write("opt/amd-anp/build", **{"librccl-anp.so": ""})
    qos = "DSCP : 24 ==> priority : 3\nDSCP : 46 ==> priority : 6\nPFC no-drop priorities : 3\n  6  strict  N/A"
    hardware.tool("nicctl", {"show": qos})
    env = report_of({"h1": hardware})["hosts"]["h1"]["env"]
    assert (env["NCCL_IB_TC"], env["NCCL_IB_FIFO_TC"]) == ("96", "184")
    assert {name: env[name] for name in ("LD_LIBRARY_PATH", "NCCL_NET_PLUGIN", "RCCL_AINIC_ROCE") if name in env} == (
        expected
    )


def test_a_libionic_without_what_rccl_calls_fails_its_host(tmp_path):
    hosts = machines(tmp_path, 2, "pensando", gpus="amd")
    hosts["h1"].write("usr/lib64", **{"libionic.so.1": b"ionic_dv_qp_set_gda"})
    hosts["h2"].write("usr/lib64", **{"libionic.so.1": b"older"})
    assert findings_of(report_of(hosts)) == {("h2", "rdma.verbs", "libionic")}


def logged(*lines, between_hosts=True):
    digest = LogDigest()
    digest.read("\n".join(f"h:1:1 [0] NCCL {line}" for line in lines), between_hosts=between_hosts)
    return {"nccl": asdict(digest)}


CHANNEL = "INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0"
GOOD_LOG = logged(
    "INFO Using network IB", f"{CHANNEL}/GDRDMA", "WARN NET/IB : mlx5_0:1 Got async error event: port active"
)


@pytest.mark.parametrize(
    ("log", "found", "verdict"),
    [
        (GOOD_LOG, None, "good"),
        (logged("INFO Using network Socket", between_hosts=False), None, "good"),
        (logged("INFO Using network Socket"), ("nccl.fallback", "NCCL"), "bad"),
        (logged("INFO Using network IB", CHANNEL), ("nccl.gpudirect", "peer memory"), "bad"),
    ],
)
def test_nccls_log_on_one_host(healthy, log, found, verdict):
    report = report_of(healthy, env={"NCCL_PXN_DISABLE": 0}, after={"h1": GOOD_LOG, "h2": GOOD_LOG, "h3": log})
    assert findings_of(report) == ({("h3", *found)} if found else set())
    assert report["hosts"]["h3"]["verdict"] == verdict


def test_sockets_on_every_host_fail_the_run_and_convict_nobody(healthy):
    report = report_of(healthy, after=dict.fromkeys(healthy, logged("INFO Using network Socket")))
    assert set(not_good(report).values()) == {"untested"}


def test_a_harmful_warning_names_its_nic_and_peer_as_evidence_only(healthy):
    peer = healthy["h2"]["management"]["address"]
    log = logged(f"WARN NET/IB: Got completion from peer {peer}<40123> with status=12 opcode=0 len=0 hca mlx5_4")
    report = report_of(healthy, after={"h1": log})
    assert report["passed"]
    assert ("h1", "nccl.warning", "mlx5_4") in findings_of(report)
    assert "a peer that did not answer with h2" in said(report)


def test_the_port_of_a_nic_counts_in_the_list(healthy):
    assert (None, "env.hca", "NCCL_IB_HCA") in findings_of(report_of(healthy, env={"NCCL_IB_HCA": "=mlx5_0:2"}))


def test_the_narrowest_route_wins_and_one_route_is_no_warning(healthy):
    hosts = copy.deepcopy(healthy)
    for number, facts in enumerate(hosts.values(), 1):
        facts["management"]["address"] = f"10.0.0.{number}"
        routes = (("lan1", "10.0.0.0/20", 0), ("lan0", "10.0.0.0/20", 5), ("lan0", "10.0.0.0/24", 9))
        facts["routes"] = [dict(zip(("interface", "network", "metric"), route)) for route in routes]
    assert {check for _, check, _ in findings_of(report_of(hosts))}.isdisjoint({"env.socket_interface", "host.routes"})


def test_drift_names_the_part_that_differs(healthy):
    hosts = copy.deepcopy(healthy)
    next(port for port in hosts["h1"]["rdma"] if port["device"] == "mlx5_0")["firmware"] = "9.9"
    hosts["h2"]["versions"]["kernel"] = "1.0"
    hosts["h1"]["versions"]["kernel"] = hosts["h3"]["versions"]["kernel"] = "6.8"
    words = said(report_of(hosts))
    assert "mlx5_0's NIC firmware is 9.9" in words
    assert "Its kernel is 1.0" in words
    assert all_versions(hosts["h1"], host_rails(hosts["h1"]), None)["NIC firmware"] == "1.2.3 and 9.9"
