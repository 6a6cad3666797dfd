"""Hosts as their makers build them: which ports are rails, and what their profiles ask for."""

import sys
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import perftest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.rails import host_rails
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.torch_builds import rocm_of
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.tools import Tools
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.torch_probe import torchs_rocm
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles import render as rendering
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._profiles.catalogue import gpu_limits, load_profile

from lab.hardware import Hardware
from simulation import Fabric, make_group, simulate
from unit.hosts import facts_by_name, facts_of, findings_of, layout_of, machines, not_good, report_of

EIGHT_RAILS = [f"mlx5_{slot}" for slot in range(8)]


def dgx(folder, number=1):
    """Its two storage ports are of the rails' model and rate, and share no PCIe switch with a GPU."""
    hardware = Hardware(folder, number)
    for slot in range(10):
        hardware.nic(slot, "mellanox", layer="InfiniBand")
    for slot in range(8):
        hardware.gpu(slot, "nvidia")
    return hardware


def p5(folder, number=1):
    """Four EFA devices of 100 Gb/s beside each GPU."""
    hardware = Hardware(folder, number)
    for slot in range(8):
        hardware.gpu(slot, "nvidia")
        for port in (0, 2, 3, 4):
            hardware.nic(slot, "amazon", gbps=100, layer="Unknown", port=port)
    return hardware


def rendered(facts, **options):
    return rendering.render("auto", facts, host_rails(facts), {}, **options)


def test_storage_ports_of_the_rails_own_model_are_not_rails(tmp_path):
    facts = facts_of(dgx(tmp_path))
    assert [rail.name for rail in host_rails(facts)] == EIGHT_RAILS
    assert rendered(facts).env["NCCL_IB_HCA"] == "=" + ",".join(f"{name}:1" for name in EIGHT_RAILS)


def test_a_storage_port_does_not_stand_in_for_a_rail_that_is_down_or_gone(tmp_path):
    hosts = {f"h{number}": dgx(tmp_path / str(number), number) for number in range(1, 6)}
    hosts["h1"].set_state("mlx5_3", up=False)
    (hosts["h2"].root / "sys/class/infiniband/mlx5_5").unlink()
    hosts["h3"].set_state("mlx5_9", up=False)
    report = report_of(hosts)
    assert findings_of(report, ["fail"]) == {("h1", "rail.down", "mlx5_3"), ("h2", "rail.missing", "mlx5_5")}
    assert [rail["name"] for rail in report["hosts"]["h3"]["rails"]] == EIGHT_RAILS


def test_a_front_end_port_of_the_rails_own_model_is_no_rail_even_beside_a_gpu(tmp_path):
    hardware = Hardware(tmp_path).fill(gpus="amd")
    hardware.nic(0, port=2, name="front")
    facts = facts_of(hardware)
    port = next(port for port in facts["rdma"] if port["device"] == "front")
    next(item for item in facts["interfaces"] if item["name"] == port["netdev"])["addresses"] = ["198.19.20.1"]
    facts["management"] = {"interface": port["netdev"], "address": "198.19.20.1"}
    assert [rail.name for rail in host_rails(facts)] == [f"bnxt_re{slot}" for slot in range(8)]


def test_ports_that_lie_beside_no_gpu_at_all_stay_rails(tmp_path):
    hardware = Hardware(tmp_path)
    for slot in range(4):
        hardware.gpu(slot, "nvidia")
        hardware.nic(slot + 4)
    assert len(host_rails(facts_of(hardware))) == 4


def test_efa_has_one_rail_for_each_gpu_at_the_summed_rate(tmp_path):
    hosts = {f"h{number}": p5(tmp_path / str(number), number) for number in range(1, 5)}
    facts = facts_by_name(hosts)
    assert not_good(report_of(facts)) == {}
    (group,) = layout_of({name: HostRecord({}, own) for name, own in facts.items()}).groups.values()
    rails = group.members[0].rails
    assert [(len(rail.devices), rail.rate_gbps) for rail in rails] == [(4, 400)] * 8
    assert len({rail.gpu for rail in rails}) == 8
    assert [rail.label for rail in rails] == [f"efa_{slot}" for slot in range(8)]

    one_of_four_lost = Fabric().set_nic("h2", rails[1].label, 0.75)
    assert simulate(group, one_of_four_lost).failures == [("rail.slow", rails[1].name, "h2")]
    a_quarter = Fabric(sends={(host, rail.label): 11 / 46 for host in hosts for rail in rails})
    assert {check for check, *_ in simulate(group, a_quarter).failures} == {"rail.failed"}


def test_efa_gets_its_libraries_and_perftest_its_transport(tmp_path):
    hardware = p5(tmp_path)
    hardware.write("opt/amazon/ofi-nccl/lib", **{"libnccl-net-ofi.so": ""})
    hardware.write("opt/amazon/efa/lib", **{"libfabric.so.1": ""})
    profile = rendered(facts_of(hardware))
    assert profile.env["LD_LIBRARY_PATH"] == "/opt/amazon/ofi-nccl/lib:/opt/amazon/efa/lib"
    assert (profile.env["NCCL_NET_PLUGIN"], profile.plugin) == ("ofi", "aws-ofi-nccl")
    words = " ".join(
        perftest.arguments("efa_0", 1, gid_index=None, traffic_class="104", tcp_port=1, vendor_id="0x1d0f")
    )
    assert "-c SRD" in words
    assert "--tclass" not in words


