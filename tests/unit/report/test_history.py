"""Many runs in one folder: trends, the baseline `auto`, pruning, and the alert rules."""

import json
import os
import random
import subprocess
import tracemalloc
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.record import Attempt, Record
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.content.document import build_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.packed import ByPart
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import read_history
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.trends import (
    RunFigures,
    Series,
    trends,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage import folder as outputs
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.auto_baseline import baseline_for
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.folder import write_report
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.runs import prune
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.advice import write_leads

from benchmarks.nights import write_nights
from lab.cluster import ROOT
from simulation import Fabric
from simulation.cluster import simulated_report, simulated_run
from unit.hosts import as_stored, findings_of


def night(reports, day, fabric=None, **variables):
    report = simulated_run(4, fabric, day=day, **variables)
    folder = reports / f"preflight-4N-202601{day:02}-090000"
    run = replace(report.run, id=f"{folder.name}-abc")
    report = build_report(run, report.records, report.measurements, baseline_for(run, reports, {"g"}))
    folder.mkdir()
    write_report(folder, report)
    return as_stored(report)


def test_ten_nights_show_a_falling_allreduce_and_a_fading_nic_and_not_its_partner(tmp_path):
    for day in range(10):
        fabric = Fabric(noise=0.01, seed=day, collectives={f"h{n}": 1 - 0.03 * day for n in range(1, 5)})
        night(tmp_path, day + 1, fabric.set_nic("h2", "bnxt_re3", 1 - 0.116 * day / 9))
    history = read_history(tmp_path)
    falling = {(item["of"], item["test"].split()[0]) for item in history.trends() if item["falls"]}
    assert falling == {("group g", "allreduce"), ("h2 bnxt_re3", "rail")}
    assert "▼ h2 bnxt_re3" in history.html()


def noisy_nights(seed, last_share):
    scatter, runs = random.Random(seed), []
    for day in range(10):
        speeds = {(f"h{n}", "gpu"): 700 * scatter.gauss(1, 0.02) for n in range(64)}
        speeds["h0", "gpu"] *= 1 - (1 - last_share) * day / 9
        runs.append(RunFigures({Series("g", "gemm", "", ()): ByPart(speeds)}))
    return [item["of"] for item in trends(runs) if item["falls"]]


def test_noise_neither_hides_a_trend_nor_makes_one():
    assert sum("h0 gpu" in noisy_nights(seed, 320 / 362) for seed in range(100)) >= 90
    assert sum(bool(noisy_nights(seed, 1)) for seed in range(100)) <= 5


def test_a_slow_decay_cannot_drag_the_baseline_along_although_old_runs_are_pruned(tmp_path):
    shares, warned = [1, 1, 1, 1, *(0.97**step for step in range(1, 12))], []
    for day, share in enumerate(shares, 1):
        fabric = Fabric(collectives={f"h{number}": share for number in range(1, 5)})
        report = night(tmp_path, day, fabric, baseline="auto", tests="allreduce")
        warned.append((None, "baseline.collective", "allreduce") in findings_of(report))
        prune(tmp_path, 4, spared=set())
    assert warned == [share < 0.75 for share in shares]
    assert len(list(tmp_path.glob("preflight-*"))) == 4


def test_the_baseline_names_a_damaged_run_and_takes_the_others(tmp_path):
    for day in (1, 2):
        report = night(tmp_path, day, tests="gemm")
    report["run"]["started"] = "2026-01-02T09:00:00"
    damaged = max(tmp_path.iterdir()) / "report.json"
    damaged.write_text(json.dumps(report))
    left_out = []
    baseline = baseline_for(simulated_run(2, day=3, tests="gemm", baseline="auto").run, tmp_path, {"g"}, left_out)
    assert baseline.run.started.startswith("2026-01-01")
    assert [f"{damaged} is damaged: run.started" in why for why in left_out] == [True]


def test_pruning_spares_acceptances_the_baseline_and_all_that_is_not_ours(tmp_path):
    for day in range(1, 7):
        night(tmp_path, day, tests="gemm", soak=0, accept=day == 1)
    folders = sorted(tmp_path.iterdir())
    (folders[2] / "notes.txt").write_text("mine")
    foreign = [tmp_path / "preflight-4N-20250101-000000", tmp_path / "old"]
    for folder in foreign:
        folder.mkdir()
        (folder / "report.json").write_text("{}")
    prune(tmp_path, 2, spared={folders[1]})
    assert set(tmp_path.iterdir()) == {*folders, *foreign} - {folders[3]}
    assert [path.name for path in folders[2].iterdir()] == ["notes.txt"]


def test_pruning_goes_by_fields_however_the_json_is_laid_out(tmp_path):
    going, killed_long_ago = {"interim": True, "stopped": "not yet"}, {"interim": True}
    changes = [going, killed_long_ago, {"stopped": "its payload said: the test is still going"}, {}, {}]
    for day, change in enumerate(changes, 1):
        report = night(tmp_path, day, tests="gemm")
        report["run"].update(change)
        (max(tmp_path.iterdir()) / "report.json").write_text(json.dumps(report, sort_keys=True))
    folders = sorted(tmp_path.iterdir())
    os.utime(folders[1] / "report.json", (0, 0))
    prune(tmp_path, 1, spared=set())
    assert sorted(tmp_path.iterdir()) == [folders[0], folders[-1]]


def test_a_new_export_is_pruned_with_its_folder_and_cannot_write_what_it_does_not_declare(tmp_path, monkeypatch):
    export = outputs.Export(("racks/*.svg",), lambda figures: [("racks/a.svg", "a"), ("racks/b.png", "b")])
    monkeypatch.setattr(outputs, "_ALWAYS", (*outputs._ALWAYS, export))
    for day in (1, 2):
        report = night(tmp_path, day, tests="gemm", min_good=2)
    assert "racks/b.png is not among" in report["output_errors"][0]
    prune(tmp_path, 1, spared=set())
    (newest,) = tmp_path.iterdir()
    assert [path.name for path in newest.glob("racks/*")] == ["a.svg"]


def test_the_history_keeps_little_of_each_host_and_run(tmp_path):
    """A year of 400 hosts is 146,000 of them, which makes 280 MiB at this limit."""
    hosts, nights = 32, 6
    write_nights(tmp_path, hosts, nights)
    read_history(tmp_path)  # what all runs share is kept once
    tracemalloc.start()
    history = read_history(tmp_path)
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert history.title.startswith("6 runs")
    assert kept_bytes / (hosts * nights) < 2000


def test_a_host_that_fails_early_lists_what_it_sat_out():
    rule = {"name": "old", "when": "hostname == 'h2'", "message": "it is old", "remedy": "Reimage it."}
    host = simulated_report(4, rules=[rule])["hosts"]["h2"]
    assert list(host["tests_not_run"]) == ["gemm", "memory", "rail", "allreduce", "alltoall"]
    assert host["findings"][0]["remedy"] == "Reimage it. Then test this host again."


def metrics_of(tmp_path, **variables):
    night(tmp_path, 1, **variables)
    lines = next(tmp_path.glob("*/metrics.prom")).read_text().splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#") and "_per_second" not in line)


@pytest.mark.parametrize(
    ("variables", "hours", "firing"),
    [
        ({}, 2, []),
        ({"rules": [{"name": "r", "when": "hostname == 'h2'", "message": "m"}]}, 2, ["PreflightHostBad"]),
        ({"busy": True}, 20, []),
        ({}, 28, ["PreflightNotRunning"]),
    ],
)
def test_the_alerts_tell_bad_from_busy_and_notice_silence(tmp_path, variables, hours, firing):
    is_busy = variables.pop("busy", False)
    series = {**metrics_of(tmp_path, tests="gemm", **variables), "preflight_start_time_seconds": "0"}
    if is_busy:
        series['preflight_host_verdict{host="h5",group="g",verdict="untested"}'] = "1"
        series['preflight_findings{host="h5",check="host.busy",severity="warn",component=""}'] = "1"
        series["preflight_passed"] = "0"
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    question = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{hours}h"}
    inputs = [{"series": name, "values": f"{value}+0x500"} for name, value in series.items() if "flops" not in name]
    case = {"interval": "4m", "input_series": inputs, "promql_expr_test": [{**question, "exp_samples": expected}]}
    rules = str(ROOT / "examples/prometheus/alerts.yml")
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": [rules], "evaluation_interval": "4m", "tests": [case]})
    )
    subprocess.run([ROOT / ".cache/promtool", "test", "rules", tmp_path / "test.yml"], check=True)


