"""Today's GPUs: each sign of a fault, each design that is none, and each remedy."""

import json
import shutil

import pytest

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, not_good, nvidia_xml, report_of, said

FIRST, SECOND = "0000:14:00.0", "0000:24:00.0"
SOUND = "<gpu_recovery_action>None</gpu_recovery_action>"
JOB = "<processes><process_info><pid>7</pid><type>C</type><process_name>train</process_name></process_info></processes>"


def tag(path, text):
    for name in reversed(path.split("/")):
        text = f"<{name}>{text}</{name}>"
    return text


def errors(count):
    return tag("ecc_errors/volatile/dram_uncorrectable", count)


def slowed(reason):
    return tag(f"clocks_event_reasons/clocks_event_reason_{reason}", "Active")


def xid(code, text="an error", place=""):
    return f"NVRM: Xid (PCI:{SECOND[:-2]}{place}): {code}, {text}"


def amdgpu(text):
    return f"amdgpu {SECOND}: amdgpu: {text}"


@pytest.fixture
def host(tmp_path):
    def make(vendor="nvidia", xml="", links=("UU", "UU"), log=(), age_s=60):
        hardware = Hardware(tmp_path / str(len(list(tmp_path.iterdir()))))
        addresses = [hardware.gpu(slot, vendor) for slot in range(len(links))]
        status = "".join(
            f"GPU {n}: H100 (UUID: GPU-{n})\n"
            + "".join(f" Link {at}: {'25 GB/s' if state == 'U' else '<inactive>'}\n" for at, state in enumerate(states))
            for n, states in enumerate(links)
        )
        hardware.tool("nvidia-smi", {"-q": nvidia_xml(addresses, gpu1=xml), "nvlink": status})
        hardware.kernel_log(*log, age_s=age_s)
        return hardware

    return make


def checks(*hosts, **settings):
    report = report_of({f"h{n}": each for n, each in enumerate(hosts, 1)}, **settings)
    return {(name, check) for name, check, _ in findings_of(report)}


@pytest.mark.parametrize(
    ("xml", "check"),
    [
        (tag("ecc_errors/aggregate/sram_threshold_exceeded", "Yes"), "gpu.remap"),
        (tag("ecc_errors/unrepairable_memory", "Yes"), "gpu.remap"),
        (tag("ecc_errors/channel_repair_pending", "Yes"), "gpu.reset"),
        (tag("ecc_errors/tpc_repair_pending", "Yes"), "gpu.reset"),
        (tag("gpu_reset_status/drain_and_reset_recommended", "Yes"), "gpu.reset"),
        (tag("remapped_rows/row_remapper_histogram/row_remapper_histogram_none", "1 bank(s)"), "gpu.wear"),
        (tag("fabric/state", "In Progress"), "gpu.fabric"),
        (tag("fabric", tag("state", "Completed") + tag("status", "Insufficient Resources")), "gpu.fabric"),
        (tag("fabric/health/summary", "Limited Capacity"), "gpu.fabric"),
        (tag("fabric/health/bandwidth", "Degraded"), "gpu.fabric"),
        (tag("fabric/health/route_unhealthy", "True"), "gpu.fabric"),
        (tag("fabric/health/incorrect_configuration", "Incorrect Sysguid"), "gpu.fabric"),
        (tag("fabric/health/route_recovery_in_progress", "True"), "gpu.fabric_warning"),
        (tag("temperature/gpu_temp", "GPU requires reset"), "gpu.lost"),
        (tag("gpu_power_readings/average_power_draw", "Unknown Error"), "gpu.unreadable"),
        (JOB + slowed("hw_power_brake_slowdown"), "gpu.throttled"),
        (JOB + slowed("sw_thermal_slowdown"), "gpu.hot"),
        (JOB + slowed("sw_power_cap"), None),
        (tag("fabric/health/summary", "Healthy") + tag("serial", "Insufficient Permissions"), None),
    ],
)
def test_a_field_of_nvidia_smi(host, xml, check):
    assert checks(host(xml=xml), allow_busy=True) == ({("h1", check)} if check else set())