def test_broadcom_keeps_each_ring_on_one_rail(tmp_path):
    assert rendered(facts_of(Hardware(tmp_path).fill(gpus="amd"))).env["NCCL_CROSS_NIC"] == "0"


@pytest.fixture(scope="module")
def ainic(tmp_path_factory):
    return facts_by_name(machines(tmp_path_factory.mktemp("ainic"), 3, "pensando", gpus="amd"))


def with_rocm(facts, **versions):
    return {**facts, "versions": {**facts["versions"], **versions}}


@pytest.mark.parametrize(
    ("hosts", "torchs", "plugin", "built_in"),
    [
        ("7.2.1", "7.0.0", "librccl-anp.so", None),
        ("7.0.2", "7.2.1", None, "1"),
        ("7.0.2", None, "librccl-anp.so", None),
    ],
)
def test_ainic_follows_the_rocm_of_torch(ainic, hosts, torchs, plugin, built_in):
    probed = rendered(with_rocm(ainic["h1"], rocm=hosts, torch_rocm=torchs))
    built_later = rendered(with_rocm(ainic["h1"], rocm=hosts), torch_rocm=torchs)
    assert probed == built_later
    assert (probed.env.get("NCCL_NET_PLUGIN"), probed.env.get("RCCL_AINIC_ROCE")) == (plugin, built_in)


@pytest.mark.parametrize(
    ("torch", "rocm"),
    [
        ({"rocm": "7.2.2", "hip": "7.2.53211"}, "7.2.2"),
        ({"hip": "7.2.26015"}, "7.2.0"),
        ({"hip": "7.2.53211"}, "7.2.1"),
        ({"hip": "6.4.43482-0f2d60242"}, "6.4.0"),
        ({"hip": None}, None),
    ],
)
def test_the_rocm_of_a_torch_is_read_without_importing_it(tmp_path, torch, rocm):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('imported')")
    (tmp_path / "torch/version.py").write_text("".join(f"{name} = {value!r}\n" for name, value in torch.items()))
    assert torchs_rocm(Tools(tmp_path, 60), ["env", f"PYTHONPATH={tmp_path}", sys.executable]) == rocm_of(torch) == rocm


@pytest.mark.parametrize(
    ("networks", "failures"),
    [
        (["RCCL-ANP"] * 3, set()),
        (["RCCL-ANP", "IB", "RCCL-ANP"], {("h2", "nccl.plugin", "network plugin")}),
        (["IB"] * 3, {(None, "nccl.no_plugin", "network plugin")}),
    ],
)
def test_a_plugin_that_the_profile_asks_for_must_be_in_the_log(ainic, networks, failures):
    hosts = {name: with_rocm(facts, rocm="7.0.2") for name, facts in ainic.items()}
    after = {name: after_traffic(network) for name, network in zip(hosts, networks)}
    report = report_of(hosts, after=after)
    assert {item for item in findings_of(report, ["fail"]) if item[1] != "host.implicated"} == failures
    assert report["passed"] == (not failures)


def after_traffic(network):
    log = {"networks": [network], "nics": [], "channels": 8, "gpudirect_channels": 8, "warnings": []}
    return {"counters": {}, "kernel_log": [], "nccl": log, "failed_trials": 0}


def test_ainics_all_to_all_stays_small_and_its_remedy_names_the_known_hang(ainic):
    records = {name: HostRecord({}, facts, rendered(facts)) for name, facts in ainic.items()}
    (real,) = layout_of(records).groups.values()
    group = make_group(20, 8, gpus=True, alltoall_hosts=real.alltoall_hosts, alltoall_reason=real.alltoall_reason)
    for settings, most_hosts in (({"tests": ()}, 8), ({"tests": ("alltoall",), "level": "full"}, 4)):
        rounds = simulate(group, Fabric(), **settings).rounds
        assert max(len(trial.hosts) for trials in rounds for trial in trials if trial.test == "alltoall") == most_hosts
    hung = simulate(group, Fabric(collectives={"h3": "timeout"}), tests=("alltoall",))
    assert ["RCCL_CTS_OFFLOAD_ENABLED=0" in item.remedy for item in hung.findings if item.severity == "fail"] == [True]


@pytest.mark.parametrize("model", ["MI300X", "MI325X", "MI350X", "MI355X"])
def test_every_known_amd_gpu_has_a_limit(model):
    assert gpu_limits(f"AMD Instinct {model}")["memory"] > 5000


def test_auto_takes_the_most_specific_profile_whatever_its_name(tmp_path, monkeypatch):
    """Stands for a profile that is added later, and matches all of a vendor's NICs."""
    general = replace(load_profile("rdma"), name="a_vendor", match={"vendor_id": "0x15b3"})
    names = ["a_vendor", *rendering.built_in()]
    monkeypatch.setattr(rendering, "built_in", lambda: names)
    monkeypatch.setattr(rendering, "load_profile", lambda name: general if name == "a_vendor" else load_profile(name))
    assert rendered(facts_of(dgx(tmp_path))).name == "mellanox_ib"
