"""From failure to failure: the guard's rules on the reports of the real search and judge."""

import os
import shutil
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.checks import finding
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.topology import Place, Topology
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop import planning as planning_module
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.book import Book, named_by_other_jobs
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.planning import FinishedError, Planning
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.orders import Orders
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.record import Event, Record, as_time, now
from playwright.sync_api import expect, sync_playwright

from simulation import Fabric
from simulation.cluster import simulated_run

HOSTS = [f"h{number}" for number in range(1, 6)]


@cache
def healthy():
    return simulated_run(HOSTS, min_good=3)


@cache
def with_a_slow_nic(*hosts):
    fabric = Fabric()
    for host in hosts:
        fabric.set_nic(host, "bnxt_re1", 0.7)
    return simulated_run(HOSTS, fabric, min_good=3)


def with_a_failed_leaf(*hosts):
    failed = finding("switch.failed", hosts, "Traffic through leaf1 is lost.", "leaf1")
    return replace(healthy(), findings=[failed])


class Job:
    def __init__(self, *, restarts=5, needed=3, named=(), report=None):
        self.record = Record("7", ["train"], HOSTS, needed, restarts, 600, as_time(0))
        self.named, self.said, self.end = Counter(named), [], None
        self.plan(report or healthy())

    def plan(self, report):
        try:
            planning = Planning(self.record, report, Path("/reports/run"), self.said.append)
            self.record.attempts.append(planning.next_attempt(None, self.named))
        except FinishedError as end:
            self.end = end

    def fails(self, blame="unknown", *, on=None, signature=None, after_s=60, then=None):
        assert not self.end
        attempt = self.record.attempts[-1]
        attempt.started, attempt.finished, attempt.ended = as_time(0), as_time(after_s), "failed"
        attempt.blame, attempt.suspect, attempt.signature = blame, on, signature
        self.plan(then or healthy())
        return self

    @property
    def hosts(self):
        return [" ".join(attempt.hosts) for attempt in self.record.attempts]

    @property
    def blames(self):
        return [attempt.blame for attempt in self.record.attempts]

    @property
    def left_out(self):
        return {item.host: item.reason for item in self.record.left_out}


def test_a_bad_host_costs_a_spare_and_no_restart_whatever_the_logs_say():
    job = Job(restarts=0).fails("program", on="h1", signature="ValueError", then=with_a_slow_nic("h2"))
    assert (job.hosts, job.blames, job.left_out) == (["h1 h2 h3", "h1 h4 h3"], ["host", None], {"h2": "bad"})
    assert job.record.attempts[0].evidence[0].startswith("h2: rail.slow bnxt_re1")


def test_a_bad_host_stays_out_when_it_passes_later():
    job = Job().fails(then=with_a_slow_nic("h2")).fails(then=with_a_slow_nic("h3"))
    assert job.hosts[-1] == "h1 h4 h5"


def test_a_bad_spare_does_not_make_a_restart_free():
    job = Job(restarts=0).fails(then=with_a_slow_nic("h5"))
    assert (job.end.code, job.blames) == (1, ["unknown"])


def test_too_few_hosts_end_the_job():
    job = Job(needed=5).fails(then=with_a_slow_nic("h2"))
    assert job.end.code == 1
    assert job.end.result == "Too few good hosts are left: the job needs 5, and 4 hosts can be used. Left out: h2."


def test_failures_that_nothing_explains_use_the_restarts():
    job = Job(restarts=2).fails().fails().fails()
    assert (job.end.code, job.hosts, job.left_out) == (1, ["h1 h2 h3"] * 3, {})


def test_the_same_early_failure_on_all_hosts_is_the_programs():
    job = Job().fails("program", signature="ValueError").fails("program", signature="ValueError")
    assert (job.end.code, job.hosts, job.blames) == (3, ["h1 h2 h3"] * 2, ["program"] * 2)


@pytest.mark.parametrize("second", [{"signature": "KeyError"}, {"signature": "ValueError", "after_s": 7200}])
def test_another_failure_or_a_late_one_starts_again(second):
    assert not Job().fails("program", signature="ValueError").fails("program", **second).end


def test_the_programs_error_with_no_restart_left_is_still_the_programs():
    assert Job(restarts=0).fails("program", on="h2", signature="ValueError").end.code == 3


