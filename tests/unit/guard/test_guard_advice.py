"""The commands that the guard prints at its end."""

import shlex

import pytest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.loop.advice import how_to_drain
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.options import read_guard_options
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.orders import Orders
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._guard.record import LeftOut, Record, now


@pytest.mark.parametrize(("flags", "shares"), [(["--drain-share", "0.5"], ["preflight_drain_share=0.5"]), ([], [])])
def test_each_drain_command_has_the_share_that_the_run_was_given(flags, shares):
    values = read_guard_options([*flags, "--", "train"]).values
    orders = Orders(("train",), values, 600, "7", "/reports/job-7", "", {}, "")
    left_out = [LeftOut("h1", "bad", "", "/reports/run"), LeftOut("h2", "lost", ""), LeftOut("h3", "named", "")]
    lines = list(how_to_drain(Record("7", ["train"], [], 1, 0, 600, now(), left_out=left_out), orders))
    assert [[word for word in shlex.split(line) if "drain_share" in word] for line in lines] == [shares] * 3
    assert "preflight_report=/reports/run" in shlex.split(lines[0])
    assert {"preflight_report_dir=/reports", "preflight_nodes=h2"} <= set(shlex.split(lines[1]))
