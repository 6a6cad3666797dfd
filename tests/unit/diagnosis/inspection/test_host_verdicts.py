"""Made-up hosts, through the real probes to their verdicts."""

import os
import shutil

import pytest

from lab.hardware import Hardware
from unit.hosts import facts_of, findings_of, machines, not_good, report_of


def test_healthy_hosts_have_their_rails_found_and_nothing_else(tmp_path):
    report = report_of(machines(tmp_path, 3, gpus="amd"))
    assert (report["passed"], findings_of(report)) == (True, set())
    host = report["hosts"]["h2"]
    assert host["group"] == "mi300x-broadcom-ethernet"
    assert [rail["name"] for rail in host["rails"]] == [f"bnxt_re{index}" for index in range(8)]
    assert [rail["gpu"] for rail in host["rails"]] == [gpu["pci"] for gpu in host["facts"]["gpus"]]


def test_a_rail_that_is_down_or_missing_convicts_its_host(tmp_path):
    hosts = machines(tmp_path, 4)
    hosts["h1"].set_state("bnxt_re3", up=False)
    (hosts["h4"].root / "sys/class/infiniband/bnxt_re0").unlink()
    report = report_of(hosts)
    assert findings_of(report) == {("h1", "rail.down", "bnxt_re3"), ("h4", "rail.missing", "bnxt_re0")}
    assert not_good(report) == {"h1": "bad", "h4": "bad"}


def test_rails_line_up_across_hosts_whose_names_differ(tmp_path):
    hosts = machines(tmp_path, 2, rails=3)
    hosts["h3"] = Hardware(tmp_path / "h3", 3)
    for slot, name in enumerate(["rocep9", "rocep10", "roce_a"]):
        hosts["h3"].nic(slot, name=name, up=slot != 1)
    report = report_of(hosts)
    assert findings_of(report) == {("h3", "rail.down", "rocep10")}
    assert [rail["label"] for rail in report["hosts"]["h3"]["rails"]] == ["bnxt_re0", "bnxt_re1", "bnxt_re2"]


def test_a_rail_that_is_down_everywhere_convicts_no_host(tmp_path):
    hosts = machines(tmp_path, 3)
    for hardware in hosts.values():
        hardware.set_state("bnxt_re1", up=False)
    report = report_of(hosts, rails="bnxt_re0,bnxt_re1")
    assert findings_of(report) == {(None, "rail.failed", "bnxt_re1")}
    assert set(not_good(report).values()) == {"suspect"}


def test_a_misspelt_rail_is_a_setting_not_a_fault(tmp_path):
    report = report_of(machines(tmp_path, 2), rails="bnxt_re0,bnxtre1")
    assert set(not_good(report).values()) == {"untested"}
    assert "Did you mean 'bnxt_re1'?" in report["findings"][0]["message"]


def test_a_host_is_held_to_what_is_expected_unless_the_check_is_skipped(tmp_path):
    hosts, expect = machines(tmp_path, 1, gpus="amd", rails=2, gbps=200), {"gpus": 8, "rails": 8, "rail_gbps": 400}
    assert findings_of(report_of(hosts, expect=expect)) == {
        ("h1", "expect.gpus", "gpus"),
        ("h1", "expect.rails", "rails"),
        (None, "setup.all_hosts", "expect.rail_gbps"),
    }
    checks = {"expect.gpus", "expect.rails", "expect.rail_gbps"}
    skipped = report_of(hosts, expect=expect, skip_checks=sorted(checks))
    assert (skipped["passed"], skipped["hosts"]["h1"]["skipped_checks"]) == (True, sorted(checks))


def test_kinds_of_host_form_groups_and_one_that_lacks_parts_fails_in_its_own(tmp_path):
    hosts = machines(tmp_path, 3, gpus="amd")
    hosts |= {f"a{n}": Hardware(tmp_path / f"a{n}", 10 + n).fill("pensando", gpus="amd") for n in (1, 2)}
    for slot in range(8):
        shutil.rmtree((hosts["h3"].root / f"sys/bus/pci/devices/0000:{0x10 * (slot + 1) + 4:02x}:00.0").resolve())
    report = report_of(hosts)
    assert report["hosts"]["h3"]["group"] == report["hosts"]["h1"]["group"] != report["hosts"]["a1"]["group"]
    assert findings_of(report) == {("h3", "expect.gpus", "gpus")}


def test_a_busy_host_is_untested(tmp_path):
    hosts = machines(tmp_path, 3, gpus="amd")
    hosts["h1"].write("proc/77", cmdline=b"/usr/bin/python3\0-u\0/opt/bin/torchrun\0train.py\0")
    hosts["h2"].write("sys/class/kfd/kfd/proc/78", vram_1=2**30)
    hosts["h3"].write("sys/class/kfd/kfd/proc/79", vram_1=0)  # a monitoring agent
    hosts["h3"].write("proc/80", cmdline=b"vim\0torchrun\0")
    assert not_good(report_of(hosts)) == {"h1": "untested", "h2": "untested"}
    assert report_of(hosts, allow_busy=True)["passed"]


def test_a_nic_probe_that_hangs_makes_its_host_suspect(tmp_path):
    hosts = machines(tmp_path, 2)
    stuck = hosts["h1"].root / hosts["h1"].port("bnxt_re2") / "state"
    stuck.unlink()
    os.mkfifo(stuck)
    report = report_of({"h1": facts_of(hosts["h1"], timeout_s=2), "h2": hosts["h2"]})
    stuck.write_text("")  # lets the probe's thread end
    assert not_good(report) == {"h1": "suspect"}
    assert ("h1", "probe.hung", "rdma") in findings_of(report)


def test_a_down_nic_on_a_routed_fabric_convicts_no_rack_mate(tmp_path):
    hosts = machines(tmp_path, 6)
    for number, host in enumerate(hosts.values()):
        for slot in range(8):
            address = f"::ffff:10.{number // 3}.{slot}.{number + 1}"
            host.set_gids(f"bnxt_re{slot}", ["fe80::1", address], f"enp{slot}")
    hosts["h1"].set_state("bnxt_re3", up=False)
    hosts["h6"].set_state("bnxt_re4", up=False)
    assert not_good(report_of(hosts)) == {"h1": "bad", "h6": "bad"}


@pytest.mark.parametrize(
    ("down", "declared", "findings"),
    [
        (1, {}, {(None, "rail.failed", "bnxt_re0")}),
        (1, {"rails": 7}, set()),
        (4, {}, {(None, "rail.uneven", None)}),
    ],
)
def test_rails_that_are_down_on_every_host(tmp_path, down, declared, findings):
    hosts = machines(tmp_path, 2, gpus="amd")
    for host in hosts.values():
        for slot in range(down):
            host.set_state(f"bnxt_re{slot}", up=False)
    assert {item for item in findings_of(report_of(hosts, expect=declared)) if item[0] is None} == findings


def test_a_gpu_of_another_vendor_is_not_counted(tmp_path):
    host = Hardware(tmp_path)
    host.gpu(0, "amd")
    host.gpu(1, "nvidia")
    assert [gpu["vendor"] for gpu in facts_of(host)["gpus"]] == ["nvidia"]


def test_hosts_whose_rails_are_all_down_do_not_pass_on_their_front_end_ports(tmp_path):
    hosts = machines(tmp_path, 2, gpus="amd", up=False)
    report = report_of(hosts)
    assert (report["passed"], not_good(report)) == (False, {"h1": "suspect", "h2": "suspect"})
    assert report_of(hosts, rails="front0")["passed"]
