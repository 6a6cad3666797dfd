"""The real leader's soak and its judge, on made-up hosts, and the readers of a GPU under load."""

import itertools
import json

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.soak import busy_shares
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.values import duration_s
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.gpus import read_gpus
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.nvidia import samples_in
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.telemetry import Sample, sample_gpus
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.tools import Tools
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rejudge import rejudge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.anonymous.package import write_package

from lab.hardware import Hardware
from simulation import Fabric
from simulation.cluster import simulated_report
from unit.hosts import as_stored, findings_of, not_good, nvidia_xml, said

GPU, NIC = "0000:24:00.0", "bnxt_re1"


def from_minute(minute, change, until=None, undo=None):
    def script(cluster):
        if cluster.at_s >= 60 * minute:
            (undo if until and cluster.at_s >= 60 * until else change)(cluster)

    return script


def nic_at(share):
    return lambda cluster: cluster.fabric.set_nic("h3", NIC, share)


def gpus_at(share, which=("h3", GPU)):
    return lambda cluster: cluster.gpu_shares.update({which: share})


def event(kind, count=1, hosts=("h3",)):
    said = {"kind": kind, "component": GPU, "count": count, "text": "did so"}
    return lambda cluster: cluster.events.update({host: [dict(said)] for host in hosts})


def soaked(script=lambda cluster: None, fabric=None, hosts=6, **variables):
    return simulated_report(hosts, fabric or Fabric(noise=0.02), script=script, soak="40m", **variables)


def test_warming_up_and_warmer_slots_are_no_fault():
    report = soaked(expect={"max_temp_c": 90})
    assert (report["passed"], findings_of(report)) == (True, set())
    assert min(busy_shares(report["soak"]["g"])) > 0.99


@pytest.mark.parametrize(
    ("script", "check", "part", "when"),
    [
        (from_minute(20, nic_at(0.7)), "rail.slow", NIC, "After 22 min"),
        (from_minute(39.5, nic_at(0.7)), "rail.slow", NIC, "After 40 min"),
        (from_minute(20, nic_at(0)), "rail.dead", NIC, "After 21 min"),
        (from_minute(20, gpus_at(0.75)), "soak.slow", GPU, "After 21 min"),
        (from_minute(20, event("wrong")), "values.wrong", GPU, "After 21 min"),
        (from_minute(20, event("overheated")), "soak.throttled", GPU, "After 21 min"),
        (from_minute(20, event("throttled")), "soak.throttled", GPU, "After 21 min"),
        (from_minute(20, event("uncorrected")), "gpu.ecc", GPU, "After 21 min"),
    ],
)
def test_a_fault_is_named_with_its_time_and_the_rest_go_on(script, check, part, when):
    report = soaked(script)
    assert (not_good(report), findings_of(report, ["fail"])) == ({"h3": "bad"}, {("h3", check, part)})
    assert when in said(report)
    assert report["soak"]["g"]["hosts"]["h1"]["held_s"] >= 2400


def test_a_gpu_is_held_to_its_own_start():
    def script(cluster):
        gpus_at(1.15 if cluster.at_s < 600 else 0.92)(cluster)

    assert findings_of(soaked(script), ["fail"]) == {("h3", "soak.slow", GPU)}


@pytest.mark.parametrize(
    "script",
    [from_minute(20, gpus_at(0.8, None)), from_minute(20, event("throttled", hosts=[f"h{n}" for n in range(1, 7)]))],
)
def test_what_befalls_all_hosts_condemns_none(script):
    report = soaked(script)
    assert (set(not_good(report).values()), "soak.group" in str(report["findings"])) == ({"suspect"}, True)


def test_heat_is_held_against_peers_and_the_agreed_figure():
    script = from_minute(10, lambda cluster: cluster.hotter_c.update({("h3", GPU): 20}))
    assert findings_of(soaked(script)) == {("h3", "soak.hot", GPU)}
    assert findings_of(soaked(script, expect={"max_temp_c": 90}), ["fail"]) == {("h3", "expect.max_temp_c", GPU)}


def test_a_short_dip_is_kept_and_only_warns():
    report = soaked(from_minute(20, nic_at(0.4), 21, nic_at(1)))
    assert (report["passed"], findings_of(report)) == (True, {(None, "soak.dips", "soak")})
    assert [round(dip["share"], 1) for dip in report["soak"]["g"]["hosts"]["h3"]["nics"][NIC]["dips"].values()] == [0.4]


