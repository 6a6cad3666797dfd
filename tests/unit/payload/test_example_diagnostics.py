"""The ready payloads for other people's diagnostics, as they are printed, under the real supervisor."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.payloads import read_payload

from lab.mounts import ROOT
from unit.payload.test_supervisor import supervised

STAND_INS = ROOT / "tests/lab/diagnostics"
GST = """actions:
- name: one-after-another
  module: gst
  parallel: false
  duration: 100000
- name: the-same-by-default
  module: gst
  duration: 100000
"""


def example(name):
    (payload,) = yaml.safe_load((ROOT / "examples/payloads" / name).read_text())
    return read_payload(payload)


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    monkeypatch.setenv("PATH", f"{STAND_INS}:{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.fixture
def nhc(tmp_path):
    """Runs the example with a site's own files in /etc, which only that command sees."""
    if not shutil.which("bwrap"):
        pytest.skip("This needs bubblewrap.")

    def run(checks, site=""):
        for folder in ("nhc", "default"):
            (tmp_path / "etc" / folder).mkdir(parents=True)
        (tmp_path / "etc/default/nhc").write_text(site)
        if checks:
            (tmp_path / "etc/nhc/nhc.conf").write_text("".join(f"* || {check}\n" for check in checks))
        (tmp_path / "run.sh").write_text(example("nhc.yml")["run"])
        return supervised(tmp_path, f"bwrap --dev-bind / / --bind {tmp_path}/etc /etc sh run.sh")

    return run


def test_nhc_passes_a_healthy_host(nhc):
    assert nhc(["true"])["status"] == "ok"


@pytest.mark.parametrize("site", ["", "DETACHED_MODE=1", "MARK_OFFLINE=1", "NHC_CHECK_ALL=1"])
@pytest.mark.parametrize("check", ["die 1 no memory", "false"])
def test_nhc_fails_a_faulty_host_and_drains_nothing_whatever_the_site_has_set(nhc, site, check):
    result = nhc(["true", check], site)
    assert (result["status"], result["phase"], "draining" in result["output"]) == ("error", "run", False)


@pytest.mark.parametrize(
    ("checks", "site"), [([], ""), (["true"], "CONFFILE=/etc/gone.conf"), (["check_misspelt"], "")]
)
def test_nhc_leaves_a_host_untested_where_its_checks_did_not_run(nhc, checks, site):
    result = nhc(checks, site)
    assert (result["status"], result["phase"]) == ("error", "start")


@pytest.fixture
def rocm(tmp_path, monkeypatch):
    confs = tmp_path / "share/rocm-validation-suite/conf"
    confs.mkdir(parents=True)
    (confs / "gst_single.conf").write_text(GST)
    (tmp_path / "bin").symlink_to(STAND_INS)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    return tmp_path


def test_rvs_takes_eight_healthy_gpus_at_once_and_so_meets_its_deadline(rocm):
    result = supervised(rocm, example("rvs.yml")["run"])
    taken_s = int(re.search(r"taken (\d+) s", result["output"])[1])
    assert (result["status"], taken_s) == ("ok", 210)


@pytest.mark.parametrize("fault", ["slow", "self-check", "accu-check"])
def test_rvs_fails_a_gpu_that_is_slow_or_computes_wrongly(rocm, monkeypatch, fault):
    monkeypatch.setenv("LAB_RVS_FAULT", fault)
    result = supervised(rocm, example("rvs.yml")["run"])
    assert (result["status"], result["phase"], "[GPU:: 3]" in result["error"]) == ("error", "run", True)


def test_rvs_leaves_a_host_without_its_configuration_untested(rocm, monkeypatch):
    monkeypatch.setenv("RVS_CONF", "MI1/gst_single.conf")
    assert supervised(rocm, example("rvs.yml")["run"])["phase"] == "start"


@pytest.mark.parametrize(("fault", "status"), [("", "ok"), ("fails", "error"), ("hangs", "timeout")])
def test_dcgm_leaves_no_diagnostic_running(tmp_path, monkeypatch, fault, status):
    monkeypatch.setenv("LAB_DCGM_FAULT", fault)
    monkeypatch.setenv("LAB_DCGM_ENGINE", str(tmp_path / "running"))
    result = supervised(tmp_path, example("dcgm.yml")["run"], timeout_s=1 if fault == "hangs" else 30)
    assert (result["status"], (tmp_path / "running").exists()) == (status, False)


@pytest.mark.matrix
def test_a_program_that_ignores_sigterm_is_killed(tmp_path):
    result = supervised(tmp_path, "trap '' TERM; setsid sleep 60 & echo $! $$ > pids; wait", timeout_s=1)
    left = [pid for pid in (tmp_path / "pids").read_text().split() if Path("/proc", pid).exists()]
    assert (result["status"], left) == ("timeout", [])
