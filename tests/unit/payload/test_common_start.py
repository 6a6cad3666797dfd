"""What the leader tells its runners in a turn."""

import asyncio
import time
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Trial
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.turns import Transfer
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination import turn_taking
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.trial_control import TrialControl


def test_each_host_gets_one_order_with_the_same_start_and_length(monkeypatch):
    hosts, told, clock_s = [f"h{number}" for number in range(40)], [], [0.0]
    monkeypatch.setattr(turn_taking, "time", Mock(time, monotonic=lambda: clock_s[0]))

    def channel_to(host):
        def send(kind, **details):
            told.append((host, clock_s[0] + details["wait_s"], details))
            clock_s[0] += 90e-6

        return Mock(send=send)

    trials = [Trial("rail", pair, (1,), f"rail{rail}") for pair in zip(hosts[::2], hosts[1::2]) for rail in range(8)]
    controls = [
        Mock(TrialControl, trial=trial, number=number, stays_connected=True, failure=None, turn_s=0.05)
        for number, trial in enumerate(trials)
    ]
    controls[0].turn_s = 0.5  # a slow pair
    turns = Mock(next_turn=Mock(side_effect=[[Transfer(trial, trial.hosts[1:]) for trial in trials], []]))
    roster = Mock(joined={host: channel_to(host) for host in hosts})
    asyncio.run(turn_taking.TurnTaking(roster, turns, controls, own_host="h0").run())

    assert [host for host, _, _ in told] == [*hosts[1:], "h0"]
    assert [start_s for _, start_s, _ in told] == pytest.approx([told[0][1]] * len(hosts))
    assert all(order["wait_s"] > 0 and order["turn_s"] == 0.05 for _, _, order in told)
    assert told[0][2]["transfers"] == [{"number": number, "senders": [1]} for number in range(8)]
