"""The readers on small made-up samples of oddities that real hosts have. `make test-captures` has the real ones."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.perftest import average_gb_per_s
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import bandwidths
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import amd, kernel_log, nvidia
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.rdma import read_rdma

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, not_good, nvidia_xml, report_of


def soft_roce(folder, *, up=True, addressed=True):
    """No PCI function, and a rate that means nothing."""
    hardware = Hardware(folder)
    hardware.write("sys/class/infiniband/rxe0", parent="lan0")
    hardware.write(hardware.port("rxe0"), rate="2.5 Gb/sec (1X SDR)", link_layer="Ethernet")
    hardware.set_state("rxe0", up=up)
    hardware.set_gids("rxe0", ["fe80::1", *["::ffff:198.19.1.1"] * addressed], "lan0", v1=False)
    return hardware


def test_eight_rails_beside_a_bond_and_a_saturated_counter(tmp_path):
    hardware = Hardware(tmp_path).fill("mellanox", layer="InfiniBand")
    hardware.nic(3, "mellanox", name="mlx5_bond_0", gbps=25, port=2)
    hardware.write(f"{hardware.port('mlx5_1')}/counters", symbol_error=65535)
    report = report_of({"h1": hardware})
    assert [rail["name"] for rail in report["hosts"]["h1"]["rails"]] == [f"mlx5_{slot}" for slot in range(8)]
    assert (report["passed"], findings_of(report)) == (True, {("h1", "rdma.history", "mlx5_1")})


def test_two_ports_of_one_device_and_counters_that_are_no_numbers(tmp_path):
    hardware = Hardware(tmp_path)
    name = hardware.nic(0, "mellanox", layer="InfiniBand", gbps=56)
    second = f"sys/class/infiniband/{name}/ports/2"
    hardware.write(second, state="1: DOWN", rate="10 Gb/sec (4X)", link_layer="InfiniBand")
    hardware.write(f"{second}/counters", symbol_error="N/A (no PMA)", link_downed=2**64 - 1, port_rcv_errors=7)
    assert [(port["port"], port["state"], port["rate_gbps"], port["counters"]) for port in read_rdma(tmp_path)] == [
        (1, "ACTIVE", 56, {"link_downed": 0, "symbol_error": 0}),
        (2, "DOWN", 10, {"port_rcv_errors": 7}),
    ]


def test_a_host_that_is_slow_on_every_port_fails_only_against_a_peer(tmp_path):
    good, slow = (facts_of(Hardware(tmp_path / str(gbps), gbps).fill(gbps=gbps)) for gbps in (200, 100))
    assert (report_of({"h1": good})["passed"], report_of({"h2": slow})["passed"]) == (True, True)
    assert not_good(report_of({"h1": good, "h2": slow})) == {"h2": "bad"}


@pytest.mark.parametrize(("fault", "check"), [({"up": False}, "rail.down"), ({"addressed": False}, "rdma.gid")])
def test_soft_roce(tmp_path, fault, check):
    good, odd = soft_roce(tmp_path / "good"), soft_roce(tmp_path / "odd", **fault)
    assert read_rdma(good.root)[0]["rate_gbps"] is None
    report = report_of({"h1": good, "h2": good, "h3": odd}, rails="rxe0", skip_checks="rdma.verbs")
    assert findings_of(report, ["fail"]) == {("h3", check, "rxe0")}


def kfd_node(hardware, number, bus, function, reaches):
    node = f"sys/class/kfd/kfd/topology/nodes/{number}"
    hardware.write(node, properties=f"simd_count 152\nlocation_id {bus << 8 | function}")
    for other in reaches:
        hardware.write(f"{node}/io_links/{other}", properties=f"type 11\nnode_to {other}")


def test_two_xgmi_hives_and_a_partitioned_gpu(tmp_path):
    hives, split = Hardware(tmp_path / "hives"), Hardware(tmp_path / "split")
    for number in range(8):
        first = number // 4 * 4
        kfd_node(hives, number, 0x10 + number, 0, set(range(first, first + 4)) - {number})
        kfd_node(split, number, 0x10 + first, number % 4, set(range(8)) - {number})
    assert [(gpu["links"], gpu.get("partition")) for gpu in amd.read_health(hives.root)] == [(3, None)] * 8
    assert [(gpu["links"], gpu["partition"]) for gpu in amd.read_health(split.root)] == [
        (1, "partitioned, 4 parts")
    ] * 2


def tagged(path, text):
    for tag in reversed(path.split("/")):
        text = f"<{tag}>{text}</{tag}>"
    return text


def test_nvidia_smi_with_mig_an_idle_clock_no_ecc_and_a_display_server():
    def process(kind, name):
        return tagged("process_info", tagged("pid", 7) + tagged("type", kind) + tagged("process_name", name))

    xml = nvidia_xml(
        ["0000:14:00.0", "0000:24:00.0", "0000:34:00.0"],
        gpu0=tagged("mig_mode/current_mig", "Enabled") + tagged("ecc_errors/volatile/dram_uncorrectable", 0),
        gpu1=tagged("clocks_throttle_reasons/clocks_throttle_reason_gpu_idle", "Active"),
        gpu2=tagged("ecc_errors/volatile/dram_uncorrectable", "N/A")
        + tagged("processes", process("G", "/usr/bin/Xorg") + process("C", "/opt/train")),
    )
    mig, idle, busy = nvidia.parse_health(xml, {})
    assert (mig["partition"], mig["uncorrected_errors"], idle["throttled"]) == ("MIG", 0, [])
    assert ("uncorrected_errors" in busy, busy["users"]) == (False, ["train (pid 7)"])


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ([f"NVRM: Xid (PCI:0000:41:00): {xid}, pid=9, a text" for xid in (48, 63, 94)], [("0000:41:00.0", "fault", 3)]),
        (
            [f"NVRM: Xid (PCI:0000:41:00): {xid}, a text" for xid in (13, 43)] * 300,
            [("0000:41:00.0", "application", 600)],
        ),
        (["mlx5_core 0000:41:00.0: Port module event: module 0, Cable unplugged"], []),
    ],
)
def test_kernel_logs(lines, found):
    incidents = kernel_log.incidents((0, line) for line in lines)
    assert [(item["device"], item["kind"], item["lines"]) for item in incidents] == found


@pytest.mark.parametrize(("between_hosts", "found"), [(True, (["IBext"], 2, 1)), (False, ([], 0, 0))])
def test_an_nccl_log_under_sruns_labels_with_a_harmless_warning(between_hosts, found):
    said = (
        "INFO Using network IBext",
        "WARN MSCCL++: Cannot enable MSCCL++ on this architecture",
        "INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IBext/0/GDRDMA",
        "INFO Channel 01/0 : 8[0] -> 0[0] [receive] via NET/IBext/1",
    )
    digest = LogDigest()
    digest.read("".join(f" 3: node:10:11 [3] NCCL {line}\n" for line in said), between_hosts=between_hosts)
    assert (digest.networks, digest.channels, digest.gpudirect_channels, digest.warnings) == (*found, [])


@pytest.mark.parametrize(
    ("unit", "row", "gb_per_s"),
    [
        ("Gb", " 65536  900  390.00  384.00 \t\t 0.732422\n", 48),
        ("MiB", " 65536  900  0.00  1000.00 \t\t 0.016000\n", pytest.approx(1.048576)),
        ("Gb", " 65536  0  0.000000  0.000000  0.000000\n", 0),
        ("Gb", " Completion with error at client\n Failed status 12: wr_id 0\n", None),
    ],
)
def test_perftest(unit, row, gb_per_s):
    header = f" #bytes     #iterations    BW peak[{unit}/sec]    BW average[{unit}/sec]   MsgRate[Mpps]\n"
    assert average_gb_per_s(header + row) == gb_per_s


def test_the_formulas_give_the_figures_that_nccl_tests_printed_for_8_gib_on_8_gpus():
    from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.benchmarks.allreduce import bus_factor

    ours = bandwidths(2**33, 0.063896, bus_factor(8))
    assert [ours["algbw_gb_per_s"], ours["busbw_gb_per_s"]] == pytest.approx([134.44, 235.26], abs=0.01)
