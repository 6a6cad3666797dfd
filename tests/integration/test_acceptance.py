"""Soaks, cabling and the sheet, on lab hosts."""

import json
import os
import signal
import time

import pytest

from lab.cluster import ROOT
from lab.fabric import RAILS
from lab.faults import faulty_torch, kill_host, leader_of
from lab.launchers import torchrun
from lab.lldp import start_lldp
from lab.playbook import Result, preflight, start, tool

matrix = pytest.mark.matrix
ACCEPT = {"playbook": ROOT / "playbooks/accept.yml", "env": {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}}
SOAKING = "soak: 0 s of "


def soak_of(result):
    (soak,) = result.report["soak"].values()
    return soak


@pytest.mark.matrix
def test_swapped_cables_are_named_and_a_nic_that_slows_in_the_soak_too(new_lab, assert_nothing_left):
    lab = new_lab(5)
    lab.fabric.swap_cables("h5")
    run = start(lab, preflight_soak="16s", preflight_tests="rail")
    run.wait_for(SOAKING)
    lab.fabric.slow("h2", "rail1", 0.5)
    result = run.finish()
    assert result.not_good() == {"h2": "bad", "h5": "bad"}
    assert result.failures("h5") == [("rail.swapped", "rail0"), ("rail.swapped", "rail1")]
    assert "swap the cables of rail0 and rail1" in result.said("h5")
    assert (result.failures("h2"), " of the soak: rail1 " in result.said("h2")) == ([("rail.slow", "rail1")], True)
    assert [name for name, host in soak_of(result)["hosts"].items() if host["is_set_aside"]] == ["h2"]
    assert (result.report["hosts"]["h1"]["tests"], result.report["output_errors"]) == (["gemm", "rail", "soak"], [])
    assert_nothing_left(lab)


@matrix
def test_two_hosts_cannot_tell_whose_cables_are_swapped(new_lab):
    lab = new_lab(2)
    lab.fabric.swap_cables("h2")
    result = preflight(lab)
    assert (result.not_good(), result.failures()) == (
        {"h1": "suspect", "h2": "suspect"},
        [("rail.unresolved", "rails")],
    )


@matrix
def test_lldp_names_the_port_and_is_held_against_the_plan(new_lab):
    lab = new_lab(4)
    cables = {(host, rail): (f"leaf{rail[-1]}.dc", f"Ethernet1/{host[1]}") for host in lab.names for rail in RAILS}
    plan = "".join(f"{h.upper()};{r};{s.upper()[:5]};Eth1/{p[-1]}\r\n\r\n" for (h, r), (s, p) in cables.items())
    (lab.folder / "plan.csv").write_text(f"Row 7;;;\r\nHost;NIC;Switch;Port\r\n{plan}", "utf-8-sig")
    start_lldp(lab, {**cables, ("h4", "rail0"): ("leaf0.dc", "Ethernet1/40")})
    lab.fabric.slow("h2", "rail1", 0.5)
    result = preflight(lab, preflight_cabling=str(lab.folder / "plan.csv"))
    assert result.not_good() == {"h2": "bad", "h4": "bad"}
    assert "It is cabled to leaf1.dc port Ethernet1/2." in result.said("h2")
    assert "rail0 is cabled to leaf0.dc port Ethernet1/40; the plan says LEAF0 port Eth1/4." in result.said("h4")
    assert tool("anonymize", lab.folder / "user").code == 0
    copies = [path for path in (lab.folder / "user/reports/anonymized").glob("*/*.*") if path.is_file()]
    assert copies
    assert [path.name for path in copies if "leaf0" in path.read_text().lower()] == []


@matrix
def test_a_nic_that_slows_as_the_soak_ends_is_confirmed_and_a_flap_has_its_time(new_lab):
    lab = new_lab(4)
    run = start(lab, preflight_soak="12s", preflight_tests="rail")
    run.wait_for(SOAKING)
    time.sleep(3)
    lab.fabric.flap(["h1"], "rail0")
    time.sleep(8)
    lab.fabric.slow("h3", "rail1", 0.6)
    result = run.finish()
    assert (result.not_good(), result.failures("h3")) == ({"h1": "bad", "h3": "bad"}, [("rail.slow", "rail1")])
    assert "The first sign came after" in result.said("h1")


