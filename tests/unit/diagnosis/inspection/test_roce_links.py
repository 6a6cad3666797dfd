"""The lossless class, pauses, FEC and optics of RoCE rails. They warn, and never convict."""

import copy

import pytest

from lab.hardware import Hardware
from unit.hosts import facts_by_name, facts_of, findings_of, machines, report_of, said

MODULE = """\tVendor name : ACME
\tVendor PN : DR4-400
\tVendor SN : SN12345
\tTransmit avg optical power (Channel 1) : 1.2000 mW / 0.79 dBm
\tTransmit avg optical power (Channel 2) : 0.0000 mW / -inf dBm
\tRcvr signal avg optical power (Channel 1) : {} mW / -1.00 dBm
\tRcvr signal avg optical power (Channel 2) : 0.0001 mW / -40.00 dBm
\tLaser rx power high alarm threshold : 4.0000 mW / 6.02 dBm
\tLaser rx power low alarm threshold : 0.1000 mW / -10.00 dBm
\tLaser rx power low warning threshold : 0.2000 mW / -6.99 dBm
\tLaser output power low alarm threshold : 0.1000 mW / -10.00 dBm
"""
FEC = "Active FEC encoding: RS\nStatistics:\n  corrected_blocks: 50\n    Lane 0: 50\n  uncorrectable_blocks: 4\n"


def dcb(hardware, *, odd_pfc=3, odd_map="24:3 48:7"):
    def pfc(priority):
        return "pfc-cap 8 delay 7\nprio-pfc " + " ".join(f"{n}:{'on' if n == priority else 'off'}" for n in range(8))

    odd = {"pfc*enp1": pfc(odd_pfc), "*app*enp1": odd_map and f"dscp-prio {odd_map}"}
    hardware.program("dcb", {**odd, "pfc*": pfc(3), "*app*": "dscp-prio 24:3 48:7"})


def ethtool(hardware, light="0.8000"):
    statistics = "NIC statistics:\n     rx_pfc_frames: 10\n     tx_pfc_frames: 10\n     rx_pause_frames: 1\n"
    modules = {"-m enp1": MODULE.format(light), "-m*": MODULE.format("0.8000")}
    hardware.program("ethtool", {"-S*": statistics, "*show-fec*": FEC, **modules})


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    hosts = machines(tmp_path_factory.mktemp("peers"), 3, rails=2, gpus="amd")
    for hardware in hosts.values():
        dcb(hardware)
        ethtool(hardware)
        hardware.write(f"{hardware.port('bnxt_re1')}/hw_counters", rp_cnp_handled=5)
    return facts_by_name(hosts)


def test_broadcom_finds_its_traffic_class_and_one_that_is_lossy_warns(peers):
    report = report_of(peers)
    assert (report["hosts"]["h1"]["env"]["NCCL_IB_TC"], findings_of(report)) == ("96", set())
    report = report_of(peers, env={"NCCL_IB_TC": 106})
    assert (report["passed"], findings_of(report)) == (True, {(None, "rdma.lossy_class", "NCCL_IB_TC")})
    assert "NCCL_IB_TC=106 gives priority 0, which is lossy: PFC is on for priority 3" in said(report)


@pytest.mark.parametrize(
    ("spoil", "check", "words"),
    [
        (lambda h: dcb(h, odd_pfc=None), "rdma.qos", "PFC is off, where its peers' is on for priority 3"),
        (lambda h: dcb(h, odd_map=""), "rdma.qos", "trust mode is pcp"),
        (lambda h: dcb(h, odd_map="26:3 48:7"), "rdma.qos", "DSCP map is 26:3 48:7, where its peers' is 24:3 48:7"),
        (lambda h: ethtool(h, "0.0500"), "rail.optics", "SN12345) receives -13.0 dBm on lane 1, below its alarm"),
        (lambda h: ethtool(h, "0.1500"), "rail.optics", "below its warning level of -7.0 dBm"),
        (lambda h: h.kernel_log("bnxt_en 0000:23:00.0 enp1: TX timeout detected"), "kernel.stuck", "TX timeout"),
        (
            lambda h: h.write(f"{h.port('bnxt_re1')}/counters", excessive_buffer_overrun_errors=15),
            "rdma.history",
            "excessive_buffer_overrun_errors",
        ),
    ],
)
def test_one_nic_stands_out(peers, tmp_path, spoil, check, words):
    hardware = Hardware(tmp_path, 4).fill(rails=2, gpus="amd")
    dcb(hardware)
    spoil(hardware)
    report = report_of({**peers, "h4": hardware})
    assert {item for item in findings_of(report) if item[0]} == {("h4", check, "bnxt_re1")}
    assert (report["passed"], words in said(report)) == (True, True)


