"""A log stays short, and the totals and times that it gives are near the truth."""

import itertools
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run import progress
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.progress import (
    Progress,
    ProgressBook,
    Tally,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.tuning import Tuning
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.round_progress import (
    RoundProgress,
)

from simulation import Fabric, make_group


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a minute."""
    monkeypatch.setattr(progress.time, "monotonic", itertools.count(60, 60).__next__)


def test_a_long_stage_gets_a_few_lines_that_are_spread_over_it(tmp_path, clock):
    book = ProgressBook(tmp_path)
    printed = [hour for hour in range(72) if book.takes_a_line(Progress("", "soak", hour / 72))]
    assert (printed, book.lines_left()) == ([0, 18, 36, 54], 26)


def test_a_short_stage_gets_one_line_and_news_is_never_left_out(tmp_path):
    book = ProgressBook(tmp_path)
    assert sum(book.takes_a_line(Progress("", "inspection", done / 500)) for done in range(501)) == 1
    assert all(book.takes_a_line(Progress("h1 is lost")) for _ in range(40))


def test_the_time_left_follows_the_rate_after_the_first_wave():
    """On a shared folder, the first hosts wait for the build, and the rest find it done."""
    building = Tally(hosts=105, usual_s=300, begun=5, began_s=1000)
    assert building.progress("venv", 1060).text == ("preparing the venv on 105 hosts; a build has roughly 4 min left")
    assert building.progress("venv", 1420).text.endswith("7 min so far, longer than usual")
    reusing = Tally(hosts=105, usual_s=300, begun=20, done=15, began_s=1000, first_done_s=1420, first_wave=5)
    assert reusing.progress("venv", 1430).text == "preparing the venv on 105 hosts; 15 done; about 1 min 30 s left"


def lines_of_a_healthy_run(hosts, level):
    group, settings, fabric = make_group(hosts, gpus=True), Settings(level=level), Fabric(noise=0.0)
    switches = dict.fromkeys(member.name for member in group.members)
    investigation, rounds, measured = Investigation(group, settings), RoundProgress(group, settings), []
    for number in itertools.count(1):
        trials = investigation.update(switches, measured).next_round()
        if not trials:
            return
        yield rounds.of_a_round(number, trials, now_s=10 * number)["text"]
        fabric.begin_round(trials, group, switches)
        measured += [item for trial in trials for item in fabric.measure(trial, number, group, switches)]


@pytest.mark.parametrize(("hosts", "level"), [(1, "quick"), (8, "quick"), (2, "full"), (8, "full")])
def test_the_first_estimate_of_the_rounds_is_near_and_the_last_is_right(hosts, level):
    lines = list(lines_of_a_healthy_run(hosts, level))
    first_estimate = int(lines[0].partition(":")[0].split()[-1])
    assert first_estimate == pytest.approx(len(lines), rel=0.35)
    assert lines[-1].startswith(f"round {len(lines)} of about {len(lines)}: ")
    assert hosts == 1 or lines[-1].endswith("; about 10 s left")


def test_tuning_counts_its_test_runs_and_shows_each_variants_speed():
    group, fabric = make_group(2), Fabric(noise=0.0)
    settings = Settings(tune=True, variants={"a": {"A": "1"}, "b": {"B": "1"}})
    switches = dict.fromkeys(member.name for member in group.members)
    rounds, measured, lines = RoundProgress(group, settings), [], []
    for number in itertools.count(1):
        tuning = Tuning(group, settings, measured, list(switches))
        if not (trials := tuning.next_round()):
            break
        lines.append(rounds.of_tuning(tuning, trials, now_s=9 * number)["text"])
        fabric.begin_round(trials, group, switches)
        measured += [
            replace(item, environment=trials[0].environment)
            for item in fabric.measure(trials[0], number, group, switches)
        ]
    assert [line.partition(":")[0] for line in lines] == [f"tuning, test run {n} of at least 12" for n in range(1, 13)]
    assert ("(so far " in lines[3], lines[2].endswith("; about 1 min 30 s left")) == (True, True)