@pytest.mark.parametrize(
    ("vendor", "words", "verdict"),
    [
        ("nvidia", "Failed to initialize NVML: Unknown Error", "suspect"),
        ("nvidia", "WARNING: infoROM is corrupted", "suspect"),
        ("nvidia", "Failed to initialize NVML: Driver/library version mismatch", "bad"),
        ("nvidia", "Failed to initialize NVML: Insufficient Permissions", "good"),
        ("amd", "ERROR:root:Drivers not loaded (amdgpu, amd_hsmp drivers not found in modules)", "bad"),
        ("amd", "AMDSMI_STATUS_UNEXPECTED_DATA", "suspect"),
        ("amd", "User is missing the following required groups: render", "good"),
    ],
)
def test_a_tool_that_fails_passes_only_for_want_of_permission(host, vendor, words, verdict):
    hardware = host(vendor)
    hardware.tool(f"{vendor}-smi", {"-q": words, "list": words}, code=255)
    found = report_of({"h1": hardware})["hosts"]["h1"]
    assert found["verdict"] == verdict
    assert any(words in item["reason"] for item in found["not_run"])


@pytest.mark.parametrize("is_stored_by_an_older_release", [False, True])
def test_a_tools_failure_counts_however_we_word_it(host, is_stored_by_an_older_release):
    hardware = host()
    hardware.tool("nvidia-smi", {"-q": "GPU is lost"}, code=15)
    facts = facts_of(hardware)
    (probe,) = (item for item in facts["not_run"] if item["probe"] == "gpu_health")
    if is_stored_by_an_older_release:
        del probe["tool_failed"]
    else:
        probe["reason"] = "nvidia-smi answered: GPU is lost"
    assert checks(facts) == {("h1", "gpu.lost")}


@pytest.mark.parametrize(
    ("log", "before", "after"),
    [
        ([xid(119)], tag("gpu_recovery_action", "Reset"), SOUND),
        ([xid(149, "NETIR Fatal XC0")], tag("gpu_recovery_action", "Reset"), SOUND),
        ([xid(48), xid(171), xid(63)], errors(1), errors(0)),
        ([xid(95, place=" GPU-I:05")], errors(1), errors(0) + SOUND),
        ([], tag("remapped_rows/remapped_row_pending", "Yes"), tag("remapped_rows/remapped_row_pending", "No")),
        ([], tag("ecc_errors/tpc_repair_pending", "Yes"), SOUND),
        ([], tag("fabric/state", "In Progress"), tag("fabric/state", "Completed")),
    ],
)
def test_a_reset_clears_what_asks_for_one_and_age_does_not(host, log, before, after):
    assert not_good(report_of({"h1": host(xml=before, log=log, age_s=400000)})) == {"h1": "bad"}
    assert not_good(report_of({"h1": host(xml=after, log=log)})) == {}


@pytest.mark.parametrize(("code", "xml"), [(79, SOUND), (151, SOUND), (119, errors(0))])
def test_what_a_reset_is_not_seen_to_clear_asks_for_a_reboot_which_does(host, code, xml):
    (found,) = report_of({"h1": host(xml=xml, log=[xid(code)], age_s=400000)})["hosts"]["h1"]["findings"]
    assert (found["check"], found["remedy"].split(".")[0]) == ("kernel.gpu", "Reboot")
    assert checks(host(xml=xml)) == set()


@pytest.mark.parametrize(
    ("log", "check"),
    [
        ([amdgpu("GPU reset begin!"), amdgpu("GPU reset(1) succeeded!")], "kernel.warning"),
        ([amdgpu("GPU reset(1) succeeded!"), amdgpu("GPU reset begin!"), amdgpu("GPU reset(2) failed")], "kernel.gpu"),
        ([amdgpu("uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!")], "kernel.gpu"),
        ([amdgpu("socket: 1, die: 0, 2 new deferred hardware errors detected in umc block")], "kernel.warning"),
        ([amdgpu("Saved bad pages 128 reaches threshold value 128")], "kernel.gpu"),
        ([xid(94, place=" GPU-I:05")], "kernel.warning"),
        ([xid(119), "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64"], "kernel.warning"),
        (["watchdog: BUG: soft lockup - CPU#3 stuck for 900s! [ksoftirqd/3:30]"], "kernel.stuck"),
    ],
)
def test_a_line_of_the_kernel_log(host, log, check):
    assert checks(host("amd", log=log)) == {("h1", check)}


