"""Mounts, disks, memory, cores and processes: each fault beside its healthy look-alike, through the real readers."""

import copy
import os
import shutil
import threading
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import mounts, probing
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.tools import Tools

from lab.hardware import Hardware
from simulation.cluster import facts_numbered
from unit.hosts import facts_of, findings_of, not_good, nvidia_xml, report_of, said

GIB_IN_KB = 2**20
ROOT_DISK = "/dev/nvme0n1p2 / ext4 rw,errors=remount-ro"
DATA = "filer:/data /data nfs4 rw,hard"
SCRATCH = "/dev/md0 /scratch xfs"


def server(folder, number, *, mounted=(ROOT_DISK, DATA), fstab=(), gib=2048, cores=8, threads=2, product="X1"):
    host = Hardware(folder / f"h{number}", number)
    host.write("proc/self", mounts="\n".join(f"{line} 0 0" for line in mounted))
    host.write("etc", fstab="\n".join(["# <file system> <mount point> <type> <options>", *fstab]))
    host.write("proc", meminfo=f"MemTotal: {int(gib * GIB_IN_KB)} kB\nHardwareCorrupted: 0 kB")
    host.write("proc/2", comm="kthreadd")
    host.write("sys/class/dmi/id", product_name=product)
    for cpu in range(cores * threads):
        siblings = ",".join(str(cpu % cores + cores * thread) for thread in range(threads))
        host.write(f"sys/devices/system/cpu/cpu{cpu}/topology", thread_siblings_list=siblings)
    return host


def beside_peers(folder, odd, **options):
    """The report of h3 and two usual hosts."""
    hosts = {f"h{number}": server(folder, number, **options) for number in (1, 2)}
    return report_of({**hosts, "h3": facts_of(odd, timeout_s=1)})


def of_h3(*findings):
    return {("h3", *item) for item in findings}


AUTOFS = "/etc/auto.proj /proj autofs rw,indirect"


@pytest.mark.parametrize(
    ("on_peers", "on_h3", "found"),
    [
        ([DATA], [], [("mount.missing", "/data")]),
        ([r"10.0.0.1@o2ib:/fs /my\040data lustre rw"], [], [("mount.missing", "/my data")]),
        ([AUTOFS], [], [("mount.missing", "/proj")]),
        ([AUTOFS, "filer:/a /proj/a nfs rw"], [AUTOFS], []),
        (["systemd-1 /data autofs rw,direct", DATA], ["systemd-1 /data autofs rw,direct"], []),
        ([DATA, "filer:/data/inner /data/inner nfs4 rw"], [DATA], []),
        ([DATA], ["10.0.0.7:/data /data nfs4 rw"], []),
        (["[fd00::4:3]:/data /data nfs4 rw"], [], []),  # h3 is the server
        (["filer:/pv /var/lib/kubelet/pods/1/volumes/pv nfs4 rw"], [], []),
        (["me@there: /home/me/there fuse.sshfs rw,user_id=1000"], [], []),
        ([], [DATA], []),
    ],
)
def test_a_missing_mount(tmp_path, on_peers, on_h3, found):
    odd = server(tmp_path, 3, mounted=[ROOT_DISK, *on_h3])
    assert findings_of(beside_peers(tmp_path, odd, mounted=[ROOT_DISK, *on_peers])) == of_h3(*found)


@pytest.mark.parametrize(("options", "verdicts"), [("defaults", {"h2": "bad"}), ("noauto", {})])
def test_of_two_hosts_only_fstab_tells_that_a_mount_is_missing(tmp_path, options, verdicts):
    lacking = server(tmp_path, 2, mounted=[ROOT_DISK], fstab=[f"filer:/data /data/ nfs4 {options} 0 0"])
    assert not_good(report_of({"h1": server(tmp_path, 1), "h2": lacking})) == verdicts


def with_mounts(tmp_path, states):
    """By host, the states of /data and /home. None leaves the mount out."""
    usual = facts_of(server(tmp_path, 1, mounted=[DATA, "filer:/home /home nfs rw"]))
    hosts = {}
    for number, own in enumerate(states, 1):
        facts = hosts[f"h{number}"] = copy.deepcopy(usual)
        facts["mounts"] = [{**mount, "state": state} for mount, state in zip(facts["mounts"], own) if state]
    return hosts


@pytest.mark.parametrize(
    ("states", "verdicts"),
    [
        ([("answers", "answers"), ("hung", "answers")], {"h2": "bad"}),
        ([("hung", "answers"), ("hung", "hung")], {"h1": "untested", "h2": "bad"}),
        ([("hung", "answers")] * 2 + [("answers", "answers")], {"h1": "untested", "h2": "untested"}),
        ([("hung", "answers")] * 2 + [(None, "answers")], {"h1": "untested", "h2": "untested"}),
        ([("hung", "answers")], {"h1": "untested"}),
    ],
)
def test_a_hung_mount_is_the_hosts_fault_only_where_its_server_answers_the_others(tmp_path, states, verdicts):
    report = report_of(with_mounts(tmp_path, states))
    assert (not_good(report), report["passed"]) == (verdicts, False)


