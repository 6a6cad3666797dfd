"""What only the peers can tell from healthy: partition keys, a driver's complaints, and GPUs that reach no other."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import inspection

from lab.hardware import Hardware
from unit.hosts import findings_of, not_good, report_of, show_nvidia

GPU, NIC = "0000:24:00.0", "0000:13:00.0"


@pytest.fixture(autouse=True)
def counters_that_need_no_time(monkeypatch):
    monkeypatch.setattr(inspection, "_COUNTER_WINDOW_S", 0)


def on_infiniband(folder, *tables):
    hosts = {}
    for number, table in enumerate(tables, 1):
        host = hosts[f"h{number}"] = Hardware(folder / f"h{number}", number)
        port = host.port(host.nic(0, "mellanox", layer="InfiniBand"))
        keys = [*table.split(), *["0000"] * 9]
        host.write(f"{port}/pkeys", **{str(index): f"0x{key}" for index, key in enumerate(keys)})
    return hosts


@pytest.mark.parametrize(
    ("table", "env", "check"),
    [
        ("7fff", {}, "rdma.pkey"),
        ("8011 7fff", {}, "rdma.pkey"),
        ("7fff 8011 8022", {}, "rdma.pkey"),
        ("8011 8022 7fff", {"NCCL_IB_PKEY": "1"}, "rdma.pkey"),
        ("0011 7fff 8022", {}, "rdma.pkey_differs"),
        ("8011 7fff 8022 8033", {}, "rdma.pkey_differs"),
        ("8011 8022 0000 7fff 8000", {}, None),
        ("8011 ffff 8022", {}, None),  # the subnet manager's host
    ],
)
def test_partition_keys(tmp_path, table, env, check):
    report = report_of(on_infiniband(tmp_path, "8011 7fff 8022", "8011 7fff 8022", table), env=env)
    assert findings_of(report) == ({("h3", check, "mlx5_0")} if check else set())


def test_two_hosts_in_different_partitions_name_no_culprit(tmp_path):
    assert not_good(report_of(on_infiniband(tmp_path, "8011", "8022"))) == {"h1": "suspect", "h2": "suspect"}


def logging(folder, *logs):
    """Each log is a list of levels and lines."""
    hosts = {}
    for number, log in enumerate(logs, 1):
        host = hosts[f"h{number}"] = Hardware(folder / f"h{number}", number)
        for slot in range(2):
            host.nic(slot, "mellanox", layer="InfiniBand")
            host.gpu(slot)
        host.write("proc", uptime="9000.00 0.00")
        host.write("dev", kmsg="\n".join(f"{level},{n},8000000000,-;{line}" for n, (level, line) in enumerate(log)))
    return hosts


REFUSED = f"amdgpu {GPU}: amdgpu: psp gfx command CONFIG_SQ_PERFMON(0x46) failed and response status is (0x100)"


@pytest.mark.parametrize(
    ("log", "component"),
    [
        ([(4, REFUSED)] * 3, GPU),
        ([(3, f"amdgpu {GPU}: amdgpu: SMU: I'm not done with your previous command")] * 3, GPU),
        ([(3, "[drm:amdgpu_cs_ioctl [amdgpu]] *ERROR* Failed to initialize parser -125!")], "the GPUs"),
        ([(4, "NVRM: _kgspRpcRecvPoll: Timeout waiting for RPC from GSP!")], "the GPUs"),
        ([(3, f"mlx5_core {NIC}: mlx5_cmd_check:810:(pid 9): CREATE_MKEY(0x200) op_mod(0x0) failed")], "mlx5_0"),
        ([(4, "infiniband mlx5_1: create_qp:3207:(pid 9): Create QP type 2 failed")], "mlx5_1"),
        ([(3, f"mlx5_core {NIC}: mlx5_cmd_out_err:835:(pid 9): ACCESS_REG(0x805) op_mod(0x1) failed")] * 9, None),
        ([(4, f"mlx5_core {NIC}: Detected insufficient power on the PCIe slot (27W).")] * 9, None),
        ([(6, f"amdgpu {GPU}: amdgpu: SMU is resumed successfully!")] * 9, None),
        ([(4, "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY]")], None),
        ([(6, f"pci {GPU}: can't claim a resource")], None),
        ([(3, "nvme 0000:99:00.0: a command failed")], None),
    ],
)
def test_a_driver_that_complains_on_one_host(tmp_path, log, component):
    report = report_of(logging(tmp_path, [], log))
    assert findings_of(report) == ({("h2", "kernel.unusual", component)} if component else set())
    assert report["passed"]


def test_what_the_peers_drivers_say_too_is_no_finding(tmp_path):
    of_another_gpu = REFUSED.replace(GPU, "0000:14:00.0").replace("0x100", "0xFFFF000A")
    assert findings_of(report_of(logging(tmp_path, [(4, REFUSED)], [(4, of_another_gpu)], []))) == set()


def matrix(reaches, no="NS"):
    names = [f"GPU{index}" for index in range(4)]
    lines = [" \t\x1b[4m" + "\t".join(names) + "\t\x1b[0m"]
    for one in range(4):
        states = ["X" if one == other else "OK" if reaches(one, other) else no for other in range(4)]
        lines.append("\t".join([f" {names[one]}", *states, ""]))
    return "\n".join([*lines, "", "Legend:", "", "  X    = Self", "  NS   = Not supported"])


ALL, NONE = matrix(lambda *_: True), matrix(lambda *_: False)
BRIDGED = matrix(lambda one, other: one // 2 == other // 2)
BUT_ONE = matrix(lambda *pair: 1 not in pair)


def with_nvlinks(folder, *matrices, links=12, switches=True):
    hosts = {}
    for number, shown in enumerate(matrices, 1):
        host = hosts[f"h{number}"] = Hardware(folder / f"h{number}", number)
        for slot in range(4):
            host.gpu(slot, "nvidia")
        show_nvidia(host, links=(links,) * 4)
        if switches:
            host.write("proc/driver/nvidia-nvswitch/devices/0")
        host.write("usr/share/nvidia-smi", totopo=shown or "Failed to run topology matrix")
        script = host.root / "usr/bin/nvidia-smi"
        script.write_text(script.read_text().replace("exit 0", "exit 0" if shown else '[ "$1" != topo ]'))
    return hosts


@pytest.mark.parametrize(
    ("matrices", "board", "found"),
    [
        ((ALL, NONE), {}, {("h2", "gpu.peer_access", "NVLink")}),
        ((ALL, BUT_ONE), {}, {("h2", "gpu.peer_access", GPU)}),
        ((BUT_ONE,), {}, {("h1", "gpu.peer_access", GPU)}),
        ((BRIDGED, NONE), {"switches": False}, {("h2", "gpu.peer_access", "NVLink")}),
        ((NONE, NONE), {}, {(name, "gpu.no_peer_access", "NVLink") for name in ("h1", "h2")}),
        ((BRIDGED, BRIDGED), {"switches": False}, set()),
        ((NONE, NONE), {"switches": False, "links": 0}, set()),
        ((ALL, matrix(lambda *_: False, no="U")), {}, set()),
    ],
)
def test_links_that_are_up_and_lead_to_no_gpu(tmp_path, matrices, board, found):
    assert findings_of(report_of(with_nvlinks(tmp_path, *matrices, **board))) == found


def test_a_topo_command_that_fails_is_a_check_that_did_not_run(tmp_path):
    report = report_of(with_nvlinks(tmp_path, ALL, None))
    assert findings_of(report) == set()
    assert "gpu_p2p" in {item["probe"] for item in report["hosts"]["h2"]["not_run"]}
