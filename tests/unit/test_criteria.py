"""Agreed figures, the cabling plan, and what the leaves show."""

import copy
import json

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.expectations import meets
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.neighbours import parse_lldp
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.cabling_plan import read_plan
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.cabling import is_same_port

from lab.hardware import Hardware
from simulation import Fabric
from simulation.cluster import facts_numbered, simulated_report
from unit.hosts import facts_of, findings_of, machines, not_good, report_of, said

GPU = "0000:24:00.0"


def statuses(report):
    return {item["name"]: item["status"] for item in report["criteria"]}


def test_each_figure_is_met_missed_or_not_run():
    expect = {"gpus": 8, "gemm_tflops": 650, "memory_gb_per_s": 3000, "allreduce_gb_per_s": 200, "max_temp_c": 85}
    expect["versions"] = {"nic_firmware": ">=1.2"}
    report = simulated_report(4, Fabric(gpus={("h2", GPU): 0.9}), expect=expect)
    assert findings_of(report) == {("h2", "expect.figure", GPU)}
    met = dict.fromkeys(("gpus", "memory_gb_per_s", "nic_firmware"), "met")
    assert statuses(report) == {**met, "gemm_tflops": "missed", "max_temp_c": "not run", "allreduce_gb_per_s": "met"}
    assert report["criteria"][1]["worst"]["text"] == f"630 TFLOPS on {GPU}"
    assert sum((m["test"], m["hosts"], m["component"]) == ("gemm", ["h2"], GPU) for m in report["measurements"]) == 3


@pytest.mark.parametrize(
    "expect",
    [{"gemm_tflops": 900}, {"allreduce_gb_per_s": {"all": 900}}, {"versions": {"nic_firmware": ">=235.2"}}],
)
def test_what_all_miss_fails_the_run_and_condemns_no_host(expect):
    report = simulated_report(3, expect=expect)
    assert ({item["check"] for item in report["findings"]}, set(not_good(report).values())) == (
        {"expect.group"},
        {"suspect"},
    )


def test_a_port_rate_that_cannot_be_read_is_named_as_such(tmp_path):
    hosts = machines(tmp_path, 1, rails=2)
    for file in [*tmp_path.rglob("rate"), *tmp_path.rglob("speed")]:
        file.unlink(missing_ok=True)
    report = report_of(hosts, expect={"rail_gbps": 400})
    assert statuses(report) == {"rail_gbps": "not run"}
    assert report["criteria"][0]["worst"]["text"] == "no driver shows a port's rate"


def test_a_figure_that_was_not_measured_fails_only_an_acceptance():
    given = {"expect": {"allreduce_gb_per_s": {8: 100}}, "level": "quick", "soak": 0}
    assert simulated_report(3, **given)["passed"]
    report = simulated_report(3, accept=True, **given)
    assert (report["passed"], findings_of(report)) == (False, {(None, "expect.not_measured", "allreduce_gb_per_s")})


@pytest.mark.parametrize(
    ("version", "conditions", "expected"),
    [
        ("235.10.1", ">=235.2", True),
        ("235.2.40", "235.2", True),
        ("235.20.0", "235.2", False),
        ("235.2", ">=235.2.1", False),
        ("570.86.15", ">=550, <580", True),
        ("1.117.1-a-42", ">=1.117.1-a-56", False),
        ("2.13.0+rocm7.2", "2.13.*", True),
    ],
)
def test_versions_compare_by_number(version, conditions, expected):
    assert meets(version, conditions) is expected


@pytest.mark.parametrize(
    "text",
    [
        "host,nic,switch,port\nh1,r0,leaf,Eth1/1\nother,r0,leaf,2\n",
        '\ufeffPlan, row 7\r\n\r\nRack;Port; NIC ;HOST;Switch\r\n;;;;\r\n7;"Eth1/1";r0;H1.dc.example;leaf\r\n',
        "sep=\t\nhost\tnic\tswitch\tport\nh1\tr0\tleaf\tEth1/1\nhost\tnic\tswitch\tport\nh1\tr0\tleaf\tEth1/1",
    ],
)
def test_a_plan_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "plan").write_text(text)
    assert read_plan(str(tmp_path / "plan"), ["h1"]) == {"h1": [{"nic": "r0", "switch": "leaf", "port": "Eth1/1"}]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (b"h1,r0,leaf\n", "row 2 has no port"),
        (b"h1,r0,leaf,1-Jan\n", "has become the date"),
        (b"h1,r0,leaf,1\nh1,r0,leaf,2\n", "rows 2 and 3 differ"),
        (b"h9,r0,leaf,1\n", "no row is about a host"),
        (b"h1,r0,B\xfcro,1\n", "CSV UTF-8"),
    ],
)
def test_a_mistake_in_the_plan_is_named(tmp_path, rows, words):
    (tmp_path / "plan").write_bytes(b"host,nic,switch,port\n" + rows)
    with pytest.raises(PreflightError, match=words):
        read_plan(str(tmp_path / "plan"), ["h1"])


