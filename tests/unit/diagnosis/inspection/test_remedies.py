"""Each remedy that names a reset or a reboot clears its finding, whatever traces of the fault outlast that."""

import copy
import re
import shutil

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import CHECKS

from lab.hardware import Hardware
from unit.hosts import facts_by_name, facts_of, findings_of, report_of, show_nvidia

RESTART = re.compile(r"\b(reset|reboot|power-cycle)\b", re.IGNORECASE)
GPU, NIC = "0000:34:00.0", "bnxt_re2"  # both in slot 2
RECOVERED = "<gpu_recovery_action>None</gpu_recovery_action>"


def worn(*, volatile=0, pending="No", banks_without_spares=0):
    """An NVIDIA GPU keeps its aggregate counts and its remapped rows for life."""
    return f"""{RECOVERED}
        <ecc_errors>
            <volatile><dram_uncorrectable>{volatile}</dram_uncorrectable></volatile>
            <aggregate><dram_uncorrectable>3</dram_uncorrectable></aggregate>
        </ecc_errors>
        <remapped_rows>
            <remapped_row_unc>3</remapped_row_unc>
            <remapped_row_pending>{pending}</remapped_row_pending>
            <row_remapper_histogram>
                <row_remapper_histogram_partial>1 bank(s)</row_remapper_histogram_partial>
                <row_remapper_histogram_none>{banks_without_spares} bank(s)</row_remapper_histogram_none>
            </row_remapper_histogram>
        </remapped_rows>"""


def machine(folder, vendor, number):
    """As after a boot, with all that its GPU keeps of an earlier fault. amdgpu keeps its retired pages."""
    hardware = Hardware(folder, number).fill(gpus=vendor)
    if vendor == "nvidia":
        show_nvidia(hardware, gpu2=worn())
    else:
        hardware.write(hardware.pci(2, 1) / "ras", gpu_vram_bad_pages="0x1 : 0x1000 : R")
    return hardware


def nvidia_says(xml):
    return lambda h: show_nvidia(h, gpu2=xml)


def amd_says(**files):
    return lambda h: h.write(h.pci(2, 1) / "ras", **files)


def logs(line):
    return lambda h: h.kernel_log(line)


def lose_a_gpu(hardware):
    (hardware.root / "sys/bus/pci/devices" / GPU).unlink()


FAULTS = [
    ("expect.gpus", "nvidia", lose_a_gpu),
    ("rdma.pcie", "amd", lambda h: h.write(h.pci(2), current_link_width=8)),
    ("rdma.history", "amd", lambda h: h.write(f"{h.port(NIC)}/counters", link_downed=255)),
    ("gpu.unreadable", "nvidia", nvidia_says("<serial>Unknown Error</serial>")),
    ("gpu.driver", "amd", lambda h: (h.pci(2, 1) / "driver").unlink()),
    ("gpu.lost", "nvidia", nvidia_says("<serial>GPU is lost</serial>")),
    ("gpu.ecc", "nvidia", nvidia_says(worn(volatile=1))),
    ("gpu.ecc", "amd", amd_says(umc_err_count="ue: 2\nce: 0")),
    ("gpu.wear", "amd", amd_says(aca_umc="ue: 0\nce: 0\nde: 1")),
    ("gpu.reset", "nvidia", nvidia_says(worn(pending="Yes"))),
    ("gpu.reset", "amd", amd_says(gpu_vram_bad_pages="0x1 : 0x1000 : P")),
    ("gpu.pcie", "amd", lambda h: h.write(h.pci(2, 1), current_link_width=4)),
    ("gpu.links", "amd", lambda h: shutil.rmtree(h.root / "sys/class/kfd/kfd/topology/nodes/2/io_links/5")),
    ("gpu.fabric", "nvidia", nvidia_says("<fabric><state>In Progress</state></fabric>")),
    ("kernel.gpu", "nvidia", logs(f"NVRM: Xid (PCI:{GPU[:-2]}): 79, GPU has fallen off the bus.")),
    ("kernel.nic", "amd", logs("bnxt_en 0000:33:00.0 enp2: FW STALL Detected")),
    ("kernel.stuck", "amd", logs("watchdog: BUG: soft lockup - CPU#3 stuck for 900s! [ksoftirqd/3:30]")),
]
MOUNT = {"mount_point": "/data", "mount_source": "filer:/data", "type": "nfs", "kind": "network", "state": "answers"}
STUCK = {"pid": 7, "program": "train", "waits_in": None, "killed": False}
# What the running kernel or driver holds, of which a boot leaves no trace.
OF_THE_RUNNING_SYSTEM = {
    "mount.dead": {"mounts": [{**MOUNT, "state": "hung"}]},
    "disk.hung": {"mounts": [MOUNT, {**MOUNT, "mount_point": "/scratch", "kind": "disk", "state": "hung"}]},
    "process.stuck": {"stuck_processes": [STUCK]},
    "process.unkillable": {"stuck_processes": [{**STUCK, "killed": True}]},
    "gpu.held": {"held_gpus": [{"pci": GPU, "pid": 7, "program": "train", "why": "gone"}]},
    "kernel.unusual": {
        "driver_complaints": [{"wording": "0", "devices": [GPU], "lines": 1, "age_s": 9, "excerpt": "?"}]
    },
}
TESTED_APART = {"probe.hung", "gpu.few_links", "gpu.peer_access", "gpu.unusable"}  # the last in test_startup.py
ONLY_MENTIONS_ONE = {"rdma.qos"}


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    return {
        vendor: facts_by_name({f"h{n}": machine(tmp_path_factory.mktemp(vendor), vendor, n) for n in (1, 2, 3)})
        for vendor in ("amd", "nvidia")
    }


