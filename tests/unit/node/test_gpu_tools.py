"""What the GPU vendors' tools print, in forms that we know and in forms that we do not."""

import json

import pytest

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, not_good, nvidia_xml, report_of, said

GPUS = ["0000:14:00.0", "0000:24:00.0"]
LISTED = json.dumps([{"gpu": index, "bdf": address} for index, address in enumerate(GPUS)], indent=4)
RACK, NO_RACK = "5c1b7a42-0d3e-4f6a-9b8c-2e7d1f0a3b64", "00000000-0000-0000-0000-000000000000"


def machine(folder, vendor):
    hardware = Hardware(folder)
    for slot in range(2):
        hardware.gpu(slot, vendor)
    return hardware


def probes_not_run(report):
    return {item["probe"] for item in report["hosts"]["h1"]["not_run"]}


def test_amd_smi_lists_nics_in_documents_of_their_own(tmp_path):
    hardware = machine(tmp_path, "amd")
    nics = json.dumps([{"ai_nic": 0, "bdf": "0000:09:00.0"}], indent=4)
    errors = json.dumps({"gpu_data": [{"gpu": 1, "ecc": {"total_uncorrectable_count": 2}}]})
    hardware.program("amd-smi", {"list*": f"{LISTED}\n{nics}\n[]", "metric --ecc*": errors})
    assert findings_of(report_of({"h1": hardware})) == {("h1", "gpu.ecc", GPUS[1])}


@pytest.mark.parametrize("words", ["", "GPU: 0\n    BDF: 0000:14:00.0", '[{"gpu": 0', '{"devices": []}', "<gpus/>"])
@pytest.mark.parametrize(("vendor", "probe"), [("amd", "amd_smi"), ("nvidia", "gpu_health")])
def test_a_form_that_we_cannot_read_is_a_check_that_did_not_run(tmp_path, vendor, probe, words):
    hardware = machine(tmp_path, vendor)
    hardware.program(f"{vendor}-smi", {"*": words})
    report = report_of({"h1": hardware})
    assert (report["passed"], probe in probes_not_run(report)) == (True, True)


@pytest.mark.parametrize(
    ("vendor", "words"),
    [
        ("amd", '{"error": "Unexpected data", "code": -1}'),
        ("amd", "Error LibraryError - AMDSMI_STATUS_UNEXPECTED_DATA"),
        ("nvidia", "Failed to initialize NVML: Unknown Error"),
        ("nvidia", "<nvidia_smi_log><attached_gpus>0</attached_gpus></nvidia_smi_log>"),
        ("nvidia", "<nvidia_smi_log>\n<gpu>\nUnable to determine the device handle for GPU1: Unknown Error"),
        ("nvidia", f"Unable to determine the device handle for GPU2: Unknown Error\n{nvidia_xml(GPUS)}"),
    ],
)
def test_a_tool_that_reports_a_failure_does_not_pass_by_its_exit_code(tmp_path, vendor, words):
    hardware = machine(tmp_path, vendor)
    hardware.program(f"{vendor}-smi", {"*": words})
    assert not report_of({"h1": hardware})["passed"]


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_nor_does_one_that_reports_it_only_on_stderr(tmp_path, vendor):
    hardware = machine(tmp_path, vendor)
    hardware.program(f"{vendor}-smi", {})
    (hardware.root / f"usr/bin/{vendor}-smi").write_text("#!/bin/sh\necho 'ERROR: Unable to get devices' >&2\n")
    assert not report_of({"h1": hardware})["passed"]


def test_a_gpu_that_the_tool_may_not_ask_is_not_lost(tmp_path):
    hardware = machine(tmp_path, "nvidia")
    words = "Unable to determine the device handle for GPU0: Insufficient Permissions"
    hardware.tool("nvidia-smi", {"-q": words}, code=255)
    assert not_good(report_of({"h1": hardware})) == {"h1": "untested"}


