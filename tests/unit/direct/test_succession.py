"""Who leads a direct launch after its coordinator."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._direct.succession import (
    Seat,
    Succession,
    has_majority,
    successors_among,
)

FIRST, *OTHERS = (Seat(f"h{number}", f"10.0.0.{number}", 1) for number in range(1, 10))


def test_successors_are_far_apart_and_each_is_tried_once():
    succession = Succession(FIRST, successors_among(OTHERS))
    assert [seat.host for seat in iter(succession.advance, None)] == ["h2", "h9", "h6"]
    assert [seat.host for seat in succession.lost] == ["h1", "h2", "h9"]


def test_a_fault_that_kills_every_coordinator_does_not_go_through_all_hosts():
    succession = Succession(FIRST, OTHERS)
    assert len(list(iter(succession.advance, None))) == 3


@pytest.mark.parametrize(("joined", "tasks", "may_report"), [(1, 2, False), (2, 4, False), (2, 3, True)])
def test_a_host_that_is_cut_off_itself_does_not_report_on_the_others(joined, tasks, may_report):
    assert has_majority(joined, tasks) == may_report