def test_a_nic_that_dips_again_and_again_does_not_pass():
    shares = itertools.chain([1, 0.5, 1] * 11, itertools.repeat(1))
    report = soaked(lambda cluster: cluster.fabric.set_nic("h3", NIC, next(shares)))
    assert findings_of(report, ["fail"]) == {("h3", "soak.unsteady", NIC)}


@pytest.mark.parametrize("seed", range(3))
def test_narrow_uplinks_and_noise_condemn_nobody_and_keep_the_gpus_busy(seed):
    leaves = {f"h{number}": (number - 1) // 4 for number in range(1, 13)}
    report = soaked(fabric=Fabric(noise=0.03, dips=0.01, leaves=leaves, oversubscription=2, seed=seed), hosts=12)
    assert not_good(report) == {}
    assert min(busy_shares(report["soak"]["g"])) > 0.9


def test_a_host_that_dies_is_named_and_one_left_alone_has_no_result():
    def die(cluster):
        cluster.lost.add("h2")

    assert not_good(soaked(from_minute(5, die))) == {"h2": "unreachable"}
    assert not_good(soaked(from_minute(5, die), hosts=2)) == {"h1": "untested", "h2": "unreachable"}


def test_a_time_needs_its_unit():
    assert [duration_s(text) for text in ("90s", "30 Min", "1h30m", "1.5h", "3d", 0)] == [
        90,
        1800,
        5400,
        5400,
        259200,
        0,
    ]
    for wrong in (72, "72", "1:30", "-5m", "90d"):
        with pytest.raises(PreflightError):
            duration_s(wrong)


def test_both_of_nvidias_ways_to_give_the_shutdown_temperature():
    def temperature(**fields):
        return f"<temperature>{''.join(f'<gpu_{k}>{v}</gpu_{k}>' for k, v in fields.items())}</temperature>"

    older = temperature(temp="80 C", temp_tlimit="N/A", temp_max_threshold="92 C")
    newer = temperature(temp="88 C", temp_tlimit="-1 C", temp_max_tlimit_threshold="-8 C")
    newer += "<gpu_power_readings><instant_power_draw>690.5 W</instant_power_draw></gpu_power_readings>"
    samples = samples_in(nvidia_xml(["0000:01:00.0", "0000:02:00.0"], gpu0=older, gpu1=newer))
    assert list(samples.values()) == [Sample(80, 12), Sample(88, 7, 690.5)]


def test_an_amd_gpu_is_read_from_its_hottest_sensor(tmp_path):
    hardware = Hardware(tmp_path)
    pci = hardware.gpu(0)
    junction = {"temp2_input": 101000, "temp2_crit": 100000, "temp2_emergency": 110000}
    memory = {"temp3_input": 80000, "temp3_crit": 105000, "temp3_emergency": 115000}
    hardware.write(hardware.pci(0, 1) / "hwmon/hwmon3", **junction, **memory, power1_input=750_000_000)
    samples = sample_gpus(Tools(tmp_path, 5), read_gpus(tmp_path))
    assert samples == {pci: Sample(101, 9, 750, None, ["heat"], 0, 0)}


def test_a_stored_soak_is_judged_again_and_shared_without_its_names(tmp_path):
    names = ["kestrel1", "kestrel2", "h3", "kestrel4"]
    report = soaked(from_minute(20, nic_at(0.7)), hosts=names, accept=True, level="quick")
    (tmp_path / "report.json").write_text(json.dumps(report))
    again = as_stored(rejudge(tmp_path, {"preflight_expect": {"max_temp_c": 95}})[0])
    assert (findings_of(again), again["criteria"][0]["status"]) == (findings_of(report), "met")
    copy = write_package(tmp_path).folder
    assert (copy / "acceptance.html").exists()
    assert [path.name for path in copy.rglob("*.*") if "kestrel" in path.read_text()] == []


def test_devices_of_any_speed_are_compared():
    def script(cluster):
        cluster.gpu_shares.update({None: 1e-8, ("h3", GPU): 0.5e-8})

    assert findings_of(soaked(script), ["fail"]) == {("h3", "soak.slow", GPU)}
