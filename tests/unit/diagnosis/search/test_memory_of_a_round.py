"""A large round holds much memory, and the garbage collector may not run again before the next one."""

import weakref

from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import (
    Measurement,
    Trial,
    without_collecting,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.turns import Turns


def test_a_round_that_is_over_is_freed_without_the_garbage_collector():
    trial = Trial("allreduce", ("h1", "h2"), (2**28,))
    with without_collecting():
        turns = Turns([trial], SPECS)
        while transfers := turns.next_turn():
            turns.take(transfers[0], [Measurement(trial.test, trial.hosts, size_bytes=2**28, busbw_gb_per_s=40.0)])
        assert [item.busbw_gb_per_s for item in turns.measurements()] == [40.0]
        still_there = weakref.ref(turns)
        del turns
        assert still_there() is None
