"""Agreed figures, the cabling plan, and what the leaves show."""

import copy
import json

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.expectations import EXPECT, meets
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import HostRecord
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.neighbours import parse_lldp
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rejudge import rejudge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.cabling_plan import read_plan
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.cabling import is_same_port
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report

from lab.hardware import Hardware
from simulation import Fabric
from simulation.cluster import facts_numbered, simulated_report, simulated_run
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
    assert report["criteria"][1]["worst"]["text"] == f"630 TFLOPS on GPU {GPU}"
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


def test_a_count_or_a_version_that_no_host_has_is_missed_and_condemns_none():
    hosts = {"h1": facts_numbered(1), "h2": facts_numbered(2)}
    report = report_of(hosts, expect={"gpus": 16})
    assert (statuses(report), set(not_good(report).values())) == ({"gpus": "missed"}, {"untested"})
    alone = report_of({"h1": hosts["h1"]}, expect={"versions": {"nic_firmware": ">=235.2"}})
    assert (statuses(alone), not_good(alone)) == ({"nic_firmware": "missed"}, {"h1": "suspect"})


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
        'host,nic,switch,port,note\nh9,r0,leaf,2,"two\nlines, here"\nport,switch,nic,host\nEth1/1,leaf,r0,h1\u200b\n',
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
        (b'h1,r0,leaf,1,"new cable\nh1,r1,leaf,2\n', "row 2 opens a quotation mark"),
        (b'h1,r0,leaf,1,"new cable\nh1,r1,leaf,2\nh1,r2,leaf,3,5"\n', "row 2 opens a quotation mark"),
        (b"h1,r0,leaf,1\nh01,r1,leaf,2\n", r"h01 in row 3 is no host of this run. Did you mean h1\?"),
        (b"h1,r0,leaf,1\nh[1-2],r1,leaf,2\n", "row 3 has 'h.1-2.' as its host"),
        (b"h1.rack2,r0,leaf,1\nh1.rack3,r1,leaf,2\n", "h1.rack2 in row 2 and h1.rack3 in row 3 may both be h1"),
        (b"host,nic,port,switch,Port\nh1,r0,1,leaf,2\n", "row 2 has two columns named port"),
        (b"note,host,nic,switch,port\nnew, h2,h1,r0,leaf,1\n", "row 3 has more cells than the header"),
        *((f"h1,r0,leaf,{date}\n".encode(), "the date") for date in ("2026-01-01", "01. Jan", "1. Mär", "46023")),
    ],
)
def test_a_mistake_in_the_plan_is_named(tmp_path, rows, words):
    (tmp_path / "plan").write_bytes(b"host,nic,switch,port\n" + rows)
    with pytest.raises(PreflightError, match=words):
        read_plan(str(tmp_path / "plan"), ["h1"])


def test_a_port_that_was_saved_with_decimals_is_its_number(tmp_path):
    (tmp_path / "plan").write_text("host;nic;switch;port\nh1;r0;leaf;12.0\nh1;r1;leaf;20,00\nh1;r2;leaf;1.1\n")
    assert [row["port"] for row in read_plan(str(tmp_path / "plan"), ["h1"])["h1"]] == ["12", "20", "1.1"]


def test_a_name_with_another_domain_is_another_host(tmp_path):
    (tmp_path / "plan").write_text("host,nic,switch,port\nn1.rack3,r0,far,9\nn1.rack2.dc,r0,near,1\n")
    assert read_plan(str(tmp_path / "plan"), ["n1.rack2"]) == {
        "n1.rack2": [{"nic": "r0", "switch": "near", "port": "1"}]
    }
    (tmp_path / "plan").write_text("host,nic,switch,port\nn1,r0,leaf,9\n")
    with pytest.raises(PreflightError, match=r"n1 in row 2 may be n1\.rack2 and n1\.rack3"):
        read_plan(str(tmp_path / "plan"), ["n1.rack2", "n1.rack3"])


