"""One fault on one host of three, from made-up hardware to its finding and to nobody else's."""

import copy
import shutil
import struct

import pytest

from lab.hardware import Hardware
from unit.hosts import facts_by_name, facts_of, findings_of, machines, not_good, report_of, said, show_nvidia

GPU = "0000:34:00.0"  # in slot 2, beside bnxt_re2
NIC = "bnxt_re2"


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    hosts = {vendor: machines(tmp_path_factory.mktemp(vendor), 2, gpus=vendor) for vendor in ("amd", "nvidia")}
    for hardware in hosts["amd"].values():
        acs_on(hardware, None)
    for hardware in hosts["nvidia"].values():
        show_nvidia(hardware)
    return {vendor: facts_by_name(each) for vendor, each in hosts.items()}


def acs_on(hardware, bridge):
    for device in (hardware.root / "sys/bus/pci/devices").iterdir():
        control = 0b11101 if device.name == bridge else 0
        hardware.write(device, config=bytes(256) + struct.pack("<IHH", 0x0001000D, 0x5F, control))


def without_verbs_provider(hardware):
    rows = "".join(f"    bnxt_re{slot}\t{slot:016x}\n" for slot in range(8) if slot != 2)
    hardware.tool("ibv_devices", {"": f"    device\t   node GUID\n{rows}"})


def xid(code, text="an error"):
    return f"NVRM: Xid (PCI:{GPU[:-2]}): {code}, {text}"


FAULTS = {  # on AMD hosts unless the name says otherwise
    "rate": (lambda h: h.write(h.port(NIC), rate="200 Gb/sec (4X HDR)"), "rdma.rate", NIC),
    "PCIe width": (lambda h: h.write(h.pci(2), current_link_width=8), "rdma.pcie", NIC),
    "PCIe speed": (lambda h: h.write(h.pci(2).parent, current_link_speed="8.0 GT/s PCIe"), "rdma.pcie", NIC),
    "MTU": (lambda h: h.write("sys/class/net/enp2", mtu=1500), "rdma.mtu", NIC),
    "no address": (lambda h: h.set_gids(NIC, ["fe80::1", None], "enp2"), "rdma.gid", NIC),
    "subnet": (lambda h: h.set_gids(NIC, ["fe80::1", "::ffff:198.19.7.3"], "enp2"), "rdma.subnet", NIC),
    "no verbs device": (lambda h: (h.root / "dev/infiniband/uverbs2").unlink(), "rdma.verbs", NIC),
    "no provider": (without_verbs_provider, "rdma.verbs", NIC),
    "saturated counter": (lambda h: h.write(f"{h.port(NIC)}/counters", link_downed=255), "rdma.history", NIC),
    "many link losses": (lambda h: h.write(f"{h.port(NIC)}/counters", link_downed=90), "rdma.history", NIC),
    "firmware": (lambda h: h.write(f"sys/class/infiniband/{NIC}", fw_ver="0.9"), "drift.version", NIC),
    "no GPU driver": (lambda h: (h.pci(2, 1) / "driver").unlink(), "gpu.driver", GPU),
    "ECC": (lambda h: h.write(h.pci(2, 1) / "ras", umc_err_count="ue: 2\nce: 0"), "gpu.ecc", GPU),
    "bad page": (lambda h: h.write(h.pci(2, 1) / "ras", gpu_vram_bad_pages="0x1 : 0x1000 : F"), "gpu.remap", GPU),
    "heat": (lambda h: h.write(h.pci(2, 1) / "hwmon/0", temp2_input=101, temp2_crit=100), "gpu.throttled", GPU),
    "GPU's PCIe": (lambda h: h.write(h.pci(2, 1), current_link_width=4), "gpu.pcie", GPU),
    "xGMI": (lambda h: shutil.rmtree(h.root / "sys/class/kfd/kfd/topology/nodes/2/io_links/5"), "gpu.links", GPU),
    "peer memory": (lambda h: shutil.rmtree(h.root / "sys/memory_peers"), "host.peer_memory", "peer memory"),
    "ACS": (lambda h: acs_on(h, h.pci(2).parent.name), "host.acs", NIC),
    "IOMMU": (lambda h: h.write(h.pci(0, 1) / "iommu_group", type="DMA-FQ"), "host.iommu", "iommu"),
    "NUMA": (lambda h: h.write("proc/sys/kernel", numa_balancing=1), "host.numa_balancing", "numa_balancing"),
    "firewall": (lambda h: h.write("etc/ufw", **{"ufw.conf": "ENABLED=yes"}), "host.firewall", "firewall"),
    "GPU reset": (lambda h: h.kernel_log(f"amdgpu {GPU}: amdgpu: GPU reset begin!"), "kernel.gpu", GPU),
    "old GPU reset": (lambda h: h.kernel_log(f"amdgpu {GPU}: GPU reset begin!", age_s=200000), "kernel.warning", GPU),
    "NIC stall": (lambda h: h.kernel_log("bnxt_en 0000:33:00.0 enp2: FW STALL Detected"), "kernel.nic", NIC),
    "PCIe error": (
        lambda h: h.kernel_log("bnxt_en 0000:33:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible"),
        "kernel.pcie",
        NIC,
    ),
    "nvidia link": (lambda h: show_nvidia(h, links=(12, 12, 11, *[12] * 5)), "gpu.links", GPU),
    "nvidia remap": (
        lambda h: show_nvidia(
            h, gpu2="<remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>"
        ),
        "gpu.reset",
        GPU,
    ),
    "nvidia power brake": (
        lambda h: show_nvidia(
            h,
            gpu2="<clocks_event_reasons><clocks_event_reason_hw_power_brake_slowdown>Active"
            "</clocks_event_reason_hw_power_brake_slowdown></clocks_event_reasons>",
        ),
        "gpu.throttled",
        GPU,
    ),
    "nvidia MIG": (
        lambda h: show_nvidia(h, gpu2="<mig_mode><current_mig>Enabled</current_mig></mig_mode>"),
        "gpu.partition",
        "gpus",
    ),
    "nvidia fabric manager": (
        lambda h: (
            h.write("proc/driver/nvidia-nvswitch/devices/0"),
            show_nvidia(h, gpu0="<fabric><state>In Progress</state></fabric>"),
        ),
        "gpu.fabric",
        "fabric manager",
    ),
    "nvidia off the bus": (lambda h: h.kernel_log(xid(79), age_s=500000), "kernel.gpu", GPU),
    "nvidia application Xids": (lambda h: h.kernel_log(*map(xid, (13, 31, 43, 45))), "kernel.application", GPU),
    "nvidia SXid": (
        lambda h: h.kernel_log("nvidia-nvswitch1: SXid (PCI:0000:c2:00.0): 20034, Fatal, Link 28 LTSSM Fault Up"),
        "kernel.gpu",
        "0000:c2:00.0",
    ),
    "nvidia mild SXid": (
        lambda h: h.kernel_log("nvidia-nvswitch1: SXid (PCI:0000:c2:00.0): 12028, Non-fatal, Link 32 egress"),
        "kernel.warning",
        "0000:c2:00.0",
    ),
}
WARNINGS = (
    *("rdma.history", "drift.version", "gpu.partition", "kernel.warning", "kernel.application"),
    *("host.iommu", "host.numa_balancing", "host.firewall"),
)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    hosts = {}
    for name, (spoil, _, _) in FAULTS.items():
        hosts[name] = Hardware(tmp_path_factory.mktemp("host"), 3).fill(gpus="nvidia" if "nvidia" in name else "amd")
        if "nvidia" in name:
            show_nvidia(hosts[name])
        spoil(hosts[name])
    return facts_by_name(hosts)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_its_host_and_part(peers, faulty, name):
    _, check, component = FAULTS[name]
    report = report_of({**peers["nvidia" if "nvidia" in name else "amd"], "h3": faulty[name]})
    assert findings_of(report) == {("h3", check, component)}
    assert not_good(report) == ({} if check in WARNINGS else {"h3": "bad"})


