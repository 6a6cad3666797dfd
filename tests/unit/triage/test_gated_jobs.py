"""Triage finds a gated job's run and hosts, and its command goes the way that this run went."""

import json
import shlex
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.report import Report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.next_steps import Commands
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage import failed_job
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.failed_job import find_job
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.next_command import recheck_command

from lab.hardware import Hardware
from lab.playbook import PRINTED, tool
from unit.hosts import report_of
from unit.triage.test_blame import ECC, on, timeouts

RUN = "preflight-5N-20260302-070000"
CHOSEN = ["h1", "h3", "h4"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    stored = report_of({f"h{n}": Hardware(folder / f"h{n}", n) for n in range(1, 6)})
    stored["run"]["scheduler"] = "slurm"
    return {**stored, "selected_hosts": CHOSEN}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_name_of_the_log_leads_to_the_gate_and_a_spare_is_no_lead(tmp_path, report):
    write(tmp_path / f"reports/job-7-0/{RUN}/report.json", json.dumps(report))
    write(tmp_path / "slurm-7.out", "srun: error: Node failure on h5\n" + timeouts(0, 2))
    output = tool("triage", tmp_path, preflight_logs="slurm-7.out").output
    assert ("Blame: unknown" in output, "  1. h3\n" in output, "  2. " in output) == (True, True, False)
    run = tmp_path / "reports/job-7-0" / RUN
    assert f"  {PRINTED} gpufleet.preflight.recheck -e preflight_report={run} -e preflight_nodes=h3\n" in output


def test_of_slurms_nodes_only_those_that_the_last_start_chose_have_ranks(tmp_path, report, monkeypatch):
    monkeypatch.setattr(failed_job, "nodes_of_any_job", lambda job: list(report["hosts"]))
    for start, chosen in (("7-2", ["h1", "h2"]), ("7-10", CHOSEN[::-1]), ("77-0", ["h5"])):
        write(tmp_path / f"job-{start}/{RUN}/report.json", json.dumps({**report, "selected_hosts": chosen}))
    assert find_job(tmp_path, [Path("train.log")], "7", None, None).nodes.hosts == CHOSEN
    assert find_job(tmp_path, [Path("train.log")], "8", None, None).nodes.hosts == list(report["hosts"])


def test_of_a_guarded_job_the_last_attempt_that_failed_is_read(tmp_path, report):
    write(tmp_path / RUN / "report.json", json.dumps(report))
    attempts = [
        {"number": 1, "hosts": ["h1", "h2", "h4"], "run": RUN, "ranks_per_host": 2, "blame": "host"},
        {"number": 2, "hosts": ["h1", "h5", "h4"], "run": RUN, "ranks_per_host": 2, "blame": "unknown"},
        {"number": 3, "hosts": CHOSEN, "run": RUN, "ranks_per_host": 2, "blame": None},
    ]
    attempts[1]["cause"] = "h5 stopped answering."
    write(tmp_path / "job-7/guard.json", json.dumps({"job": "7", "attempts": attempts}))
    kept = write(tmp_path / "job-7/attempt-2/dumps/trace_2", on(2, ECC))
    job = find_job(tmp_path, [tmp_path / "slurm-7.out"], None, None, None)
    assert (job.files, job.nodes, job.run) == ([kept], (["h1", "h5", "h4"], 2), tmp_path / RUN)
    assert "The guard saw: h5 stopped answering." in job.notes
    assert find_job(tmp_path, [], "7", None, None).files == [kept]
    write(tmp_path / "job-7/guard.json", '{"attem')
    with pytest.raises(PreflightError, match=r"guard\.json is damaged"):
        find_job(tmp_path, [], "7", None, None)


def test_after_a_run_over_ssh_the_command_has_an_inventory(report):
    by_ssh = Report.load({**report, "run": {**report["run"], "scheduler": None}})
    for flags, due in (((), "h1,h2,h3,h4,h5,"), (("-i", "site.yml"), "site.yml")):
        words = shlex.split(recheck_command(Commands(flags), ["h3"], Path("/a"), by_ssh, has_inventory=bool(flags)))
        assert words[2:5] == ["-i", due, "-e"]
