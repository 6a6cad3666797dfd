"""Real output of hardware and tools, from the folder that `make test-captures CAPTURES=FOLDER` names.

The files are other projects', and not a part of this one. tests/unit/node/test_readers.py has their oddities in small.
"""

import gzip
import json
import os
import tarfile
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.perftest import average_gb_per_s
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import bandwidths
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import amd, kernel_log, nvidia
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.rdma import read_rdma

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, not_good, report_of

CAPTURES = Path(os.environ.get("CAPTURES", ""))
pytestmark = pytest.mark.captures


def text(name):
    content = (CAPTURES / name).read_bytes()
    return (gzip.decompress(content) if name.endswith(".gz") else content).decode(errors="replace")


def unpacked(name, root):
    hardware = Hardware(root)
    if name.endswith(".json"):
        for path, content in json.loads(text(name)).items():
            if isinstance(content, str):
                folder, _, file = path[1:].rpartition("/")
                hardware.write(folder, **{file: content.encode()})
        for device in root.glob("sys/bus/pci/devices/*/infiniband/*"):  # the capture holds no links
            hardware.link(f"sys/class/infiniband/{device.name}", device)
    else:
        with tarfile.open(CAPTURES / name) as archive:
            archive.extractall(root, filter="data")
    return hardware


def judged(**hosts):
    return report_of(hosts, skip_checks="rdma.verbs")  # no capture holds /dev


def test_eight_rails_beside_a_bond_and_a_saturated_counter(tmp_path):
    report = judged(h1=unpacked("sysfs-infiniband/h100-8x400g-ib-plus-bond.tar.gz", tmp_path))
    assert [rail["name"] for rail in report["hosts"]["h1"]["rails"]] == [f"mlx5_{n}" for n in (0, 1, 4, 5, 6, 7, 8, 9)]
    # Every port's 4-bit count of buffer overruns is full, and one port's 8-bit count of lost links.
    warnings = {("h1", "rdma.history", rail["name"]) for rail in report["hosts"]["h1"]["rails"]}
    assert (report["passed"], findings_of(report)) == (True, warnings)
    lost_links = [item["component"] for item in report["hosts"]["h1"]["findings"] if "link_downed" in item["message"]]
    assert lost_links == ["mlx5_1"]


def test_odd_ports_are_read(tmp_path):
    ports = read_rdma(unpacked("sysfs-infiniband/hfi1-mlx4-mlx5.tar.gz", tmp_path / "a").root)
    assert [(port["device"], port["port"], port["state"], port["rate_gbps"]) for port in ports] == [
        ("hfi1_0", 1, "ACTIVE", 100),
        ("mlx4_0", 1, "ACTIVE", 40),
        ("mlx4_0", 2, "ACTIVE", 40),
        ("mlx5_0", 1, "ACTIVE", 25),
    ]
    iwarp, first, _ = read_rdma(unpacked("sysfs-infiniband/i40iw-mlx4-no-pma.tar.gz", tmp_path / "b").root)
    assert (iwarp["rate_gbps"], iwarp["counters"], "symbol_error" in first["counters"]) == (10, {}, False)


def test_a_host_that_is_slow_on_every_port_fails_only_against_a_peer(tmp_path):
    good, slow = (facts_of(unpacked(f"sysfs-json/8xhdr-{n}.json", tmp_path / n)) for n in ("good", "all-ports-100g"))
    assert (judged(h1=good)["passed"], judged(h2=slow)["passed"]) == (True, True)
    assert not_good(judged(h1=good, h2=slow)) == {"h2": "bad"}


def test_kfd_topologies(tmp_path):
    hives = amd.read_health(unpacked("sysfs-kfd/mi210-two-xgmi-hives.tar.gz", tmp_path / "a").root)
    assert [(gpu["links"], gpu.get("partition")) for gpu in hives] == [(3, None)] * 8
    split = amd.read_health(unpacked("sysfs-kfd/mi300x-cpx.tar.gz", tmp_path / "b").root)
    assert sorted(gpu["partition"][-7:] for gpu in split) == ["7 parts", *["8 parts"] * 7]


