"""Variants, figures and environments: nothing that a benchmark measures is dropped or passed unjudged."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Measurement
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import Settings, _whole_settings
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.spec import Figure
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import SPECS
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.afterwards.rejudge import rejudge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import judge_group
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.samples import merge
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.history.summary import read_history

from simulation import Fabric, make_group, simulate
from simulation.cluster import simulated_report
from unit.report.test_stored_runs import store

BLANK = Measurement("allgather", ("h1", "h2"))
SAMPLE = {"size_bytes": 8, "time_s": 1.0, "busbw_gb_per_s": 2.0}
GPU = "0000:34:00.0"


class InVariants(Fabric):
    """Every trial measures `fast`, and `slow` at a tenth of that. A host in `lagging` lags in `slow` alone."""

    lagging = ()

    def measure(self, trial, *rest):
        share = 0.001 if set(self.lagging) & set(trial.hosts) else 0.1
        records = []
        for item in super().measure(trial, *rest):
            records.append(replace(item, variant="fast"))
            records.append(replace(item, variant="slow", busbw_gb_per_s=item.busbw_gb_per_s * share))
        return records


@pytest.mark.parametrize("test", ["allgather", "p2p", "rail"])
def test_each_variant_is_judged_and_only_against_its_like(test):
    fabric, group = InVariants(), make_group(6, rail_gbps=None)
    assert simulate(group, fabric, tests=(test,)).findings == []
    fabric.lagging = ["h4"]
    assert simulate(group, fabric, tests=(test,)).not_good == {"h4": "bad"}


def test_a_figure_that_only_the_benchmark_knows_is_kept_as_the_mean_of_the_ranks():
    (merged,) = merge(BLANK, [{**SAMPLE, "jitter_us": 2}, {**SAMPLE, "jitter_us": 4}])
    assert (merged.status, merged.figures) == ("ok", {"jitter_us": 3})


@pytest.mark.parametrize(
    ("samples", "said"),
    [
        ([{"size_bytes": 8, "busbw": 2.0}], "gave no 'busbw_gb_per_s'"),
        ([{**SAMPLE, "colour": "red"}], "'colour' is not a number"),
        ([], "no sample"),
    ],
)
def test_a_mistake_in_a_benchmark_is_an_error_that_names_it(samples, said):
    (merged,) = merge(BLANK, samples)
    assert merged.status == "error"
    assert said in merged.error


def test_a_trial_under_another_environment_neither_clears_nor_convicts():
    group, settings, names = make_group(4), Settings(tests=("rail",)), {"h1", "h2", "h3", "h4"}
    healthy = simulate(group, Fabric(), tests=("rail",)).measurements
    broken = simulate(group, Fabric().set_nic("h2", "r0", 0), tests=("rail",)).measurements

    def checks(own, other):
        tried = [replace(item, environment="trial", round=item.round + 50) for item in other]
        return {item.check for item in judge_group(group, settings, names, own + tried).findings}

    assert checks(healthy, broken) == set()
    assert checks([], healthy) == {"run.incomplete"}


class InMicroseconds(Fabric):
    def measure(self, trial, *rest):
        return [
            replace(item, tflops=None, figures={"wait_us": 7000 / item.tflops})
            for item in super().measure(trial, *rest)
        ]


@pytest.fixture
def waits(monkeypatch):
    """In the place of `gemm`, a device test whose figure is its own, and better when lower."""
    figure = Figure("wait_us", "µs", lower_is_better=True)
    monkeypatch.setitem(SPECS, "gemm", replace(SPECS["gemm"], figure=figure, variants=(), metric=None))

    def report(day, share):
        return simulated_report(3, InMicroseconds(gpus={("h2", GPU): share}), day=day, tests="gemm")

    _whole_settings.cache_clear()  # settings remember their tests' specs
    yield report
    _whole_settings.cache_clear()


def test_a_device_whose_figure_is_higher_is_the_slow_one(waits):
    assert waits(1, 1.1)["passed"]
    (found,) = waits(1, 0.5)["hosts"]["h2"]["findings"]
    assert found["message"] == f"GPU {GPU} reaches 20 µs at best in 3 tests; its peers reach 10."


def test_the_baseline_and_the_history_know_which_way_is_better(tmp_path, waits):
    first, *_, last = (store(tmp_path, waits(day, share)) for day, share in enumerate((1, 0.95, 0.9, 0.86), 1))
    falling = [item for item in read_history(tmp_path).trends() if item["of"] == f"h2 {GPU}"]
    assert [(item["test"], round(item["change"], 2)) for item in falling] == [("gemm, µs", 0.16)]
    worse, folder = rejudge(last, {"preflight_baseline": str(first), "preflight_baseline_ratio": 0.9})
    assert "reaches 11.6 µs, 116% of its 10 µs" in worse.hosts["h2"].findings[0].message
    assert f'device="{GPU}",variant="",unit="µs"}} 11.6' in (folder / "metrics.prom").read_text()
    better, _ = rejudge(first, {"preflight_baseline": str(last), "preflight_baseline_ratio": 0.9})
    assert better.hosts["h2"].findings == []
