"""What a run has borrowed is given back however the run ends, or else somebody hears of it."""

import os
import subprocess
import time
from contextlib import contextmanager

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards import loans
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run import janitor
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.run.janitor import (
    Duty,
    janitors_failures,
    lock_while_running,
    start_janitor,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._schedulers.cluster import Loan

from unit.scheduling import MadeUpCluster, mark_of

DUTY = Duty("drain h3 again")


@contextmanager
def controller():
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def soon(is_so):
    deadline = time.monotonic() + 20
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_so()


def test_a_janitor_cleans_up_after_a_killed_controller_unless_it_was_dismissed(tmp_path):
    with controller() as pid:
        os.unlink(start_janitor(pid, (tmp_path / "dismissed").touch, tmp_path, DUTY))
        start_janitor(pid, (tmp_path / "cleaned").touch, tmp_path, DUTY)
        assert list(janitors_failures(tmp_path)) == []
    assert soon(lambda: [path.name for path in tmp_path.iterdir()] == ["cleaned"])


def test_a_failure_is_told_while_the_janitor_tries_again_and_no_longer_once_it_succeeds(tmp_path, monkeypatch):
    monkeypatch.setattr(janitor, "_BETWEEN_TRIES_S", 0.3)

    def clean_up():
        if not (tmp_path / "up").exists():
            raise PreflightError("Unable to contact slurm controller")

    with controller() as pid:
        start_janitor(pid, clean_up, tmp_path, DUTY)
    (failure,) = soon(lambda: list(janitors_failures(tmp_path)))
    assert failure.sentence().endswith(
        "could not drain h3 again: Unable to contact slurm controller. We are still trying."
    )
    (tmp_path / "up").touch()
    assert soon(lambda: not list(janitors_failures(tmp_path)))


def test_the_next_run_does_what_a_killed_janitor_has_left(tmp_path, monkeypatch):
    cluster, loan, given_back = MadeUpCluster(), Loan("job", {"h3": mark_of("gpu.ecc")}, ("h1",), False), []
    cluster.give_back = lambda loan: os._exit(1)
    with controller() as pid:
        loans.borrow(cluster, loan, 60, pid, tmp_path)
        assert list(loans.give_back_for_janitors(tmp_path)) == []  # that run is still going
    (failure,) = soon(lambda: list(janitors_failures(tmp_path)))
    assert "give h1 and h3 back to Slurm with h3 still drained: the process" in failure.sentence()
    cluster.give_back = given_back.append
    monkeypatch.setattr(loans, "scheduler_named", lambda name: cluster)
    assert len(list(loans.give_back_for_janitors(tmp_path))) == 1
    assert (given_back, list(tmp_path.iterdir())) == ([loan], [])


def test_a_lock_lasts_as_long_as_its_controller(tmp_path):
    with controller() as second:
        with controller() as first:
            assert [lock_while_running(pid, tmp_path / "lock") for pid in (first, second)] == [True, False]
        taken = []
        assert soon(lambda: any(taken) or taken.append(lock_while_running(second, tmp_path / "lock")))