def test_a_reset_that_succeeds_during_the_run_still_convicts(host):
    log = facts_of(host("amd", log=[amdgpu("GPU reset begin!"), amdgpu("GPU reset(1) succeeded!")]))["kernel_log"]
    assert checks(host("amd"), after={"h1": {"kernel_log": log}}) == {("h1", "kernel.gpu")}


@pytest.mark.parametrize(("counts", "check"), [("ue: 3\nce: 0\nde: 0", "gpu.ecc"), ("ue: 0\nce: 9\nde: 1", "gpu.wear")])
def test_aca_files_are_read_also_without_the_kfd_topology(host, counts, check):
    hardware = host("amd")
    hardware.write(hardware.pci(1, 1) / "ras", aca_umc=counts)
    shutil.rmtree(hardware.root / "sys/class/kfd")
    assert checks(hardware) == {("h1", check)}


def test_a_source_of_facts_that_is_absent_is_listed_in_words(host):
    hardware = host("amd")
    hardware.nic(0)
    shutil.rmtree(hardware.pci(1, 1) / "ras")
    (hardware.root / "dev/kmsg").unlink()
    reasons = {item["probe"]: item["reason"] for item in facts_of(hardware)["not_run"]}
    assert reasons["gpu_errors"] == "the driver shows no counts of ECC errors for 1 GPU"
    assert {"acs", "kernel_log", "qos", "optics"} <= reasons.keys()
    assert "Errno" not in str(reasons)


@pytest.mark.parametrize("wrap", [lambda gpus: gpus, lambda gpus: {"gpu_data": gpus}], ids=["ROCm 6", "ROCm 7"])
@pytest.mark.parametrize(
    ("answer", "check"),
    [
        ({"ecc": {"total_uncorrectable_count": 2, "total_deferred_count": "N/A"}}, "gpu.ecc"),
        ({"ecc": "N/A", "throttle": {"prochot_violation_status": "ACTIVE"}}, "gpu.throttled"),
        ({"link_status": ["D", "X"]}, "gpu.links"),
        ({"throttle": {"ppt_violation_status": "ACTIVE"}, "link_status": ["U", "X"]}, None),
    ],
)
def test_amd_smi(host, wrap, answer, check):
    hardware = host("amd")
    listed, answers = [{"gpu": 0, "bdf": FIRST}, {"gpu": 1, "bdf": SECOND}], [{"gpu": 0}, {"gpu": 1, **answer}]
    hardware.program("amd-smi", {"list*": json.dumps(listed), "*": json.dumps(wrap(answers))})
    assert checks(hardware) == ({("h1", check)} if check else set())


def test_what_is_lower_in_one_place_on_every_host_is_by_design(host):
    hosts = [host(links=("UU", "UU", "--")) for _ in range(3)]
    for hardware in hosts:
        hardware.write(hardware.pci(2, 1), current_link_width=8, max_link_width=8)
    assert (checks(*hosts), checks(hosts[0])) == (set(), set())
    hosts[1].write(hosts[1].pci(2, 1), current_link_width=4)
    assert checks(*hosts, host(links=("U-", "UU", "--"))) >= {("h2", "gpu.pcie"), ("h4", "gpu.links")}


def test_a_broken_majority_sets_no_norm_for_links(host):
    report = report_of({"h1": host(), "h2": host(links=("--", "--")), "h3": host(links=("--", "--"))})
    assert {name for name, _, _ in findings_of(report)} == {"h2", "h3"}
    assert "has 0 NVLinks up; others of its group have 2" in said(report)
    assert checks(host(xml=tag("fabric/state", "Completed"), links=("--", "--"))) == {("h1", "gpu.links")}
