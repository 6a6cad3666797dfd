from datetime import datetime

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import (
    new_run_folder,
    write_report,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.terminal import summary

from unit.hosts import machines, report_of


def test_runs_in_one_second_get_a_folder_each_and_latest_follows(tmp_path):
    folders = [new_run_folder(tmp_path, 8, datetime(2026, 1, 2, 3, 4, 5)) for _ in range(2)]
    assert [folder.name for folder in folders] == ["preflight-8N-20260102-030405", "preflight-8N-20260102-030405-2"]
    assert (tmp_path / "latest").resolve() == folders[1]


def test_a_report_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PreflightError, match="preflight_report_dir: cannot write"):
        new_run_folder(tmp_path / "file/reports", 1, datetime.now())


def test_the_summary_leads_with_bad_hosts_and_ends_with_the_path(tmp_path):
    hosts = machines(tmp_path, 4)
    hosts["h1"].write("proc/77", cmdline=b"torchrun\0")
    hosts["h3"].set_state("bnxt_re2", up=False)
    report = report_of(hosts)
    lines = [line for _, line in summary(Report.load(report), tmp_path, silent=False)]
    assert lines[:2] == ["h3 is bad: bnxt_re2  [rail.down]", "  bnxt_re2 is DOWN/Polling."]
    assert lines[2].startswith("  To do: Check the cable")
    ending = ["Preflight FAILED: 2 of 4 hosts good, 1 bad (h3), 1 untested (h1).", f"Report: {tmp_path}/report.html"]
    assert lines[-2:] == ending == [line for _, line in summary(Report.load(report), tmp_path, silent=True)]


def test_the_summary_names_report_json_if_the_page_could_not_be_written(tmp_path):
    report, folder = Report.load(report_of(machines(tmp_path, 1))), tmp_path / "run"
    (folder / "report.html").mkdir(parents=True)
    write_report(folder, report)
    assert summary(report, folder, silent=True)[-1] == ("plain", f"Report: {folder}/report.json")


@pytest.mark.parametrize(("needed", "selected"), [(2, "h1\nh3\n"), (4, "")])
def test_min_good_selects_exactly_that_many(tmp_path, needed, selected):
    hosts = machines(tmp_path, 4)
    hosts["h2"].set_state("bnxt_re2", up=False)
    report = report_of(hosts, min_good=needed)
    write_report(tmp_path, Report.load(report))
    assert (report["passed"], (tmp_path / "selected_hosts.txt").read_text()) == (bool(selected), selected)
    assert (tmp_path / "bad_hosts.txt").read_text() == "h2\n"


def test_a_hosts_text_stays_text_and_secrets_stay_out(tmp_path):
    hosts = machines(tmp_path, 2)
    hosts["<b>|*x*\x1b[2J"] = hosts.pop("h2")
    report = report_of(hosts, env={"HF_TOKEN": "hunter2"}, index_url="https://me:hunter2@example.com/simple")
    folder = new_run_folder(tmp_path / "reports", 2, datetime.now())
    write_report(folder, Report.load(report))
    assert r"| \<b\>\|\*x\* \[2J and h1 | good |" in (folder / "report.md").read_text()
    assert not any(b"hunter2" in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"https_proxy": "http://bob:hunter22@proxy"}},
        {"env": {"GPG_PASSPHRASE": "hunter22", "AWS_SECRETKEY": "hunter22"}},
        {"launcher": "box --password hunter22 image"},
    ],
)
def test_more_kinds_of_secret_stay_out(tmp_path, given):
    assert "hunter22" not in str(report_of(machines(tmp_path, 1), **given))
