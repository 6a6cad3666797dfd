"""The speed of a stream. Its link carries 100 steps a second, and the turn lasts 0.16 s."""

import random

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.benchmarks.arrivals import steps_per_s

TURN_S = 0.16
STEADY_S = [0.01 * step for step in range(1, 21)]


def noted_late(arrivals_s, from_s, until_s):
    """The receiver does not run between these times, while its socket goes on taking data."""
    return [until_s if from_s <= at_s < until_s else at_s for at_s in arrivals_s]


def test_the_burst_of_an_idle_link_is_left_out():
    assert steps_per_s([0.0001, 0.0002, 0.0003, *STEADY_S], TURN_S) == pytest.approx(100, rel=0.01)


def test_a_sender_that_starts_a_moment_late_is_no_slower():
    assert steps_per_s([at_s + 0.0015 for at_s in STEADY_S], TURN_S) == pytest.approx(100)


def test_what_arrives_after_the_others_have_stopped_is_not_timed():
    free_network_s = [0.171 + 0.001 * step for step in range(8)]
    assert steps_per_s([*STEADY_S[:17], *free_network_s], TURN_S) == pytest.approx(100)


def test_a_busy_receiver_never_makes_its_link_look_faster():
    chance, speeds = random.Random(1), []
    for _ in range(2000):
        arrivals_s = STEADY_S
        for _ in range(2):
            from_s = chance.uniform(-0.02, TURN_S)
            arrivals_s = noted_late(arrivals_s, from_s, from_s + chance.uniform(0, 0.04))
        speeds.append(steps_per_s(arrivals_s, TURN_S))
    assert max(speeds) < 102
    assert sorted(speeds)[200] == pytest.approx(100)


def test_a_stall_in_the_middle_counts():
    stalled_s = [at_s + 0.06 * (at_s > 0.055) for at_s in STEADY_S]
    assert steps_per_s(stalled_s, TURN_S) < 60


@pytest.mark.parametrize("arrivals_s", [[0.4, 0.8, 1.2], [0.4, 0.4001, 0.4002]], ids=["slow", "stalled"])
def test_a_first_step_that_outlasts_the_turn_is_timed_from_the_start(arrivals_s):
    assert steps_per_s(arrivals_s, TURN_S) == pytest.approx(2.5)