def test_what_a_hung_server_has_made_stuck_does_not_count_against_the_host(tmp_path):
    hosts = with_mounts(tmp_path, [("hung", "answers")] * 3)
    hosts["h2"]["stuck_processes"] = [{"pid": 7, "program": "ls", "waits_in": None, "killed": True}]
    assert findings_of(report_of(hosts)) == {(None, "setup.all_hosts", "mount.dead")}


def test_no_search_path_leads_a_tool_into_a_hung_mount(tmp_path, monkeypatch):
    (tmp_path / "home").symlink_to("/nfs/homes")
    (tmp_path / "opt").mkdir()
    (tmp_path / "opt/cuda").symlink_to("../home/cuda")
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/cuda/lib:/usr/lib:/nfs:/nfs2:/loop")
    monkeypatch.setenv("HOME", "/home/me")
    environment = Tools(tmp_path, 1, ("/nfs",)).environment()
    assert (environment["LD_LIBRARY_PATH"], environment["HOME"]) == ("/usr/lib:/nfs2:/loop", "/")
    assert not mounts.leads_into(Path("/"), "/nfs", ())


def test_a_child_gives_its_answer_or_its_error_and_is_left_behind_in_time():
    assert probing.in_a_child(os.getppid, 20) == os.getpid()
    with pytest.raises(PreflightError, match="division by zero"):
        probing.in_a_child(lambda: 1 / 0, 20)
    with pytest.raises(PreflightError, match="died"):
        probing.in_a_child(lambda: os._exit(1), 20)
    with pytest.raises(PreflightError, match="did not end"):
        probing.in_a_child(threading.Event().wait, 0.1)


@pytest.mark.parametrize(
    ("of_the_mount", "of_the_file_system", "fstab", "on_peers", "found"),
    [
        ("rw", "ro", "defaults", "rw", "disk.failed"),
        ("rw", "ro", None, "rw", "disk.read_only"),
        ("rw", "ro", None, "ro", None),  # a container's view of the host's image
        ("rw", "rw,emergency_ro", None, "rw", "disk.failed"),
        ("ro", "ro", "defaults", "rw", "disk.read_only"),
        ("ro", "ro", None, "rw", "disk.read_only"),
        ("ro", "ro", "ro,noatime", "rw", None),
        ("ro", "rw", "defaults", "rw", None),
        ("ro", "ro", None, "ro", None),
    ],
)
def test_a_read_only_disk(tmp_path, of_the_mount, of_the_file_system, fstab, on_peers, found):
    shown = "ro" if of_the_mount == "ro" else of_the_file_system
    images = ["/dev/loop0 /snap/core squashfs ro", "/dev/loop1 /images/a ext4 ro"]
    planned = [f"{SCRATCH} {fstab} 0 0"] if fstab else []
    odd = server(tmp_path, 3, mounted=[ROOT_DISK, f"{SCRATCH} {shown}", *images], fstab=planned)
    odd.write("proc/self", mountinfo=f"40 1 9:0 / /scratch {of_the_mount} shared:1 - xfs /dev/md0 {of_the_file_system}")
    report = beside_peers(tmp_path, odd, mounted=[ROOT_DISK, f"{SCRATCH} {on_peers}"])
    assert findings_of(report) == of_h3(*[(found, "/scratch")] * bool(found))


@pytest.mark.parametrize(
    ("state", "warning", "found"),
    [
        ("live", "4", "disk.failed"),
        ("live", '{"value": 9, "ro": 1}', "disk.failed"),
        ("dead", "0", "disk.failed"),
        ("live", "2", "disk.hot"),
        ("live", "0", None),
        ("resetting", "0", None),
    ],
)
def test_an_nvme_drive(tmp_path, state, warning, found):
    odd = server(tmp_path, 3)
    odd.write("sys/class/nvme/nvme0", state=state, transport="pcie")
    odd.write("sys/class/nvme/nvme1", state="dead", transport="tcp")
    odd.tool("nvme", {"smart-log": f'{{"critical_warning": {warning}, "percent_used": 99}}'})
    report = beside_peers(tmp_path, odd)
    assert findings_of(report) == of_h3(*[(found, "nvme0")] * bool(found))
    assert report["hosts"]["h3"]["not_run"] == []