def test_a_speed_that_fell_only_in_the_latest_run_is_not_said_to_be_steady(tmp_path):
    for day, share in enumerate((1, 1, 1, 1, 1, 0.5), 1):
        fabric = Fabric(noise=0.002, seed=day)
        for number in range(1, 5):
            fabric.set_nic(f"h{number}", "bnxt_re1", share)
        night(tmp_path, day, fabric, tests="rail")
    others = read_history(tmp_path).markdown().partition("## Other speeds")[2]
    assert "| -50% |" in others
    assert "-0%" not in others


def test_a_lead_that_is_only_first_in_the_list_is_not_counted_as_named(tmp_path):
    night(tmp_path, 1, tests="gemm")
    assert write_leads(tmp_path, ["h1", "h2"]).read_text() == "h1\nh2\n"
    assert list(read_history(tmp_path).named_by_triage()) == []


def test_hosts_that_triage_named_are_listed_although_they_pass(tmp_path):
    night(tmp_path, 1, tests="gemm")
    write_leads(tmp_path, ["h2", "h1"], suspect="h2")
    for path in list(tmp_path.glob("triage-*")):
        path.rename(path.with_stem("triage-20260102-100000-000000"))
    attempts = [Attempt(1, ["h2", "h3"], "", 8, "2026-01-03T10:00:00", named=host) for host in ("h2", None, "h3")]
    record = Record("7", ["train"], ["h2", "h3"], 2, 0, 600, "2026-01-03T10:00:00", attempts=attempts)
    for name, text in (("job-7", record.to_text()), ("job-8", "{")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "guard.json").write_text(text)
    (tmp_path / "guard.json").write_text(record.to_text())  # the guard's copy of its latest record
    write_leads(tmp_path, ["h9"], suspect="h9")
    history = read_history(tmp_path)
    rows = [(item["host"], item["times"], item["now"]) for item in history.named_by_triage()]
    assert rows == [("h2", 2, "good"), ("h3", 1, "good"), ("h9", 1, None)]
    assert "| h2 | 2 | 2026-01-03 | good |" in history.markdown()
    assert "job-8/guard.json" in history.markdown().partition("Left out:")[2]