@pytest.mark.parametrize(
    ("part", "change", "check", "component"),
    [
        ("limits", {"memlock_bytes": 8388608}, "host.memlock", "memlock"),
        ("system", {"cpus": 2}, "host.affinity", "cpus"),
        ("system", {"clock_offset_s": -90}, "host.clock", "clock"),
        ("system", {"free_bytes": {"/dev/shm": 2**26}}, "host.shm", "/dev/shm"),
        ("system", {"free_bytes": {"/": 2**20}}, "host.disk", "/"),
        ("system", {"hostname_address": "127.0.1.1"}, "host.hostname", "/etc/hosts"),
        ("versions", {"kernel": "5.4.0"}, "drift.version", "kernel"),
        ("libraries", {"rdma_core": 39}, "rdma.old_provider", "libbnxt_re"),
        ("counter_growth", {f"{NIC}:1": {"link_downed": 1}}, "rdma.errors", NIC),
    ],
)
def test_what_the_process_or_two_readings_show(peers, part, change, check, component):
    odd = copy.deepcopy(peers["amd"]["h1"])
    odd[part].update(change)
    assert findings_of(report_of({**peers["amd"], "h3": odd})) == {("h3", check, component)}


@pytest.mark.parametrize(
    ("counter", "check"),
    [
        ("link_downed", "rdma.errors"),
        ("res_rx_pci_err", "rdma.errors"),
        *((name, "rdma.retries") for name in ("local_ack_timeout_err", "max_retry_exceeded", "resp_rx_outouf_seq")),
    ],
)
def test_counters_are_judged_by_their_growth_under_each_vendors_name(tmp_path, counter, check):
    hardware = Hardware(tmp_path).fill(rails=2)
    hardware.write(f"{hardware.port('bnxt_re1')}/hw_counters", **{counter: 7})
    facts = facts_of(hardware)
    for count, found in ((7, set()), (9, {("h1", check, "bnxt_re1")})):
        after = {"h1": {"counters": {"bnxt_re1:1": {counter: count}}}}
        assert findings_of(report_of({"h1": facts}, after=after)) == found