@pytest.mark.parametrize(
    ("everywhere", "on_h2", "found"),
    [
        ({"pauses_received": 90_000, "notices_received": 900}, {"pauses_received": 200_000}, set()),
        ({"pauses_sent": 400}, {"pauses_sent": 90_000}, {("h2", "rdma.congestion", "bnxt_re1")}),
        ({"notices_received": 50}, {"notices_received": 90_000}, {("h2", "rdma.congestion", "bnxt_re1")}),
        ({"pauses_received": 90_000, "notices_received": 5}, {}, {(None, "rdma.no_ecn", "ECN")}),
        ({"fec_uncorrected": 4}, {"fec_uncorrected": 5}, {("h2", "rail.fec", "bnxt_re1")}),
        ({"fec_corrected": 10**7}, {"fec_corrected": 10**8}, set()),
        ({"fec_corrected": 1000}, {"fec_corrected": 10**8}, {("h2", "rail.fec", "bnxt_re1")}),
    ],
)
def test_counters_are_judged_by_their_growth_beside_their_peers(peers, everywhere, on_h2, found):
    after = {name: {"wire_counters": {"enp1": {**everywhere, **(on_h2 if name == "h2" else {})}}} for name in peers}
    report = report_of(peers, after=after)
    assert (report["passed"], findings_of(report)) == (True, found)


def test_connectx_shows_its_ecn_and_a_class_that_the_driver_forces(tmp_path):
    hardware = Hardware(tmp_path)
    for slot in range(3):
        hardware.nic(slot, "mellanox")
        for end in ("roce_np", "roce_rp"):
            hardware.write(f"sys/class/net/enp{slot}/ecn/{end}/enable", **{"3": int(slot != 2)})
        hardware.write(f"sys/class/infiniband/mlx5_{slot}/tc/1", traffic_class="Global tclass=106")
    qos = "Priority trust state: dscp\n\tprio:3 dscp:31,30,29,28,27,26,25,24,\n\tenabled     0 0 0 1 0 0 0 0\n"
    hardware.tool("mlnx_qos", {"-i": qos})
    assert findings_of(report_of({"h1": hardware})) == {("h1", "rdma.qos", "mlx5_2")}


def test_each_ainic_card_is_read_by_itself(tmp_path):
    hardware, qos, dcqcn = Hardware(tmp_path), "", ""
    for slot in range(3):
        hardware.nic(slot, "pensando")
        card = f"NIC  : 4242-{slot} ({hardware.pci(slot).parents[1].name})\n"
        qos += f"{card} DSCP : 0-25, 27-63 ==> priority : 0\n DSCP : 26 ==> priority : 3\n PFC no-drop priorities : 3\n"
        dcqcn += f"{card}DCQCN profile id : 1\nStatus : {'Disabled' if slot == 1 else 'Enabled'}\n"
    hardware.program("nicctl", {"show qos": qos, "show dcqcn": dcqcn})
    report = report_of({"h1": hardware})
    assert findings_of(report) == {("h1", "rdma.qos", "ionic_1")}
    assert report["hosts"]["h1"]["facts"]["traffic_classes"] == {"data": 104, "control": 104}


def test_a_port_that_is_recovering_from_an_error_is_up(tmp_path):
    hardware = Hardware(tmp_path).fill(rails=2)
    hardware.write(hardware.port("bnxt_re1"), state="5: ACTIVE_DEFER")
    assert [rail["up"] for rail in report_of({"h1": facts_of(hardware)})["hosts"]["h1"]["rails"]] == [True, True]


def test_source_based_routes_clear_the_finding_that_asks_for_them(peers):
    hosts = copy.deepcopy(peers)
    routes = [{"interface": name, "network": "10.9.0.0/24", "metric": 0} for name in ("enp0", "enp1")]
    hosts["h1"]["routes"] = routes
    assert ("h1", "host.routes", "10.9.0.0/24") in findings_of(report_of(hosts))
    hosts["h1"]["source_routes"] = routes[1:]
    assert findings_of(report_of(hosts)) == set()