def test_a_list_of_verbs_devices_in_another_form_hides_no_nic(tmp_path):
    hardware = Hardware(tmp_path).fill(rails=2)
    hardware.tool("ibv_devices", {"": "device  node GUID  ports\nbnxt_re0  0000000000000001  1"})
    report = report_of({"h1": hardware})
    assert (report["passed"], "verbs" in probes_not_run(report)) == (True, True)


@pytest.mark.parametrize("count", [1, 3])
def test_a_step_without_gpus_is_the_fault_of_the_setup(tmp_path, count):
    hardware = machine(tmp_path, "nvidia")
    hardware.tool("nvidia-smi", {"-q": "No devices were found"}, code=6)
    hosts = dict.fromkeys([f"h{number}" for number in range(1, count + 1)], facts_of(hardware))
    report = report_of(hosts)
    assert not_good(report) == dict.fromkeys(hosts, "untested")
    assert len(findings_of(report)) == 1


@pytest.mark.parametrize(
    ("mask", "check"),
    [
        ("0,1", "gpu.driver"),
        ("GPU-a,GPU-b", "gpu.driver"),
        ("0", "setup.gpus"),
        ("", "setup.gpus"),
        ("all", "setup.gpus"),
    ],
)
def test_a_mask_excuses_a_missing_gpu_only_if_it_may_hide_one(tmp_path, monkeypatch, mask, check):
    sound, short = machine(tmp_path / "1", "nvidia"), machine(tmp_path / "2", "nvidia")
    sound.tool("nvidia-smi", {"-q": nvidia_xml(GPUS)})
    short.tool("nvidia-smi", {"-q": nvidia_xml(GPUS[:1])})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert findings_of(report_of({"h1": sound, "h2": short})) == {("h2", check, GPUS[1])}


def test_an_amd_host_whose_step_has_no_gpus_is_untested_beside_one_that_has(tmp_path):
    sound, denied = machine(tmp_path / "1", "amd"), machine(tmp_path / "2", "amd")
    sound.program("amd-smi", {"list*": LISTED, "metric --ecc*": LISTED})
    denied.tool("amd-smi", {"list": "ERROR:root:Unable to detect any GPU devices, check amdgpu version"}, code=255)
    denied.link("dev/dri/renderD128", "nowhere")
    report = report_of({"h1": sound, "h2": denied})
    assert (not_good(report), findings_of(report, ("fail",))) == ({"h2": "untested"}, {("h2", "setup.gpus", "gpus")})


def test_a_gpu_that_this_process_may_not_open_is_withheld_and_not_lost(tmp_path):
    sound, denied = machine(tmp_path / "1", "nvidia"), machine(tmp_path / "2", "nvidia")
    sound.tool("nvidia-smi", {"-q": nvidia_xml(GPUS)})
    denied.tool("nvidia-smi", {"-q": nvidia_xml(GPUS[:1])})
    denied.link("dev/nvidia1", "nowhere")  # root may open any file that exists
    assert findings_of(report_of({"h1": sound, "h2": denied})) == {("h2", "setup.gpus", GPUS[1])}


def test_a_card_for_the_console_is_not_one_of_the_gpus(tmp_path):
    hardware = machine(tmp_path, "nvidia")
    hardware.function(3, 1, "0x10de", "0x1fb2", "nouveau", **{"class": "0x030000"})
    hardware.tool("nvidia-smi", {"-q": nvidia_xml(GPUS)})
    assert report_of({"h1": hardware})["passed"]


@pytest.mark.parametrize(
    ("fabric", "check"),
    [
        ("<state>Completed</state><status>NVML_SUCCESS</status>", None),
        ("<state>Trained</state>", "gpu.fabric_warning"),
        ("<health><bandwidth>Nominal</bandwidth></health>", "gpu.fabric_warning"),
    ],
)
def test_a_word_of_the_driver_that_we_do_not_know_convicts_nobody(tmp_path, fabric, check):
    hardware = machine(tmp_path, "nvidia")
    hardware.tool("nvidia-smi", {"-q": nvidia_xml(GPUS, gpu1=f"<fabric>{fabric}</fabric>")})
    report = report_of({"h1": hardware})
    assert (report["passed"], {found for _, found, _ in findings_of(report)}) == (True, {check} - {None})