def test_an_exception_that_follows_its_rank_is_the_programs():
    job = Job().fails("program", on="h2", signature="ValueError")
    job.fails("program", on=job.record.attempts[-1].hosts[1], signature="ValueError")
    assert (job.end.code, len(job.hosts), job.left_out, job.record.times_named) == (3, 2, {}, {})


def test_an_exit_without_a_word_that_follows_its_rank_takes_two_attempts():
    job = Job()
    for __ in range(2):
        job.fails(on=job.record.attempts[-1].hosts[1], signature="The command exited with code 1")
    assert job.hosts == ["h1 h2 h3", "h1 h3 h2"]
    assert (job.end.code, job.left_out, job.record.times_named) == (3, {}, {})


@pytest.mark.parametrize(("blame", "signature"), [("unknown", "SIGSEGV"), ("unknown", None), ("program", "OSError")])
def test_a_late_failure_that_follows_its_rank_uses_the_restarts_and_costs_no_host(blame, signature):
    job = Job(restarts=4)
    for __ in range(5):
        job.fails(blame, on=job.record.attempts[-1].hosts[0], signature=signature, after_s=2400)
        assert job.left_out == {}
    assert job.hosts == ["h1 h2 h3"] + ["h2 h1 h3"] * 4
    assert (job.end.code, job.blames, job.record.times_named) == (3, ["program"] * 5, {})
    assert "No restart is left" in job.end.result


def test_a_failure_that_follows_one_rank_does_not_excuse_a_host_that_had_it_on_others():
    job = Job()
    for host in ("h2", "h2", "h1", "h3"):
        job.fails(on=host, signature="SIGSEGV", after_s=2400)
    assert (job.left_out, job.record.times_named) == ({"h2": "named"}, {"h2": 2})


@pytest.mark.parametrize("blame", ["program", "unknown"])
@pytest.mark.parametrize("after_s", [60, 2400])
def test_a_failure_that_follows_its_host_is_the_hosts(blame, after_s):
    job = Job()
    for __ in range(2):
        job.fails(blame, on="h2", signature="OSError", after_s=after_s)
    assert (job.hosts, job.left_out) == (["h1 h2 h3", "h1 h3 h2", "h1 h3 h4"], {"h2": "named"})


def test_an_exception_on_a_jobs_only_host_is_the_programs():
    job = Job(needed=1).fails("program", on="h1", signature="OSError").fails("program", on="h1", signature="OSError")
    assert (job.end.code, job.left_out) == (3, {})


@pytest.mark.parametrize("after_s", [60, 7200])
def test_a_host_that_is_named_twice_is_swapped(after_s):
    job = Job(restarts=1)
    for __ in range(2):
        job.fails("host", on="h2", signature="SIGSEGV", after_s=after_s)
    assert (job.hosts, job.left_out) == (["h1 h2 h3", "h1 h2 h3", "h1 h4 h3"], {"h2": "named"})


def test_a_swapped_host_is_no_longer_suspected_when_its_spare_fails_alike():
    job = Job()
    for host in ("h2", "h2", "h4"):
        job.fails(on=host, signature="SIGSEGV")
    assert (job.end.code, job.blames, job.left_out, job.record.times_named) == (3, ["program"] * 3, {}, {})


def test_what_triage_puts_on_hosts_never_becomes_the_programs():
    assert not Job().fails("host", on="h2", signature="ECC").fails("host", on="h3", signature="ECC").end


def test_a_named_host_that_then_tests_bad_is_recorded_as_bad():
    job = Job().fails(on="h2").fails(on="h2").fails(then=with_a_slow_nic("h2"))
    assert job.left_out == {"h2": "bad"}


def test_hosts_that_come_back_and_fail_again_do_not_restart_the_job_for_ever():
    job = Job(restarts=0, needed=4, report=with_a_slow_nic("h5"))
    for host in ("h2", "h5", "h2"):
        job.record.left_out.clear()  # as the second chance of a lost host does
        job.fails(then=with_a_slow_nic(host))
    assert job.end.code == 1