def test_a_tie_of_versions_or_mtus_names_no_culprit(peers):
    hosts = copy.deepcopy(peers["amd"])
    hosts["h1"]["versions"]["kernel"] = "5.4.0"
    next(item for item in hosts["h1"]["interfaces"] if item["name"] == "enp2")["mtu"] = 1500
    report = report_of(hosts)
    assert findings_of(report) == {(None, "drift.split", "kernel"), (None, "rdma.mtu_split", NIC)}
    assert not_good(report) == {"h1": "suspect", "h2": "suspect"}


def test_noise_on_a_healthy_host_is_no_finding(peers, tmp_path):
    hardware = Hardware(tmp_path, 3).fill(gpus="amd")
    acs_on(hardware, hardware.pci(8).parent.name)  # above the front-end port
    hardware.write("sys/class/net/enp2", mtu=9216)
    hardware.nic(10, "mellanox", name="switch0", layer="InfiniBand", gbps=100)
    hardware.write(hardware.pci(10), vpd="SMDL=SW_MNG")
    hardware.kernel_log(
        "mlx5_core 0000:b3:00.0: mlx5_cmd_out_err: ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation",
        "nvme 0000:e1:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible",
        f"amdgpu {GPU}: amdgpu: Runlist is getting oversubscribed",
        f"amdgpu {GPU}: amdgpu: 0 uncorrectable hardware errors detected",
    )
    report = report_of({**peers["amd"], "h3": hardware})
    assert report["hosts"]["h3"]["facts"]["kernel_log"]
    assert (report["passed"], findings_of(report)) == (True, set())


def test_a_passing_kernel_message_matters_only_during_the_run(tmp_path):
    hardware = Hardware(tmp_path).fill(gpus="amd")
    hardware.kernel_log(f"amdgpu {GPU}: amdgpu: Runlist is getting oversubscribed")
    facts = facts_of(hardware)
    report = report_of({"h1": facts}, after={"h1": {"kernel_log": facts["kernel_log"]}})
    assert findings_of(report) == {("h1", "kernel.warning", GPU)}


def test_acs_is_no_fault_in_a_virtual_machine_and_unknown_without_root(tmp_path):
    virtual, unprivileged = (Hardware(tmp_path / name).fill(gpus="amd") for name in "ab")
    acs_on(virtual, virtual.pci(2).parent.name)
    virtual.write("proc", cpuinfo="flags : fpu hypervisor")
    for device in (unprivileged.root / "sys/bus/pci/devices").iterdir():
        unprivileged.write(device, config=bytes(64))
    report = report_of({"h1": virtual, "h2": unprivileged})
    assert report["passed"]
    assert "acs" in {item["probe"] for item in report["hosts"]["h2"]["not_run"]}


def test_a_missing_gpu_tool_is_not_run_and_one_that_hangs_is_suspect(tmp_path):
    hosts = machines(tmp_path, 2, gpus="nvidia", rails=2)
    hosts["h2"].tool("nvidia-smi", {})
    (hosts["h2"].root / "usr/bin/nvidia-smi").write_text("#!/bin/sh\nexec sleep 60\n")
    report = report_of({"h1": hosts["h1"], "h2": facts_of(hosts["h2"], timeout_s=2)})
    assert (not_good(report), findings_of(report)) == ({"h2": "suspect"}, {("h2", "probe.hung", "gpu_health")})
    assert {"probe": "gpu_health", "reason": "nvidia-smi is not installed", "hung": False} in report["hosts"]["h1"][
        "not_run"
    ]


def test_a_host_without_rdma_or_gpus_gets_none_of_their_checks(tmp_path):
    facts = facts_of(Hardware(tmp_path))
    facts["limits"]["memlock_bytes"] = 65536
    report = report_of({"h1": facts})
    assert (report["passed"], said(report), report["hosts"]["h1"]["not_run"]) == (True, "", [])


def test_acs_is_no_fault_where_a_nic_and_its_gpu_share_no_switch(tmp_path):
    hardware = Hardware(tmp_path)
    hardware.nic(0)
    hardware.gpu(1)
    acs_on(hardware, hardware.pci(0).parent.name)
    assert "host.acs" not in {check for _, check, _ in findings_of(report_of({"h1": hardware}))}


def test_too_few_rails_name_the_port_if_only_one_is_down(tmp_path):
    hardware = Hardware(tmp_path)
    for slot in range(3):
        hardware.nic(slot, up=slot != 1)
    assert ("h1", "expect.rails", "bnxt_re1") in findings_of(report_of({"h1": hardware}, expect="rails=3"))