def test_a_slowdown_without_a_cause_must_show_twice(tmp_path):
    hardware = machine(tmp_path, "nvidia")
    slowed = "<clocks_event_reasons><clocks_event_reason_hw_slowdown>Active</clocks_event_reason_hw_slowdown>"
    hardware.tool("nvidia-smi", {"-q": nvidia_xml(GPUS, gpu1=f"{slowed}</clocks_event_reasons>")})
    assert findings_of(report_of({"h1": hardware})) == {("h1", "gpu.throttled", GPUS[1])}
    folder = hardware.write("usr/share/nvidia-smi", later=nvidia_xml(GPUS))
    with (hardware.root / "usr/bin/nvidia-smi").open("w") as tool:
        tool.write(f'#!/bin/sh\ncd {folder}; cat "to$1" && cp later to-q\n')
    assert report_of({"h1": hardware})["passed"]


def test_an_uplink_that_is_narrow_above_every_gpu_is_by_design(tmp_path):
    hardware = machine(tmp_path, "amd")
    for slot in range(2):
        hardware.write(hardware.pci(slot, 1).parents[1], current_link_width=8)
    assert findings_of(report_of({"h1": hardware})) == set()
    for slot in range(2):
        hardware.write(hardware.pci(slot, 1), current_link_width=8)
    assert {check for _, check, _ in findings_of(report_of({"h1": hardware}))} == {"gpu.pcie_limit"}


@pytest.mark.parametrize(("rocm", "warns"), [("7.2.0", True), ("7.12.0", False)])
def test_rccl_takes_dma_buf_by_itself_from_rocm_7_12(tmp_path, rocm, warns):
    facts = facts_of(Hardware(tmp_path).fill(gpus="amd", rails=2))
    facts["system"].update(peer_memory=False, dma_buf=True)
    facts["versions"]["rocm"] = rocm
    assert ((None, "nccl.no_gpudirect", "peer memory") in findings_of(report_of({"h1": facts}))) == warns


def test_rccls_pxn_is_off_only_in_small_jobs(tmp_path):
    hosts = {f"h{n}": Hardware(tmp_path / str(n), n).fill(gpus="amd", rails=2) for n in (1, 2)}
    assert "a job of under 64 ranks" in said(report_of(hosts, env={"NCCL_PXN_DISABLE": None, "NCCL_CROSS_NIC": None}))
    assert said(report_of(hosts, env={"NCCL_PXN_DISABLE": None, "NCCL_CROSS_NIC": 0})) == ""


@pytest.fixture
def tray(tmp_path):
    def make(cluster=RACK, clique=7, imex=True, health=""):
        hardware = machine(tmp_path / str(len(list(tmp_path.iterdir()))), "nvidia")
        fabric = f"<state>Completed</state><cliqueId>{clique}</cliqueId><clusterUuid>{cluster}</clusterUuid>{health}"
        both = dict.fromkeys(("gpu0", "gpu1"), f"<fabric>{fabric}</fabric>")
        hardware.tool("nvidia-smi", {"-q": nvidia_xml(GPUS, **both)})
        if imex:
            hardware.write("dev/nvidia-caps-imex-channels", channel0="")
        return facts_of(hardware)

    return make


def rack(*trays):
    return {f"h{number}": facts for number, facts in enumerate(trays, 1)}


def test_a_rack_without_imex_channels_is_one_finding_about_the_setup(tray):
    hosts = rack(tray(imex=False), tray(imex=False))
    report = report_of(hosts)
    assert (findings_of(report), set(not_good(report).values())) == ({(None, "setup.imex", "IMEX")}, {"untested"})
    assert report_of(hosts, env={"NCCL_MNNVL_ENABLE": 0})["passed"]
    assert report_of(rack(tray(NO_RACK, imex=False), tray(NO_RACK, imex=False)))["passed"]