def remedies(hosts):
    return {item["check"]: item["remedy"] for item in report_of(hosts)["hosts"]["h3"]["findings"]}


def test_no_remedy_is_left_out():
    asking = {name for name, check in CHECKS.items() if RESTART.search(check.remedy)} - ONLY_MENTIONS_ONE
    assert asking == {check for check, _, _ in FAULTS} | OF_THE_RUNNING_SYSTEM.keys() | TESTED_APART


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_what_outlasts_a_boot_is_no_finding(booted, vendor):
    assert findings_of(report_of(booted[vendor])) == set()


@pytest.mark.parametrize(("check", "vendor", "spoil"), FAULTS, ids=[f"{check} {vendor}" for check, vendor, _ in FAULTS])
def test_a_fault_in_what_a_boot_renews_asks_for_one(tmp_path, booted, check, vendor, spoil):
    faulty = machine(tmp_path, vendor, 3)
    spoil(faulty)
    assert RESTART.search(remedies({**booted[vendor], "h3": faulty})[check])


@pytest.mark.parametrize("check", OF_THE_RUNNING_SYSTEM)
def test_what_is_stuck_in_the_running_system_asks_for_a_boot(booted, check):
    hosts = {name: {**facts, "mounts": [MOUNT], "driver_complaints": []} for name, facts in booted["amd"].items()}
    hosts["h3"].update(OF_THE_RUNNING_SYSTEM[check])
    assert RESTART.search(remedies(hosts)[check])


def test_gpus_that_reach_no_other_ask_for_a_boot(booted):
    hosts = copy.deepcopy(booted["nvidia"])
    for name, facts in hosts.items():
        for gpu in facts["gpu_health"]:
            gpu["peers_reached"] = 0 if name == "h3" else 7
    assert RESTART.search(remedies(hosts)["gpu.peer_access"])


def test_a_tool_that_hangs_asks_for_a_boot(tmp_path, booted):
    faulty = machine(tmp_path, "nvidia", 3)
    (faulty.root / "usr/bin/nvidia-smi").write_text("#!/bin/sh\nexec sleep 60\n")
    assert RESTART.search(remedies({**booted["nvidia"], "h3": facts_of(faulty, timeout_s=2)})["probe.hung"])


def test_links_that_most_hosts_lack_ask_for_a_boot(tmp_path, booted):
    faulty = {f"h{n}": machine(tmp_path / str(n), "nvidia", n) for n in (2, 3)}
    for hardware in faulty.values():
        show_nvidia(hardware, links=(10,) * 8)
    assert RESTART.search(remedies({**booted["nvidia"], **faulty})["gpu.few_links"])


def test_no_boot_is_asked_for_where_it_gives_no_spare_row_back(tmp_path):
    hardware = machine(tmp_path, "nvidia", 3)
    show_nvidia(hardware, gpu2=worn(banks_without_spares=1))
    assert not RESTART.search(remedies({"h3": hardware})["gpu.wear"])


def test_a_reset_of_the_gpus_is_not_offered_for_a_switchs_error_which_it_leaves(tmp_path):
    hardware = machine(tmp_path, "nvidia", 3)
    hardware.kernel_log("nvidia-nvswitch1: SXid (PCI:0000:c2:00.0): 20034, Fatal, Link 28 LTSSM Fault Up")
    assert "not for an SXid" in remedies({"h3": hardware})["kernel.gpu"]