@matrix
def test_one_wrong_product_ends_a_hosts_soak_and_payloads_run_in_its_cycles(new_lab):
    lab = new_lab(3)
    lab.write_inventory(h2=faulty_torch("one wrong product"))
    payloads = [{"name": "count", "run": f"echo >> {lab.shared}/$(uname -n)"}]
    result = preflight(lab, preflight_soak="20s", preflight_tests="rail", preflight_payloads=payloads)
    assert (result.not_good(), result.failures("h2")) == ({"h2": "bad"}, [("values.wrong", "cpu")])
    assert len((lab.shared / "h1").read_text()) > 2


@matrix
def test_a_soak_outlasts_five_leaders_while_another_group_goes_on(new_lab, assert_nothing_left):
    lab = new_lab(8)
    lab.write_inventory(**{name: {"preflight_group": "b" if name == "h8" else "a"} for name in lab.names})
    run = start(lab, "-v", preflight_soak="40s", preflight_tests="rail", preflight_host_timeout_s=6)
    lost = []
    for _ in range(5):
        run.wait_for("group “a”, soak: ")
        lost.append(leader_of(lab, but=[*lost, "h8"]))
        kill_host(lab, lost[-1])
        run.wait_for("launching again")
    result = run.finish()
    assert result.not_good() == dict.fromkeys(lost, "unreachable")
    assert [(soak["leaders"], soak["is_done"]) for soak in result.report["soak"].values()] == [(6, True), (1, True)]
    assert_nothing_left(lab)


@matrix
def test_a_soak_outlasts_a_controller_that_is_cut_off(new_lab):
    away_s = int(os.environ.get("LAB_AWAY_S", "45"))
    lab = new_lab(3)
    run = start(lab, preflight_soak=f"{away_s + 20}s", preflight_tests="rail")
    run.wait_for(SOAKING)
    lab.fabric.run("ip address del 198.18.0.1/24 dev mgmt")
    time.sleep(away_s)
    lab.fabric.run("ip address add 198.18.0.1/24 dev mgmt")
    result = run.finish()
    assert (result.code, soak_of(result)["leaders"]) == (0, 1)
    assert "CPUs were busy for" in result.output


@matrix
def test_a_soak_has_a_report_so_far_and_ctrl_c_ends_it(new_lab, assert_nothing_left):
    lab = new_lab(2)
    run = start(lab, "-v", preflight_soak="40s", preflight_tests="rail", preflight_timeout_s=100)
    while "soak: 2" not in (line := run.process.stdout.readline()) or "soak: 2 s" in line:
        assert line
    so_far = json.loads((lab.folder / "user/reports/latest/report.json").read_text())
    assert (so_far["passed"], [soak["cycles"] > 1 for soak in so_far["soak"].values()]) == (False, [True])
    os.killpg(run.process.pid, signal.SIGINT)
    result = run.finish()
    assert result.not_good() == {"h1": "untested", "h2": "untested"}
    assert "of a soak of 40 s: the run was interrupted" in result.said("h1")
    assert_nothing_left(lab)


@matrix
def test_a_direct_launch_soaks(new_lab):
    lab = new_lab(2)
    assert tool("payload", lab.shared).code == 0
    flags = ["--rails=rail0,rail1", "--soak=8s", "--tests=rail"]
    result = Result(*torchrun(lab, lab.names, flags=flags), "", lab.shared / "reports/latest", 0)
    assert (result.code, soak_of(result)["is_done"]) == (0, True)


@matrix
def test_a_repaired_host_is_added_to_the_sheet(new_lab):
    lab = new_lab(4)
    lab.fabric.slow("h4", "rail0", 0.5)
    agreed = {"allreduce_gb_per_s": {"2": 0.001}, "versions": {"torch": ">=2.7"}}
    brief = {"preflight_tests": "rail,allreduce", "preflight_sizes_mb": 2, **ACCEPT}
    first = preflight(lab, preflight_soak="6s", preflight_expect=agreed, preflight_exports="pdf", **brief)
    earlier = first.folder.resolve()
    assert "<h1>Not accepted: 1 host not good (h4)." in (earlier / "acceptance.html").read_text()
    assert (first.report["output_errors"], (earlier / "acceptance.pdf").read_bytes()[:4]) == ([], b"%PDF")
    lab.fabric.slow("h4", "rail0", 1)
    second = preflight(lab, "--limit=h3,h4", preflight_amend=str(earlier), **brief)
    sheet = (second.folder / "acceptance.html").read_text()
    headline = "<h1>Only partly accepted: no fault is open on 4 hosts. Not run: memory, rdma, alltoall, "
    assert (second.code, headline in sheet, "passed since" in sheet) == (0, True, True)
    assert soak_of(second)["planned_s"] == 6