def held_against_a_plan(tmp_path, *, rails=range(8), domain="", **variables):
    hosts, rows = {f"h{number}": copy.deepcopy(facts_numbered(number)) for number in (1, 2)}, []
    for name, facts in hosts.items():
        facts["neighbours"] = {f"enp{rail}": {"switch": f"leaf{rail}.a", "port": name[1]} for rail in range(8)}
        rows += [f"{name},bnxt_re{rail},leaf{rail}{domain},{name[1]}\n" for rail in rails]
    (tmp_path / "plan").write_text("".join(["host,nic,switch,port\n", *rows]))
    (tmp_path / "report.json").write_text(json.dumps(report_of(hosts, **variables)))
    return rejudge(tmp_path / "report.json", {"preflight_cabling": str(tmp_path / "plan")})[0]


@pytest.mark.parametrize(
    ("plan", "status", "text"),
    [
        ({}, "met", "8 cables"),
        ({"rails": range(1, 8)}, "not run", "the plan has no row for bnxt_re0"),
        ({"domain": ".b"}, "missed", "bnxt_re0 is cabled to leaf0.a port 1; the plan says leaf0.b port 1"),
    ],
)
def test_the_cabling_is_met_only_where_every_rail_is_as_planned(tmp_path, plan, status, text):
    report = held_against_a_plan(tmp_path, accept=True, soak=0, **plan)
    (cabling,) = report.criteria
    assert (cabling.status, cabling.worst.text, report.passed) == (status, text, status == "met")


def test_a_figure_that_some_parts_do_not_show_is_not_met():
    facts = copy.deepcopy(facts_numbered(1))
    facts["gpus"][1]["model"] = facts["rdma"][1]["firmware"] = facts["rdma"][1]["rate_gbps"] = None
    expect = {"gpu_model": "MI300X", "rail_gbps": 100, "versions": {"nic_firmware": ">=1"}}
    assert set(statuses(report_of({"h1": facts_numbered(1)}, expect=expect)).values()) == {"met"}
    assert set(statuses(report_of({"h1": facts}, expect=expect, rails="bnxt_re0,bnxt_re1")).values()) == {"not run"}


def test_a_criterion_is_not_met_while_a_host_was_not_inspected():
    expect = {"gpus": 8, "gemm_tflops": 100, "allreduce_gb_per_s": {"all": 100}, "versions": {"nic_firmware": ">=1"}}
    whole = simulated_run(3, expect=expect)
    absent = HostRecord(whole.records["h1"].settings, problems=(finding("host.unreachable", "h4", "No route."),))
    report = build_report(whole.run, {**whole.records, "h4": absent}, whole.measurements)
    assert [item.status for item in whole.criteria] == ["met"] * 4
    assert [(item.status, "h4" in item.worst.hosts) for item in report.criteria] == [("not run", True)] * 4


@pytest.mark.parametrize(
    ("typed", "met_by"),
    [
        ("550+", ["550.1", "560.35", "590"]),
        ("550.x +, <590", ["550.1", "560.35"]),
        (">535,<560", ["550.1"]),
        (">550.0,<550.2", ["550.1"]),
        ("!=550,!=560", ["535", "590"]),
        ("5.15.0-105", []),
        ("=550-580", []),
    ],
)
def test_a_version_is_read_as_it_is_meant(typed, met_by):
    conditions = EXPECT["versions"]({"gpu_driver": typed})["gpu_driver"]
    assert [version for version in ("535", "550.1", "560.35", "590") if meets(version, conditions)] == met_by


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("550-580", "Write >=550,<=580 for a range"),
        ("235.2..236.1", "Write >=235.2,<=236.1"),
        ("550,570", "a comma means 'and'"),
        (">=580,<550", "no version meets"),
        ("550-", "expected a version"),
    ],
)
def test_a_condition_that_would_be_misread_is_refused(typed, words):
    with pytest.raises(PreflightError, match=words):
        EXPECT["versions"]({"gpu_driver": typed})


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
