"""Each export, read back by the kind of program that it is for."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pypdf
import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import (
    read_history,
    write_history,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import (
    check_exports,
    write_report,
)

from lab.cluster import ROOT
from simulation import Fabric
from simulation.cluster import simulated_report

ODD = '=../../$a"\\<b>&\x1b'


@pytest.fixture(scope="module")
def report():
    return simulated_report([ODD, "h2", "h3", "h4"], Fabric().set_nic(ODD, "bnxt_re1", 0.5), group_sizes="2,all")


@pytest.fixture(scope="module")
def folder(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports") / "a/b/run"
    folder.mkdir(parents=True)
    write_report(folder, Report.load(report), ["png", "pdf"])
    assert report["output_errors"] == []
    return folder


def test_promtool_accepts_the_metrics(folder):
    metrics = (folder / "metrics.prom").read_text()
    subprocess.run([ROOT / ".cache/promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert "\npreflight_passed 0" in metrics


def test_junit_fails_the_bad_host_alone(folder):
    cases = list(ElementTree.parse(folder / "junit.xml").iter("testcase"))
    verdict, failed = (case for case in cases if case.find("failure") is not None)
    assert (len(cases), verdict.get("name")) == (5, "verdict")
    assert ODD[:-1] in failed.get("name")
    assert "bnxt_re1" in ElementTree.tostring(failed, "unicode")


def test_the_csv_has_every_measurement_and_no_formula(folder, report):
    with (folder / "measurements.csv").open(newline="", encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["test"] for row in rows] == [item["test"] for item in report["measurements"]]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]


def test_the_vendors_evidence_stays_in_the_folder(folder):
    (evidence,) = (folder / "evidence").iterdir()
    for fact in ("bnxt_re1", "0000:23:00.0", "1.2.3", "link_downed"):
        assert fact in evidence.read_text()
    assert all(folder in path.parents for path in folder.parents[2].rglob("*") if path.is_file())


def test_plots_and_pdf(folder):
    assert {path.read_bytes()[:4] for path in (folder / "plots").iterdir()} == {b"\x89PNG"}
    first = pypdf.PdfReader(folder / "report.pdf").pages[0].extract_text()
    assert ODD[:-1] in first
    assert "bnxt_re1" in first


def test_no_page_or_export_holds_a_control_character(tmp_path):
    controls = "\x1b\x07\x00\x08\x7f\x9b\u202e"
    name = f"h{controls}1"
    for day in (1, 2):
        fabric = Fabric().set_nic(name, "bnxt_re1", 0.5)
        stored = simulated_report([name, "h2", "h3", "h4"], fabric, day=day, accept=True, soak=0, tests="rail")
        stored["hosts"][name]["findings"][0]["message"] = f"It said {controls} and ended."
        stored["hosts"][name]["facts"]["system"]["serial"] = controls
        (tmp_path / str(day)).mkdir()
        write_report(tmp_path / str(day), Report.load(stored))
        assert stored["output_errors"] == json.loads((tmp_path / f"{day}/report.json").read_text())["output_errors"]
    write_history(tmp_path, read_history(tmp_path))
    texts = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert {"report.html", "acceptance.html", "history.html", "history.md", "junit.xml"} <= texts.keys()
    assert [name for name, text in texts.items() if set(text) & set(controls)] == []
    assert f"It said {' ' * len(controls)} and ended." in texts["report.html"]


def test_a_missing_library_is_named_only_when_it_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "reportlab", None)
    check_exports(["png"])
    with pytest.raises(PreflightError, match=r"pip install reportlab$"):
        check_exports(["pdf"])


def test_a_failed_export_loses_nothing_else(tmp_path):
    (tmp_path / "junit.xml").mkdir()
    write_report(tmp_path, Report.load(simulated_report(2)))
    stored = json.loads((tmp_path / "report.json").read_text())
    assert stored["passed"]
    assert [error.split()[0] for error in stored["output_errors"]] == ["junit.xml"]
    assert (tmp_path / "metrics.prom").exists()
    assert not list(tmp_path.glob(".*"))
