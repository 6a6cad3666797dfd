"""What a run on GPUs may cost, and the limits that a healthy cluster must not fail on."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core import communicator
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.benchmarks.sizing import MESSAGES

from simulation import Fabric, make_group, simulate

MIB = 2**20
SIZES = [*range(2, 41), 64, 65, 129]


class Scaled(Fabric):
    """Multiplies some tests' figures: by a number, or by a function of the number of hosts."""

    def __init__(self, **factors):
        super().__init__()
        self._factors = factors

    def measure(self, trial, *arguments):
        factor = self._factors.get(trial.test, 1)
        factor = factor(len(trial.hosts)) if callable(factor) else factor
        records = super().measure(trial, *arguments)
        return [self._scaled(item, factor) for item in records]

    @staticmethod
    def _scaled(item, factor):
        figures = item.figures and {name: value * factor for name, value in item.figures.items()}
        return replace(item, busbw_gb_per_s=item.busbw_gb_per_s and item.busbw_gb_per_s * factor, figures=figures)


@pytest.mark.parametrize("hosts_a_switch", [None, 1, 3, 16])
@pytest.mark.parametrize("rail_share", [1, 0.28])
def test_quick_takes_at_most_eight_rounds_on_eight_gpus_and_rails(hosts_a_switch, rail_share):
    for hosts in SIZES:
        switches = hosts_a_switch and {f"h{n + 1}": f"leaf{n // hosts_a_switch}" for n in range(hosts)}
        group = make_group(hosts, 8, gpus=True, switches=switches)
        result = simulate(group, Scaled(rail=rail_share), tests=())
        assert (result.not_good, result.failures) == ({}, []), hosts
        assert len(result.rounds) <= 8, (hosts, [trials[0].test for trials in result.rounds])


@pytest.mark.parametrize(("gpus", "rails"), [(True, 1), (True, 2), (True, 4), (False, 2), (False, 8)])
def test_quick_takes_at_most_eight_rounds_on_smaller_hosts(gpus, rails):
    for hosts in SIZES:
        assert len(simulate(make_group(hosts, rails, gpus=gpus), Fabric(), tests=()).rounds) <= 8, hosts


def test_all_rails_of_a_host_run_in_one_round():
    rounds = simulate(make_group(8, 8, gpus=True), Fabric(), tests=()).rounds
    assert [len(trials) for trials in rounds if trials[0].rail] == [8 * 4]


def test_where_all_rails_send_slowly_the_all_reduce_decides():
    group = make_group(8, 8, gpus=True)
    only_sends = simulate(group, Scaled(rail=13 / 46), tests=())
    assert (only_sends.failures, {item.check for item in only_sends.findings}) == ([], {"rail.below_rate"})
    across = Scaled(rail=13 / 46, allreduce=lambda hosts: 1 if hosts == 1 else 13 / 46)
    assert {check for check, *_ in simulate(group, across, tests=()).failures} == {"rail.failed"}


def test_a_slow_nic_is_still_named_among_rails_that_all_send_slowly():
    fabric = Scaled(rail=13 / 46).set_nic("h5", "r2", 0.6)
    assert simulate(make_group(8, 8, gpus=True), fabric, tests=()).failures == [("rail.slow", "r2", "h5")]


def test_a_data_sheets_peak_fails_no_cluster():
    group = make_group(4, 8, gpus=True, gpu_limits={"memory": 16000})
    findings = simulate(group, Fabric(), tests=("memory",)).findings
    assert [(item.check, item.severity) for item in findings] == [("gpu.below_model", "warn")]


@pytest.mark.parametrize("phase", ["small message", "large message", "first operation"])
def test_a_first_operation_has_as_long_as_connecting_and_a_retry_twice_that(phase):
    def deadline_s(phase, **options):
        return Settings().phase_timeout_s(phase, gpus=True, ranks=128, size_bytes=256 * MIB, **options)

    assert deadline_s(phase) == deadline_s("init") > 60
    assert deadline_s(phase, retry=True) == 2 * deadline_s("init")


def test_min_ctas_alone_gets_a_maximum_and_the_users_own_stays():
    assert communicator.options_for(SPECS["allreduce"], {"min_ctas": 32})["max_ctas"] >= 32
    assert communicator.options_for(SPECS["allreduce"], {"min_ctas": 2, "max_ctas": 4})["max_ctas"] == 4


@pytest.mark.parametrize(("gb_per_s", "size_mib", "most_looks"), [(46, 256, 1), (1.2, 128, 2), (0.012, 2, 1)])
def test_a_trial_shrinks_only_on_a_slow_link(gb_per_s, size_mib, most_looks):
    looks = []

    def seconds_at(size_bytes):
        looks.append(size_bytes)
        return size_bytes / gb_per_s / 1e9

    assert MESSAGES.climb(256 * MIB, seconds_at) == size_mib * MIB
    assert len(looks) <= most_looks