def test_nvidia_smi():
    mig, idle, busy = (
        nvidia.parse_health(text(f"nvidia-smi-xml/{name}.xml"), {})
        for name in ("a100-535-mig", "a10g-515-idle", "rtx4000ada-595")
    )
    assert [(gpu["partition"], gpu["uncorrected_errors"]) for gpu in mig] == [("MIG", 0)]
    assert (idle[0]["throttled"], idle[0]["uncorrected_errors"], idle[0]["remap_pending"]) == ([], 0, False)
    assert (busy[0]["recovery"], "uncorrected_errors" in busy[0], bool(busy[0]["users"])) == ("None", False, True)
    assert list(nvidia.parse_nvlinks(text("nvidia-smi-text/8xa100-nvlink-status.txt")).values()) == [12] * 8


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("xid-48-63-94", [("0000:19:00.0", "fault", 11)]),
        ("xid-13-43-flood", [("0000:38:00.0", "application", 636)]),
        ("h100-boot-mlx5-noise", []),
    ],
)
def test_kernel_logs(name, found):
    incidents = kernel_log.incidents((0, line) for line in text(f"kernel-log/{name}.log").splitlines())
    assert [(item["device"], item["kind"], item["lines"]) for item in incidents] == found


@pytest.mark.parametrize(
    ("name", "between_hosts", "found"),
    [
        ("2node-h200-roce-gdr.log.gz", True, (["IBext"], 256, 256)),
        ("1node-h200-no-ib-socket.log", False, ([], 0, 0)),
        ("1node-h200-no-ib-socket.log", True, (["Socket"], 0, 0)),
        ("4node-mi300x-rccl-warnings.log", True, ([], 0, 0)),
    ],
)
def test_nccl_logs(name, between_hosts, found):
    digest = LogDigest()
    digest.read(text(f"nccl-log/{name}"), between_hosts=between_hosts)
    assert (digest.networks, digest.channels, digest.gpudirect_channels, digest.warnings) == (*found, [])


@pytest.mark.parametrize(
    ("name", "gb_per_s"),
    [
        ("benchmark/ib-write-bw-loopback-8m.log", pytest.approx(25.225, abs=0.001)),
        ("softroce/ok/client.stdout", 0.21 / 8),
        ("softroce/drop4791-duration/client.stdout", 0),
        *((f"softroce/{case}/client.stdout", None) for case in ("drop4791", "path-mtu", "no-ip", "carrier-down")),
    ],
)
def test_perftest(name, gb_per_s):
    assert average_gb_per_s(text(name)) == gb_per_s


@pytest.mark.parametrize(
    ("case", "check"),
    [("admin-down", "rail.down"), ("carrier-down", "rail.down"), ("no-ip", "rdma.gid")],
)
def test_soft_roce_trees(tmp_path, case, check):
    good, odd = (unpacked(f"softroce/{name}/sysfs.json", tmp_path / name) for name in ("ok", case))
    for hardware in (good, odd):
        hardware.write(hardware.port("rxe0"), link_layer="Ethernet")  # not captured
    report = report_of({"h1": good, "h2": good, "h3": odd}, rails="rxe0", skip_checks="rdma.verbs")
    assert findings_of(report, ["fail"]) == {("h3", check, "rxe0")}


def test_the_formulas_reproduce_the_columns_of_nccl_tests():
    from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.benchmarks.allreduce import bus_factor

    rows = [line.split() for line in text("benchmark/nccl-tests-allreduce-8xa100.log").splitlines() if " sum " in line]
    assert len(rows) > 30
    for row in rows:
        for time_us, *columns in (map(float, row[4:7]), map(float, row[8:11])):
            ours = bandwidths(int(row[0]), time_us / 1e6, bus_factor(8))
            assert [ours["algbw_gb_per_s"], ours["busbw_gb_per_s"]] == pytest.approx(columns, rel=0.001, abs=0.006)