def test_a_tray_outside_its_racks_domain_or_clique_is_named(tray):
    assert not_good(report_of(rack(tray(), tray(), tray(NO_RACK)))) == {"h3": "bad"}
    assert findings_of(report_of(rack(tray(), tray(), tray(clique=8)))) == {
        ("h3", "gpu.fabric_warning", "fabric manager")
    }


def test_a_job_gets_the_trays_of_one_clique_unless_nccl_is_told_not_to_use_it(tray):
    split, whole = RACK, RACK.replace("5", "6")
    hosts = rack(tray(split, 1), tray(split, 2), tray(whole), tray(split, 3), tray(whole))
    assert report_of(hosts, min_good=2)["selected_hosts"] == ["h3", "h5"]
    for env in ({"NCCL_MNNVL_ENABLE": 0}, {"NCCL_CUMEM_ENABLE": 0}, {"NCCL_P2P_DISABLE": 1}):
        assert report_of(hosts, min_good=2, env=env)["selected_hosts"] == ["h1", "h2"]
    assert report_of(hosts, min_good=3, env={"NCCL_MNNVL_CLIQUE_ID": 9})["selected_hosts"] == ["h1", "h2", "h4"]


def test_what_a_whole_rack_says_of_its_fabric_condemns_none_of_its_trays(tray):
    other, degraded = RACK.replace("5", "6"), "<health><bandwidth>Degraded</bandwidth></health>"
    hosts = rack(tray(), tray(), tray(other, health=degraded), tray(other, health=degraded))
    assert not_good(report_of(hosts)) == {"h3": "untested", "h4": "untested"}
    assert not_good(report_of({**hosts, "h4": tray(other)})) == {"h3": "bad"}


def test_a_whole_rack_outside_any_domain_condemns_none_of_its_trays(tray):
    inside, outside = tray(), tray(NO_RACK)
    assert not_good(report_of(rack(*[inside] * 3, *[outside] * 3))) == dict.fromkeys(("h4", "h5", "h6"), "untested")
    assert not_good(report_of(rack(*[inside] * 6, *[outside] * 2))) == {"h7": "bad", "h8": "bad"}


def test_the_only_tray_of_its_rack_is_held_to_its_own_gpus(tray):
    lone = tray(RACK.replace("5", "6"))
    lone["gpu_health"][1]["fabric_faults"] = ["summary: Unhealthy"]
    assert not_good(report_of(rack(tray(), tray(), lone))) == {"h3": "bad"}


@pytest.mark.parametrize(("cluster", "on", "passes"), [(RACK, 2, True), (RACK, 0, False), (NO_RACK, 0, True)])
def test_a_rack_whose_collectives_went_over_the_nics_fails(tray, cluster, on, passes):
    hosts = rack(tray(cluster), tray(cluster))
    after = {name: {"nccl": {"mnnvl_on": on, "mnnvl_off": 2}} for name in hosts}
    assert report_of(hosts, after=after)["passed"] == passes


def test_a_rack_that_used_the_nics_only_once_fails_alone_and_no_tray_is_bad(tray):
    hosts = rack(tray(), tray(), tray(), *[tray(RACK.replace("5", "6"))] * 2)
    after = {name: {"nccl": {"mnnvl_on": 2, "mnnvl_off": 0, "domain_fallbacks": 0}} for name in hosts}
    after["h2"]["nccl"]["domain_fallbacks"] = 1
    report = report_of(hosts, after=after)
    assert not_good(report) == dict.fromkeys(("h1", "h2", "h3"), "suspect")
    assert f"Within the NVLink domain {RACK}.7, NCCL sent the collectives of h2 over the NICs" in said(report)
    assert report_of(hosts, after=after, env={"NCCL_MNNVL_ENABLE": 0})["passed"]
