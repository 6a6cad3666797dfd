"""The journal's folder, and the last report."""

import errno
import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run import lifecycle
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.journal import Journal
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.journal_folders import JournalFolder
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.shelves import Log
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage import folder as outputs
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.storage import other_disks
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.terminal import summary

from simulation import make_group
from simulation.cluster import TORCH, facts_numbered, simulated_report, simulated_run


def opened(tmp_path, **settings):
    scratch = tmp_path / "ansible-local-2"
    scratch.mkdir()
    checked = {"h1": {"settings": {"report_dir": str(tmp_path / "reports"), "group": "g", **settings}}}
    return lifecycle.open_run(checked, scratch=str(scratch), controller_pid=os.getpid())


def test_a_run_erases_the_journals_of_dead_controllers_of_this_machine_and_no_other(tmp_path):
    earlier = tmp_path / "ansible-local-1"
    earlier.mkdir()
    with subprocess.Popen(["true"]) as ended:
        pass
    dead, living = JournalFolder.make(earlier, ended.pid), JournalFolder.make(earlier, os.getpid())
    (dead.path / "settings").write_text("hunter2")
    of_another_machine = earlier / f"preflight-00000000-{ended.pid}-abc"
    of_another_machine.mkdir()
    journal = opened(tmp_path)
    JournalFolder(journal.folder).erase()
    assert set(earlier.iterdir()) == {living.path, of_another_machine}


def test_a_later_step_gets_the_facts_and_rails_of_the_plan_until_a_host_has_newer_ones(tmp_path):
    journal = opened(tmp_path, level="inspect")
    journal.put_facts("h1", facts_numbered(1), heard_s=0)
    lifecycle.plan(journal)
    after_the_plan = lifecycle.report(Journal(journal.folder)).hosts["h1"]
    newer_facts = facts_numbered(2)
    newer_facts["rdma"] = [port for port in newer_facts["rdma"] if port["device"] != "bnxt_re3"]
    journal.put_facts("h1", newer_facts, heard_s=0)
    newer = lifecycle.report(Journal(journal.folder)).hosts["h1"]
    JournalFolder(journal.folder).erase()
    assert (after_the_plan.record.facts["hostname"], len(after_the_plan.rails)) == ("h1", 8)
    assert (newer.record.facts["hostname"], len(newer.rails)) == ("h2", 7)


def test_each_member_of_a_stored_group_gets_its_own_rails_back(tmp_path):
    group = make_group(6, 2)
    members = list(group.members)
    for position in (2, 3):
        rails = tuple(replace(rail, switch="leaf2") for rail in members[position].rails)
        members[position] = replace(members[position], rails=rails)
    group = replace(group, members=tuple(members))
    Journal(tmp_path).group.put("g", value=group)
    assert Journal(tmp_path).group.take("g") == group


def test_a_log_shows_nothing_of_a_large_entry_until_all_of_it_is_written(tmp_path):
    log, values = Log(tmp_path, "log"), [f"a\tb\n{number}" for number in range(1000)]
    assert log.entries() == []
    for some in (values, [], values):
        log.append(values=some)
    assert log.entries() == values + values
    os.truncate(log.path(), log.path().stat().st_size - 100)
    assert log.entries() == values


def test_each_measurement_is_one_line_of_the_report_whatever_its_error_says(tmp_path):
    errors = [f'{number}}}, {{"test": "x"}}, {{' for number in range(600)]
    failed = [Measurement("gemm", ("h1",), group="g", status="error", error=error) for error in errors]
    outputs.write_report(tmp_path, replace(simulated_run(1, tests="gemm"), measurements=failed), pages=False)
    text = (tmp_path / "report.json").read_text()
    lines = text.partition('"measurements": [\n')[2].splitlines()[:-2]
    assert [json.loads(line.removesuffix(","))["error"] for line in lines] == errors
    assert [item["error"] for item in json.loads(text)["measurements"]] == errors


def test_a_baseline_that_is_damaged_deep_inside_does_not_lose_the_run(tmp_path):
    earlier = simulated_report(1, tests="gemm")
    earlier["hosts"]["h1"]["torch"]["version"] = ["2"]
    (tmp_path / "report.json").write_text(json.dumps(earlier))
    journal = opened(tmp_path, baseline=str(tmp_path), level="inspect")
    facts = facts_numbered(1)
    journal.put_facts("h1", facts, heard_s=facts["system"]["time_s"])
    journal.torch.put("h1", value=TORCH)
    lifecycle.plan(journal)
    report = lifecycle.report(journal)
    folder = Path(journal.run.folder)
    JournalFolder(journal.folder).erase()
    assert [error.partition(": ")[0] for error in report.output_errors] == [
        f"the baseline {tmp_path}/report.json is damaged"
    ]
    assert (report.hosts["h1"].verdict, (folder / "report.html").exists()) == ("good", True)


@pytest.mark.parametrize(
    ("room", "kept_in", "page"),
    [
        ({"run": "some", "home": "all", "tmp": "all"}, "home", "report.html"),
        ({"run": "none", "home": "some", "tmp": "all"}, "tmp", "report.html"),
        ({"run": "none", "home": "some", "tmp": "none"}, "home", "report.json"),
        ({"run": "none", "home": "none", "tmp": "none"}, None, None),
    ],
)
def test_the_report_is_kept_once_on_the_disk_with_the_most_room(tmp_path, monkeypatch, room, kept_in, page):
    def where_it_fits(write):
        def checked(path, *rest):
            left = room[path.relative_to(tmp_path).parts[0]]
            if left == "none" or (left == "some" and path.suffix == ".html"):
                raise OSError(errno.EDQUOT, "Disk quota exceeded")
            return write(path, *rest)

        return checked

    for name in room:
        (tmp_path / name).mkdir()
    for name in ("atomic_file", "write_atomically"):
        monkeypatch.setattr(outputs, name, where_it_fits(getattr(outputs, name)))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(other_disks, "TEMPORARY_PLACES", (str(tmp_path / "absent"), str(tmp_path / "tmp")))
    report = other_disks.write_or_keep(tmp_path / "run", simulated_run(2, tests="gemm"), ())
    kept, last_line = list(tmp_path.glob("*/run-kept-*")), summary(report, tmp_path / "run", silent=True)[-1][1]
    assert report.lets_jobs_start == (room["run"] == "some")
    if kept_in:
        assert [path.parent.name for path in kept] == [kept_in]
        assert last_line == f"Report: {kept[0] / page}"
    else:
        assert (kept, last_line[:10]) == ([], "No report:")
