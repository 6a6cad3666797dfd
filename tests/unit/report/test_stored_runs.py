"""Baselines, history, and judging a run again."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rejudge import rejudge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.anonymous.package import write_package
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import read_history
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage.stored import load_report

from lab.schema import validated
from simulation import Fabric
from simulation.cluster import simulated_report
from unit.hosts import as_stored, findings_of, not_good


def store(folder, report):
    path = folder / f"preflight-{report['run']['id']}/report.json"
    path.parent.mkdir()
    path.write_text(json.dumps(report))
    return path


def with_nic(host, rail, share):
    return Fabric().set_nic(host, rail, share)


def against(tmp_path, before, now):
    return as_stored(rejudge(store(tmp_path, now), {"preflight_baseline": str(store(tmp_path, before))})[0])


def test_a_schema_1_report_opens_whole(tmp_path):
    """The file is from a lab run, and is never to be made anew."""
    path = tmp_path / "report.json"
    path.write_bytes(gzip.decompress((Path(__file__).parents[1] / "schema-1.json.gz").read_bytes()))
    old = validated(json.loads(path.read_text()))
    rejudged, folder = rejudge(path, {"preflight_baseline": str(path)})
    new = as_stored(rejudged)
    assert not_good(new) == not_good(old) != {}
    assert findings_of(new, ["fail"]) == findings_of(old, ["fail"])
    assert json.loads((folder / "report.json").read_text())["measurements"] == old["measurements"]
    assert [host["facts"] for host in new["hosts"].values()] == [host["facts"] for host in old["hosts"].values()]
    assert (new["output_errors"], new["baseline"]["changes"]) == ([], [])


@pytest.mark.parametrize(("release", "wrongly_bad"), [("0.1.0", {"h9", "h12"}), ("0.2.0", set())])
def test_a_released_report_of_a_congested_fabric_keeps_its_faulty_hosts(tmp_path, release, wrongly_bad):
    """Each release made its file from 12 simulated hosts on shuffled leaves at 4:1, where h3 and h8 are faulty."""
    path = tmp_path / "report.json"
    path.write_bytes(gzip.decompress((Path(__file__).parent / f"released/{release}-congested.json.gz").read_bytes()))
    old, new = json.loads(path.read_text()), as_stored(rejudge(path, {})[0])
    bad_then, bad_now = ({host for host, verdict in not_good(each).items() if verdict == "bad"} for each in (old, new))
    assert (bad_now, bad_then - bad_now) == ({"h3", "h8"}, wrongly_bad)
    assert new["measurements"] == old["measurements"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[:5000], "is truncated"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "has schema 2"),
        (lambda text: "[]", "is not a preflight report"),
        (lambda text: text.replace('"recorded"', '"other"'), "is damaged"),
        (lambda text: text.replace('"duration_s": 41', '"duration_s": NaN'), "is damaged: it holds NaN"),
        (lambda text: text.replace('"time_s": null', '"time_s": -Infinity'), "is damaged: it holds -Infinity"),
        (lambda text: text.replace('"time_s": null', '"time_s": 1e999'), "is damaged: it holds 1e999"),
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused_by_name(tmp_path, spoil, said):
    path = store(tmp_path, simulated_report(2))
    path.write_text(spoil(path.read_text()))
    with pytest.raises(PreflightError, match=f"{path} {said}"):
        load_report(path)


@pytest.fixture(scope="module")
def with_a_bad_host():
    return json.dumps(simulated_report(4, with_nic("h2", "bnxt_re1", 0.5)))


@pytest.mark.parametrize(
    ("where", "value", "said"),
    [
        (
            "run.started",
            "2026-01-01T09:00:00",
            'run.started is "2026-01-01T09:00:00", but must be a time with its zone',
        ),
        ("run.started", "yesterday", 'run.started is "yesterday", but must be a time'),
        ("run.settings.level", "ful", 'run.settings.level is "ful", but must be one of inspect, quick, full'),
        ("passed", "false", 'passed is "false", but must be true or false'),
        ("selected_hosts", ["h9"], "it names the host h9, which is not among its hosts"),
        ("hosts.h1.verdict", "Good", 'hosts.h1.verdict is "Good", but must be one of bad,'),
        ("hosts.h1.verdict", "bad", "h1 is bad, but has no finding that says why"),
        ("hosts.h2.verdict", "good", "h2 is good, although it has a failed check"),
        ("hosts.h2.findings", [], "h2 is bad, but has no finding that says why"),
        ("hosts.h2.findings.0.check", "rail.odd", 'hosts.h2.findings.0.check is "rail.odd", but must be a check that'),
        ("hosts.h1.tests", "rail", 'hosts.h1.tests is "rail", but must be a list'),
        ("hosts.h1.settings.env", "A=b", 'hosts.h1.settings.env is "A=b", but must be a mapping'),
        ("hosts.h1.facts.rdma.0.gids.0.gid", "x", 'hosts.h1.facts.rdma.0.gids.0.gid is "x", but must be a GID'),
        ("hosts.h1.facts.hostname", None, "hosts.h1.facts.hostname is missing, but must be text"),
        ("measurements.3.tflops", -1, "measurements.3.tflops is -1, but must be a number of 0 or more"),
        ("measurements.3.test", "gem", "it has measurements of gem, which is not a test that this release knows"),
    ],
)
def test_an_edited_run_is_refused_with_the_field(tmp_path, with_a_bad_host, where, value, said):
    part = report = json.loads(with_a_bad_host)
    *outer, last = (int(key) if key.isdecimal() else key for key in where.split("."))
    for key in outer:
        part = part[key]
    part[last] = value
    path = store(tmp_path, report)
    with pytest.raises(PreflightError, match=re.escape(f"{path} is damaged: {said}")):
        load_report(path)
    store(tmp_path, simulated_report(2, day=2, tests="gemm", check=dict))
    history = read_history(tmp_path)
    assert history.title.startswith("1 run,")
    assert f"Left out: {path} is damaged" in history.html()


@pytest.mark.parametrize("of_an_older_release", [False, True])
def test_the_history_counts_no_anonymized_copy_when_the_originals_are_gone(tmp_path, of_an_older_release):
    for day in (1, 2):
        original = store(tmp_path, simulated_report(4, with_nic("h2", "bnxt_re0", 0), day=day, tests="rail"))
        copy = write_package(original).folder
        shutil.rmtree(original.parent)
        if of_an_older_release:
            stored = json.loads((copy / "report.json").read_text())
            stored["run"].pop("anonymized", None)
            (copy / "report.json").write_text(json.dumps(stored))
        else:
            copy.rename(tmp_path / f"sent-{day}")
    with pytest.raises(PreflightError, match="anonymized do not count"):
        read_history(tmp_path)
    store(tmp_path, simulated_report(4, day=3, tests="rail"))
    assert read_history(tmp_path).offenders() == []


def test_another_threshold_or_rule_changes_the_verdict_and_not_the_original(tmp_path):
    path = store(tmp_path, simulated_report(6, with_nic("h3", "bnxt_re1", 0.75)))
    original = path.read_bytes()
    assert not_good(as_stored(rejudge(path, {})[0])) == {"h3": "bad"}
    assert not_good(as_stored(rejudge(path, {"preflight_slow_ratio": 0.6})[0])) == {
        "h3": "untested"
    }  # it ran no collective
    rule = {"name": "retired", "when": "hostname == 'h5'", "message": "it is retired", "severity": "fail"}
    assert not_good(as_stored(rejudge(path, {"preflight_rules": [rule]})[0]))["h5"] == "bad"
    assert (path.read_bytes(), list(path.parent.iterdir())) == (original, [path])
    with pytest.raises(PreflightError, match="preflight_rails cannot change"):
        rejudge(path, {"preflight_rails": "a"})


def test_a_part_that_has_slowed_is_named_beside_what_changed(tmp_path):
    # It was once well ahead of its peers, so they cannot show the loss.
    before = Fabric(gpus={("h2", "0000:14:00.0"): 1.3})
    report = against(tmp_path, simulated_report(4, before), simulated_report(4, day=2, env={"NCCL_IB_TC": 96}))
    assert findings_of(report) == {("h2", "baseline.part", "0000:14:00.0")}
    assert [(change["what"], change["now"]) for change in report["baseline"]["changes"]] == [("NCCL_IB_TC", "96")]


def test_unlike_runs_are_not_compared(tmp_path):
    report = against(tmp_path, simulated_report(4, tests="gemm"), simulated_report(4, day=2, tests="rail"))
    assert report["passed"]
    assert (None, "baseline.unlike", "g") in findings_of(report, ["warn", "info"])


def test_the_history_shows_offenders_flapping_and_decline(tmp_path):
    for day, (flapping, fading) in enumerate([(0, 1), (1, 0.95), (0, 0.9)], 1):
        fabric = with_nic("h2", "bnxt_re0", flapping).set_nic("h4", "bnxt_re5", fading)
        store(tmp_path, simulated_report(6, fabric, day=day))
    (tmp_path / "report.json").write_text("{")
    history = read_history(tmp_path)
    assert [(item["host"], item["failed"]) for item in history.offenders()] == [("h2", 2)]
    assert [(item["host"], item["nic"], item["runs"]) for item in history.flapping()] == [("h2", "bnxt_re0", "x.x")]
    assert {item["of"] for item in history.trends()} == {"group g", "h4 bnxt_re5"}
    assert "Left out" in history.markdown()
