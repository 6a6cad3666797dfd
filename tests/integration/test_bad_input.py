"""Mistakes and set-up failures: a non-zero exit that names the cause, and no host called bad."""

import sys

import pytest

from lab.cluster import ROOT
from lab.hardware import Hardware
from lab.playbook import Run, preflight

LOCAL = ROOT / "inventories/local"


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"preflight_rail": "rail0"}, "Did you mean 'preflight_rails'?"),
        ({"preflight_level": "quik"}, "Did you mean 'quick'?"),
        ({"preflight_tests": "alreduce"}, "Did you mean 'allreduce'?"),
        ({"preflight_profile": "ainc"}, "Did you mean 'ainic'?"),
        ({"preflight_report_dir": "/proc/reports"}, "cannot write to /proc/reports"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_host_is_touched(new_lab, variables, words):
    lab = new_lab(2)
    result = preflight(lab, **variables)
    assert result.code != 0
    assert words in result.output
    assert not (lab.folder / "cp").exists()  # ssh makes it on first use


@pytest.mark.parametrize(
    ("inventory", "flags"), [(None, []), ("no-such", []), ("empty", []), ("empty", ["--limit", "all"])]
)
def test_a_missing_or_empty_inventory_fails(tmp_path, inventory, flags):
    (tmp_path / "empty").write_text("[gpu]\n")
    result = Run(inventory, tmp_path, *flags).finish()
    assert result.code != 0
    assert "The inventory is missing or has no hosts" in result.output


def test_all_hosts_unreachable(new_lab):
    lab = new_lab(2)
    for host in lab.hosts.values():
        host.close()
    result = preflight(lab)
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(lab.names, "unreachable")
    assert "No route to host" in result.said("h1") or "timed out" in result.said("h1")


def test_each_failed_set_up_is_untested_and_the_others_are_measured(new_lab):
    lab = new_lab(7)
    (lab.shared / "no wheels").mkdir()
    gpu_host = Hardware(lab.folder / "gpu-host")
    gpu_host.gpu(0, "amd")
    gpu_host.install(lab.hosts["h5"])
    lab.write_inventory(
        h1={"preflight_python": "/no/such/python"},
        h2={"preflight_python": "/usr/bin/python3"},
        h3={"preflight_wheel_dir": str(lab.shared / "no wheels")},
        h4={"ansible_python_interpreter": "/no/such/python"},
        h5={"preflight_python": sys.executable, "preflight_group": "gpu"},
        h6={"preflight_python": sys.executable},
        h7={"preflight_python": sys.executable},
    )
    result = preflight(lab, preflight_python=None)
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(["h1", "h2", "h3", "h4", "h5"], "untested")
    assert "cannot run /no/such/python" in result.said("h1")
    assert "No module named 'torch'" in result.said("h2")
    assert "No matching distribution found for torch" in result.said("h3")
    assert "/no/such/python" in result.said("h4")
    assert "is not a ROCm build" in result.said("h5")
    assert not any("h5" in item["hosts"] for item in result.report["measurements"])


def test_one_host_passes_with_its_cross_host_tests_not_applicable(tmp_path):
    variables = {
        "preflight_python": sys.executable,
        "preflight_work_dir": str(tmp_path / "work"),
        "preflight_silent": True,
    }
    result = Run(LOCAL, tmp_path, **variables).finish()
    assert result.code == 0
    assert result.report["hosts"]["localhost"]["not_applicable"]["rail"] == "one host"
    assert "preflight: " not in result.output
    assert "Not applicable" not in result.output
    assert result.output.rstrip().splitlines()[-2] == "Preflight PASSED: 1 of 1 host good."


def test_a_busy_host_gets_no_traffic_and_a_down_rail_convicts(new_lab):
    lab = new_lab(4)
    lab.hosts["h1"].run("setsid -f bash -c 'exec -a torchrun sleep 300' </dev/null >/dev/null 2>&1")
    lab.fabric.unplug("h2", "rail1")
    result = preflight(lab)
    assert result.not_good() == {"h1": "untested", "h2": "bad"}
    assert result.failures("h2") == [("rail.down", "rail1")]
    assert {host for item in result.report["measurements"] for host in item["hosts"]} == {"h3", "h4"}


@pytest.mark.matrix
def test_the_deadline_of_the_whole_run_ends_it(new_lab, assert_nothing_left):
    lab = new_lab(2)
    lab.fabric.drop_large("h1", "rail0")
    result = preflight(lab, preflight_timeout_s=20, preflight_transfer_timeout_s=3600)
    assert result.code != 0
    assert result.not_good() == dict.fromkeys(lab.names, "untested")
    assert "preflight_timeout_s" in result.said("h1")
    assert_nothing_left(lab)