def test_a_port_may_be_abbreviated():
    assert all(is_same_port(name, "Ethernet1/1") for name in ("Eth1/1", "et 1/01", "1/1", "ETHERNET1/1"))
    assert not any(is_same_port(name, "Ethernet1/1") for name in ("Eth1/10", "Eth1/1/1", "Eth11", "Management1/1"))


def test_a_port_that_goes_by_its_mac_is_named_by_its_description():
    port = {"id": [{"type": "mac", "value": "aa:bb:cc:00:00:01"}], "descr": [{"value": "swp7"}]}
    switch = {"name": "e0", "chassis": [{"name": [{"value": "leaf"}]}], "port": [port]}
    own_firmware = {"name": "e0", "chassis": [{"id": [{"value": "aa:bb"}]}], "port": [port]}
    output = json.dumps({"lldp": [{"interface": [switch, own_firmware]}]})
    assert parse_lldp(output) == {"e0": {"switch": "leaf", "port": "swp7"}}


def test_infiniband_names_a_switch_by_its_guid_where_it_has_only_the_factorys_name(tmp_path):
    hardware = Hardware(tmp_path).fill("mellanox", rails=2, layer="InfiniBand")
    about = "NodeType:....Switch\nGuid:.....0xb8\nLocalPort:......17"
    names = {"*_0 *desc*": "Quantum Mellanox Technologies", "*_1 *desc*": "MF0;leaf2:MQM8700/U1"}
    hardware.program("smpquery", {"*info*": about, **{key: f"Node Description:..{n}" for key, n in names.items()}})
    assert facts_of(hardware)["neighbours"] == {
        "mlx5_0:1": {"switch": "0xb8", "port": "17"},
        "mlx5_1:1": {"switch": "leaf2", "port": "17"},
    }


def cabled(leaf_of, **changes):
    hosts = {f"h{number}": copy.deepcopy(facts_numbered(number)) for number in range(1, 9)}
    for number, facts in enumerate(hosts.values()):
        leaves = {f"enp{rail}": leaf_of(number, rail) for rail in range(8)} | (changes if number == 1 else {})
        facts["neighbours"] = {name: {"switch": leaf, "port": str(number)} for name, leaf in leaves.items()}
    return report_of(hosts)


@pytest.mark.parametrize(
    ("leaf_of", "changes", "expected"),
    [
        (lambda host, rail: f"{host // 4}-{rail}", {}, set()),
        (lambda host, rail: f"{host // 4}", {}, set()),
        (lambda host, rail: f"{host}-{rail // 4}", {}, set()),
        (lambda host, rail: f"{host // 4}-{rail}", {"enp2": "1-2"}, {("cabling.leaf", 2)}),
        (lambda host, rail: f"{host // 4}", {"enp2": "1"}, {("cabling.leaf", 2)}),
        (lambda host, rail: f"0-{rail}", {"enp2": "0-3", "enp3": "0-2"}, {("rail.swapped", 2), ("rail.swapped", 3)}),
    ],
)
def test_a_nic_on_the_wrong_leaf_stands_out(leaf_of, changes, expected):
    report = cabled(leaf_of, **changes)
    assert findings_of(report) == {("h2", check, f"bnxt_re{rail}") for check, rail in expected}
    assert ("It is cabled to" in said(report)) == bool(expected)


def test_a_pair_does_not_stand_for_all_hosts_when_one_of_them_fails_later():
    def script(cluster):
        cluster.fabric.set_nic("h3", "bnxt_re1", 0.5)

    report = simulated_report(5, script=script, soak="5m", level="full", expect={"allreduce_gb_per_s": {"all": 100}})
    assert (not_good(report), len(report["criteria"][-1]["worst"]["hosts"])) == ({"h3": "bad"}, 5)