def test_a_drives_warnings_are_not_run_without_root_and_only_where_there_is_a_drive(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    odd = server(tmp_path, 3)
    odd.write("sys/class/nvme/nvme0", state="live")
    odd.tool("nvme", {"smart-log": "/dev/nvme0: Permission denied"}, code=1)
    report = beside_peers(tmp_path, odd)
    (gap,) = report["hosts"]["h3"]["not_run"]
    assert (report["passed"], gap["probe"], "only root" in gap["reason"]) == (True, "disk_warnings", True)
    assert report["hosts"]["h1"]["not_run"] == []


@pytest.mark.parametrize(
    ("build", "found"),
    [
        ({"gib": 2048 - 64}, [("memory.missing", "main memory")]),
        ({"cores": 4}, [("cpu.missing", "cores")]),
        ({"gib": 2048 - 4.5}, []),
        ({"threads": 1}, []),
        ({"gib": 4096, "cores": 16}, []),
        ({"gib": 1024, "cores": 4, "product": "X0"}, []),
    ],
)
def test_less_memory_or_fewer_cores(tmp_path, build, found):
    assert findings_of(beside_peers(tmp_path, server(tmp_path, 3, **build))) == of_h3(*found)


def test_hosts_that_were_bought_with_less_memory_are_not_bad(tmp_path):
    hosts = {f"h{number}": server(tmp_path, number, gib=1024 if number > 3 else 2048) for number in range(1, 6)}
    assert findings_of(report_of(hosts)) == {(name, "host.smaller", "main memory") for name in ("h4", "h5")}


def test_neither_the_gpus_memory_nor_a_containers_share_is_main_memory(tmp_path):
    grace = server(tmp_path, 1, gib=2048 + 184)
    grace.write("sys/devices/system/node/node0", cpulist="0-15", meminfo=f"Node 0 MemTotal: {2048 * GIB_IN_KB} kB")
    grace.write("sys/devices/system/node/node2", cpulist="", meminfo=f"Node 2 MemTotal: {184 * GIB_IN_KB} kB")
    container = server(tmp_path, 2, gib=64, mounted=["lxcfs /proc/meminfo fuse.lxcfs rw"])
    assert [facts_of(host)["capacity"]["memory_bytes"] for host in (grace, container)] == [2**41, None]


@pytest.mark.parametrize(
    ("uncorrected", "retired_kb", "found"),
    [(2, 8, [("memory.errors", "main memory")]), (0, 8, [("memory.retired", "main memory")]), (0, 0, [])],
)
def test_errors_of_main_memory(tmp_path, uncorrected, retired_kb, found):
    odd = server(tmp_path, 3)
    odd.write("proc", meminfo=f"MemTotal: {2048 * GIB_IN_KB} kB\nHardwareCorrupted: {retired_kb} kB")
    odd.write("sys/devices/system/edac/mc/mc1", ue_count=uncorrected, ce_count=917)
    odd.write("sys/devices/system/edac/mc/mc1/dimm0", dimm_ue_count=uncorrected, dimm_label="CPU1_DIMM_A1")
    report = beside_peers(tmp_path, odd)
    assert (findings_of(report), "in CPU1_DIMM_A1." in said(report)) == (of_h3(*found), bool(uncorrected))


def test_an_error_of_main_memory_that_only_the_kernel_log_shows(tmp_path):
    odd = server(tmp_path, 3)
    odd.gpu(0)
    odd.kernel_log("mce: Uncorrected hardware memory error in user-access at 3f8a1c000", "EDAC MC0: 1 CE memory error")
    assert findings_of(report_of({"h3": odd})) == of_h3(("kernel.ram", "main memory"))


def process(host, pid, state, *, parent=1, killed=False, switches=5, thread=None, **files):
    def status(state):
        return (
            f"Name:\ttrain\nState:\t{state} (a word)\nPPid:\t{parent}\nThreads:\t{2 if thread else 1}\n"
            f"SigPnd:\t{0:016x}\nShdPnd:\t{0x100 * killed:016x}\nvoluntary_ctxt_switches:\t{switches}"
        )

    host.write(f"proc/{pid}", **{"status": status(state), "comm": "train", **files})
    if thread:
        host.write(f"proc/{pid}/task/{pid + 1}", status=status(thread))


@pytest.mark.parametrize(
    ("how", "verdicts"),
    [
        ({"state": "D"}, {"h3": "suspect"}),
        ({"state": "S", "thread": "D"}, {"h3": "suspect"}),
        ({"state": "D", "killed": True}, {"h3": "bad"}),
        ({"state": "Z", "thread": "D"}, {"h3": "bad"}),
        ({"state": "Z"}, {}),
        ({"state": "D", "parent": 2}, {}),
        ({"state": "D", "cgroup": "5:freezer:/paused"}, {}),
    ],
)
def test_a_stuck_process(tmp_path, how, verdicts):
    odd = server(tmp_path, 3)
    odd.write("sys/fs/cgroup/freezer/paused", **{"freezer.state": "FROZEN"})
    process(odd, 70, **how)
    if verdicts:
        os.mkfifo(odd.root / "proc/70/cmdline")  # which a stuck process keeps locked
    assert not_good(beside_peers(tmp_path, odd)) == verdicts


def test_a_process_that_is_in_state_d_at_every_look_but_wakes_is_not_stuck(tmp_path):
    odd = server(tmp_path, 3)
    process(odd, 70, "D")
    threading.Timer(0.5, process, (odd, 70, "D"), {"switches": 6}).start()
    assert facts_of(odd)["stuck_processes"] == []


def using_a_gpu(folder, vendor, *, listed=True, used_mib=70000, more=""):
    host = server(folder, 1)
    pci = host.gpu(0, vendor)
    if vendor == "nvidia":
        user = "<process_info><pid>70</pid><type>C</type><process_name>train</process_name></process_info>" * listed
        inside = f"<fb_memory_usage><used>{used_mib} MiB</used></fb_memory_usage><processes>{user}</processes>{more}"
        host.tool("nvidia-smi", {"-q": nvidia_xml([pci], gpu0=inside), "nvlink": ""})
    else:
        host.write(host.pci(0, 1), mem_info_vram_used=used_mib * 2**20)
        host.write("sys/class/kfd/kfd/proc/70", vram_1=used_mib * 2**20 * listed)
    return host


def checks_of(host):
    return {check for _, check, _ in findings_of(report_of({"h1": facts_of(host, timeout_s=1)}))}


IN_A_JOB = {"state": "S", "cgroup": "0::/system.slice/slurmstepd.scope/job_41/step_0/user/task_0"}


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
@pytest.mark.parametrize(
    ("holder", "running_job", "check"),
    [
        (None, None, "gpu.held"),
        ({"state": "Z"}, None, "gpu.held"),
        (IN_A_JOB, None, "gpu.held"),
        (IN_A_JOB, 41, "host.busy"),
        ({"state": "S"}, None, "host.busy"),  # as under nohup
    ],
)
def test_a_gpu_that_a_dead_job_holds(tmp_path, vendor, holder, running_job, check):
    host = using_a_gpu(tmp_path, vendor)
    if holder:
        process(host, 70, **holder)
    if running_job:
        process(host, 60, "S", comm="slurmstepd", cmdline=f"slurmstepd: [{running_job}.0]")
    assert checks_of(host) == {check}


@pytest.mark.parametrize(
    ("vendor", "how", "checks"),
    [
        ("nvidia", {}, {"gpu.held"}),
        ("amd", {}, {"gpu.held"}),
        ("amd", {"used_mib": 285}, set()),
        ("nvidia", {"more": "<c2c_mode>Enabled</c2c_mode>"}, set()),
    ],
)
def test_gpu_memory_that_belongs_to_no_process(tmp_path, vendor, how, checks):
    assert checks_of(using_a_gpu(tmp_path, vendor, listed=False, **how)) == checks


def test_a_container_cannot_tell_that_a_process_is_gone(tmp_path):
    host = using_a_gpu(tmp_path, "nvidia")
    shutil.rmtree(host.root / "proc/2")
    assert checks_of(host) == {"host.busy"}


def test_a_job_that_is_just_ending_is_only_busy(tmp_path):
    host = using_a_gpu(tmp_path, "nvidia")
    answer, idle = host.root / "usr/share/nvidia-smi/to-q", nvidia_xml([host.pci(0, 1).name])
    host.write("usr/bin", **{"nvidia-smi": f"#!/bin/sh\n[ $1 = -q ] || exit 1\ncat {answer}; echo '{idle}' >{answer}"})
    assert checks_of(host) == {"host.busy"}


def test_facts_of_an_earlier_release_are_judged_as_before(tmp_path):
    old = facts_of(server(tmp_path, 3, mounted=[ROOT_DISK], gib=1024))
    for fact in ("mounts", "disks", "stuck_processes", "held_gpus", "capacity", "pkeys", "driver_complaints"):
        del old[fact]
    assert findings_of(report_of({"h1": server(tmp_path, 1), "h2": server(tmp_path, 2), "h3": old})) == set()


def test_a_server_that_answers_another_group_shows_that_the_dead_mount_is_the_hosts(tmp_path):
    hosts = with_mounts(tmp_path, [("answers", "answers"), ("answers", "answers"), ("hung", "answers")])
    hosts["h3"]["gpus"] = facts_numbered(3)["gpus"]
    hosts["h1"]["gpus"] = hosts["h2"]["gpus"] = [{**gpu, "device_id": "0x75a3"} for gpu in hosts["h3"]["gpus"]]
    report = report_of(hosts)
    assert report["hosts"]["h3"]["group"] != report["hosts"]["h1"]["group"]
    assert not_good(report) == {"h3": "bad"}
