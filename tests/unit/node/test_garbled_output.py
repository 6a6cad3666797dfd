"""Output that is cut short or garbled gives the true value or none: never another, and never a crash."""

import json
from contextlib import suppress

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.perftest import average_gb_per_s
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.vendors import pensando
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import amd, kernel_log, nvidia
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.gpus import read_gpus
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.interfaces import read_interfaces
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.rdma import read_rdma
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.hardware import Hardware
from unit.hosts import nvidia_xml

NOISE = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="0123456789"), min_size=1, max_size=6)
HEADER = " #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]\n"
PERFTEST = f"{HEADER} 65536      5000             0.00               1000.00\t\t   0.016000\n"
ECC = "<ecc_errors><volatile><dram_uncorrectable>3</dram_uncorrectable></volatile></ecc_errors>"


def cut_short(text):
    return st.integers(0, len(text)).map(lambda end: text[:end])


def garbled(text):
    def spoil(start, length, noise):
        return text[:start] + noise + text[start + length :]

    return cut_short(text) | st.builds(spoil, st.integers(0, len(text)), st.integers(0, 12), NOISE)


@given(cut_short(PERFTEST))
def test_perftest_cut_short(output):
    assert average_gb_per_s(output) == (pytest.approx(1.048576) if output == PERFTEST else None)


@given(garbled(PERFTEST))
def test_perftest_garbled(output):
    assert average_gb_per_s(output) != 0


@given(garbled(nvidia_xml(["0000:14:00.0"], gpu0=ECC)))
def test_nvidia_xml(output):
    with suppress(PreflightError):
        assert {gpu.get("uncorrected_errors", 3) for gpu in nvidia.parse_health(output, {})} <= {3}


@given(garbled("GPU 0: A100 (UUID: GPU-0)\n\t Link 0: 25 GB/s\n\t Link 1: 25 GB/s\n"))
def test_nvlink_status(output):
    assert 0 not in nvidia.parse_nvlinks(output).values()


@given(garbled("DSCP : 26 ==> priority : 3\nPFC no-drop priorities : 3\n"))
def test_nicctl(output):
    with suppress(PreflightError):
        assert set(pensando.parse_qos(output)["pfc"]) <= {3}


@given(garbled("NVRM: Xid (PCI:0000:19:00): 13, Graphics SM Warp Exception"))
def test_kernel_log(line):
    assert "fault" not in {item["kind"] for item in kernel_log.incidents([(0, line)])}


@given(garbled("h:1:1 [0] NCCL WARN NET/IB: Got completion from peer 10.0.0.2<4> with status=12 hca mlx5_0"))
def test_nccl_log(line):
    digest = LogDigest()
    digest.read(line, between_hosts=True)
    assert (digest.networks, digest.channels) == ([], 0)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    hardware = Hardware(tmp_path_factory.mktemp("host"))
    hardware.gpu(0)
    hardware.write(f"{hardware.port(hardware.nic(0))}/counters", link_downed=4, symbol_error=4)
    hardware.write(hardware.pci(0, 1) / "ras", umc_err_count="ue: 4")
    return hardware.root, sorted(path for path in hardware.root.rglob("*") if path.is_file())


@settings(max_examples=400)
@given(st.data(), st.just(b"") | NOISE.map(str.encode) | st.just(b"\xff\xfe") | st.just(b"N/A (no PMA)"))
def test_any_sysfs_file_may_hold_anything(tree, data, junk):
    root, files = tree
    path = data.draw(st.sampled_from(files))
    true = path.read_bytes()
    path.write_bytes(junk)
    try:
        (port,), interfaces, gpus, health = read_rdma(root), read_interfaces(root), read_gpus(root), []
        with suppress(PreflightError):
            health = amd.read_health(root)
    finally:
        path.write_bytes(true)
    json.dumps([port, interfaces, gpus, health])
    assert port["rate_gbps"] in (400, None)
    assert set(port["counters"].values()) == {4}
    assert {item["mtu"] for item in interfaces} <= {9000, None}
    assert {gpu["pcie_width"] for gpu in gpus} <= {16}
    assert {gpu.get("uncorrected_errors", 4) for gpu in health} <= {4}