def test_without_a_spare_a_named_host_stays_and_the_restarts_are_used():
    job = Job(needed=5, restarts=2)
    for __ in range(3):
        job.fails("host", on="h2", signature="SIGSEGV")
    assert (job.end.code, len(set(job.hosts)), job.blames) == (1, 1, ["host"] * 3)


def test_what_other_jobs_have_named_is_chosen_last_and_counts():
    assert Job(named=["h2"]).hosts == ["h1 h3 h4"]
    job = Job(named=HOSTS).fails("host", on="h2")
    assert job.hosts == ["h1 h2 h3", "h1 h4 h3"]


def test_a_failed_leaf_is_avoided_and_nobody_is_blamed():
    job = Job(restarts=0).fails(then=with_a_failed_leaf("h1", "h2"))
    assert (job.hosts, job.blames, job.left_out) == (["h1 h2 h3", "h4 h5 h3"], ["unknown", None], {})
    assert job.record.attempts[0].evidence == ["switch.failed: Traffic through leaf1 is lost."]


def test_leaves_that_fail_by_turns_do_not_restart_the_job_for_ever():
    job = Job(restarts=0)
    for hosts in (("h1", "h2"), ("h4", "h5"), ("h1", "h2")):
        job.fails(then=with_a_failed_leaf(*hosts))
    assert job.end.code == 1


def test_a_failed_rail_ends_the_job_and_nobody_is_blamed():
    fabric = Fabric()
    for host in HOSTS:
        fabric.set_nic(host, "bnxt_re1", 0)
    job = Job().fails(then=simulated_run(HOSTS, fabric, min_good=3))
    assert (job.end.code, job.left_out) == (1, {})
    assert "No host is blamed for this: rail.failed" in job.end.result


@pytest.mark.parametrize(
    ("needed", "in_the_domain", "sees_traffic"),
    [(1, [], False), (3, HOSTS, False), (5, HOSTS[:4], True), (3, [], True)],
    ids=["one host", "one NVLink domain", "a host outside it", "no domain"],
)
def test_the_guard_says_where_it_cannot_see_the_traffic(monkeypatch, needed, in_the_domain, sees_traffic):
    places = {host: Place({}, nvlink_domain="rack" if host in in_the_domain else None) for host in HOSTS}
    monkeypatch.setattr(planning_module, "topology_of", lambda reports: Topology(places, ()))
    job = Job(needed=needed)
    assert sum("--stall-s does not apply" in line for line in job.said) == (not sees_traffic)
    assert job.record.attempts[0].sees_traffic == sees_traffic


def stored(record, reports):
    folder = reports / f"job-{record.job}"
    folder.mkdir()
    Book(Orders((), {}, 600, record.job, str(folder), "", {}, ""), record, None).save()
    return folder


def test_the_record_opens_again_and_later_jobs_read_whom_it_named(tmp_path):
    record = Job().fails("host", on="h2").record
    folder = stored(record, tmp_path)
    assert Record.load(folder) == Record.load(tmp_path) == record
    (tmp_path / "job-1").mkdir()
    (tmp_path / "job-1/guard.json").write_text('{"attempts": [')
    assert named_by_other_jobs(tmp_path / "job-8") == {"h2": 1}
    assert named_by_other_jobs(folder) == {}
    os.utime(folder / "guard.json", (0, 0))
    assert named_by_other_jobs(tmp_path / "job-8") == {}


@pytest.mark.matrix
def test_the_page_shows_each_attempt_and_keeps_the_jobs_words_as_text(tmp_path):
    markup = "<img src=x onerror=document.title='run'>"
    record = Job().fails(then=with_a_slow_nic("h2")).record
    first = record.attempts[0]
    first.cause, first.traceback, first.lost_s, first.run = markup, markup, 90, str(tmp_path / "run 1")
    record.events.append(Event(now(), markup))
    folder = stored(record, tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for where in (folder, tmp_path):
            page.goto((where / "guard.html").as_uri())
            for words in (markup, "1.5 minutes", "h2: rail.slow", "The fault is in h2."):
                expect(page.locator("#attempt-1")).to_contain_text(words)
            expect(page.locator("img")).to_have_count(0)
            link = page.locator("#attempt-1 a").first.evaluate("link => link.href")
            assert link == (tmp_path / "run 1/report.html").as_uri()
