"""Reading payloads and their output, judging them, and tuning, in simulation."""

import copy
import random
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.program_output import (
    WrongResultsError,
    samples_in,
)
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Measurement, Member
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import whole_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._controller.inputs.validation import (
    checked_values,
    shared_values,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.planner import Investigation
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.search.tuning import Tuning
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import (
    judge_group,
    verdicts_from,
)

from generate import ROOT

HOSTS = [f"h{number}" for number in range(1, 7)]
GROUP = Group("g", tuple(map(Member, HOSTS)), gpus=True)
NEW = "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"
OLD = "#  size  count  type  redop  time  algbw  busbw  error  time  algbw  busbw  error\n"


def settings_of(**variables):
    return whole_settings({}, checked_values({f"preflight_{name}": value for name, value in variables.items()}))


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        ({"push": "nothing.bin"}, "there is no file .*nothing.bin"),
        ({"figure": "(a"}, "not a regular expression"),
        ({"figure": "speed"}, "one group"),
        ({"name": "Allreduce"}, "is taken"),
        ({"name": "other"}, "is taken by an earlier one"),
        ({"name": "../x"}, "letters, digits"),
        ({"lanuch": "mpi"}, "Did you mean 'launch'"),
        ({"limit": 3}, "no 'figure'"),
        ({"hosts": [2]}, "needs the launch ranks or mpi"),
        ({"run": None}, "no 'run'"),
    ],
)
def test_a_mistake_is_refused(payload, words):
    with pytest.raises(PreflightError, match=f"preflight_payloads: payload 2: .*{words}"):
        settings_of(payloads=[{"name": "other", "run": "true"}, {"name": "own", "run": "true", **payload}])


def test_payloads_without_their_last_letter_are_refused():
    with pytest.raises(PreflightError, match="preflight_payloads"):
        settings_of(payload=[{"name": "own", "run": "true"}])


@pytest.mark.parametrize("name", ["dcgm", "fio", "nhc", "rvs", "training"])
def test_an_example_is_valid(name):
    assert settings_of(payloads=str(ROOT / f"examples/payloads/{name}.yml")).chosen_tests[-1] == name


def test_one_declared_group_has_one_plan():
    hosts = {name: {"settings": {"group": "g", "slow_ratio": ratio}} for name, ratio in (("a", 0.8), ("b", 0.9))}
    with pytest.raises(PreflightError, match="preflight_slow_ratio must be the same in all of group g"):
        shared_values(hosts)


@pytest.mark.parametrize(
    "output",
    [
        f"{NEW} 0 0 float sum -1 9 0 0 0 9 0 0 0\n"
        " 64 16 float sum -1 10 1 2 0 9 1 7 0\n 128 32 float sum -1 10 2 4 N/A 9 1 7 N/A\n",
        f"{OLD} 64 16 float sum 10 1 2 2e-07 9 1 7 0e+00\n"
        " 128 32 float sum h:1:1 [0] NCCL INFO Launch\n 10 2 4 0 9 1 7 0\n",
        f"{OLD} 64 16 float 10 1 2 0 9 1 7 0\n 128 32 float 10 2 4 0 9 1 7 0\n",
        "[1,0]<stdout>:# size count type redop root time algbw busbw #wrong\r\n"
        "[1,0]<stdout>: 64 16 half sum -1 10 1 2 0 2026-01-01 10:00:00\r\n"
        "[1,0]<stdout>: 128 32 half sum -1 10 2 4 0\r\n",
    ],
    ids=["new", "old", "without an operation", "in place only, tagged and timed"],
)
def test_the_layouts_of_nccl_tests(output):
    assert [(item["size_bytes"], item["value"]) for item in samples_in(output, "nccl-tests")] == [(64, 2), (128, 4)]


@pytest.mark.parametrize(
    "output", [f"{NEW} 64 16 float sum -1 10 1 2 0 9 1 7 3\n", "# Out of bounds values : 2 FAILED"]
)
def test_wrong_values_of_nccl_tests(output):
    with pytest.raises(WrongResultsError):
        samples_in(output, "nccl-tests")


def test_the_last_figure_counts_and_must_be_a_number():
    assert samples_in("rate 5\nrate \x1b[1m1,234.5\x1b[0m\n", r"rate (\S+)")[0]["value"] == 1234.5
    with pytest.raises(PreflightError, match="'nan' is not a number"):
        samples_in("rate nan", r"rate (\S+)")


def findings(values, **payload):
    """A host's value is its figure, or its failure, or a list of those for its runs. A set has its worst host's."""
    settings = settings_of(payloads=[{"name": "own", "run": "x", "figure": "(.)", **payload}], tests="own")
    marks, measured = settings.payloads_by_name["own"].marks, []
    worst = max if payload.get("better") == "lower" else min
    investigation = Investigation(GROUP, settings)
    for number in range(1, 60):
        for trial in investigation.update(HOSTS, measured).next_round():
            own = [value_of(values.get(host, values["*"])) for host in trial.hosts]
            failure = next((value for value in own if isinstance(value, dict)), None)
            result = failure or {"figures": {"value": worst(own)}}
            measured.append(Measurement("own", trial.hosts, round=number, purpose=trial.purpose, **marks, **result))
    return judge_group(GROUP, settings, HOSTS, measured).findings


def value_of(given):
    if isinstance(given, list):
        return given.pop(0) if len(given) > 1 else given[0]
    return failed("exit code 1") if given is None else given


def failed(error, phase="run"):
    return {"status": "error", "phase": phase, "error": f"h3: {error}"}


def verdicts(values, **payload):
    return verdicts_from(findings(values, **payload))


@pytest.mark.parametrize("launch", ["host", "ranks"])
@pytest.mark.parametrize(
    ("values", "payload", "expected"),
    [
        ({"*": 100}, {}, {}),
        ({"*": 100, "h3": 50}, {}, {"h3": "bad"}),
        ({"*": 100, "h3": None}, {}, {"h3": "bad"}),
        ({"*": 100, "h3": 200}, {"better": "lower"}, {"h3": "bad"}),
        ({"*": 0, "h3": 2}, {"better": "lower"}, {"h3": "bad"}),
        ({"*": 100, "h3": 95}, {"limit": 98}, {"h3": "bad"}),
        ({"*": 100}, {"limit": 110}, dict.fromkeys(HOSTS, "suspect")),
        ({"*": 100}, {"limit": 90, "better": "lower"}, dict.fromkeys(HOSTS, "suspect")),
        ({"*": None}, {}, dict.fromkeys(HOSTS, "suspect")),
        ({"*": 0}, {}, dict.fromkeys(HOSTS, "suspect")),
        ({"*": 100, "h3": 0}, {}, {"h3": "bad"}),
        ({"*": 0}, {"better": "lower"}, {}),
        ({"*": 1, "h3": failed("exit code 1: cannot start the test: exit code 127")}, {}, {"h3": "bad"}),
        ({"*": 1, "h3": failed("exit code 1", "start")}, {}, {"h3": "untested"}),
        ({"*": 1, "h3": failed("exit code 127: as release 0.2.0 stored it")}, {}, {"h3": "untested"}),
    ],
)
def test_a_payload_is_judged_as_our_tests_are(launch, values, payload, expected):
    assert verdicts(values, launch=launch, **payload) == expected


@pytest.mark.parametrize(
    ("values", "payload", "expected"),
    [
        ({"*": 10, "h3": 100}, {}, {"payload.uneven"}),
        ({"*": 10, "h3": 0}, {"better": "lower"}, {"payload.uneven"}),
        ({"*": 10, "h3": 100}, {"limit": 9}, {"payload.above_peers"}),
        ({"*": 10, "h3": 100, "h4": 5}, {}, {"payload.uneven", "payload.host"}),
        ({"*": 10, "h3": [100, 100, 10]}, {}, set()),
        ({"*": 10, "h3": 11}, {}, set()),
    ],
)
@pytest.mark.parametrize("launch", [{}, {"launch": "ranks", "hosts": [1]}], ids=["host", "ranks"])
def test_a_host_far_above_the_rest_is_repeated_and_never_passes_in_silence(launch, values, payload, expected):
    assert {item.check for item in findings(copy.deepcopy(values), **payload, **launch)} == expected


def test_a_figure_of_0_is_shown_as_0():
    (found,) = findings({"*": 0, "h3": 2}, better="lower", unit="errors")
    assert found.message == "own gives 2 errors at best in 3 runs; its peers give 0 errors."


def tuned(settings, speed_of, group=GROUP):
    measured = []
    while trials := (tuning := Tuning(group, settings, measured, HOSTS)).next_round():
        (trial,) = trials
        speed = speed_of(trial.environment)
        result = {"busbw_gb_per_s": speed} if speed else {"status": "timeout"}
        read = tuple(tuning.environment(trial.environment))
        about = {"round": len(measured), "environment": trial.environment, "settings_read": read}
        measured.append(Measurement(trial.test, trial.hosts, size_bytes=2**30, **about, **result))
    return tuning


@pytest.mark.parametrize(("gain", "winners", "least"), [(0, {"current"}, 0.95), (0.05, {"v0"}, 0.95)])
def test_noise_makes_no_winner_and_hides_no_gain(gain, winners, least):
    settings = settings_of(tune=True, variants={f"v{n}": {"NCCL_MIN_NCHANNELS": n + 1} for n in range(4)})
    generator, runs = random.Random(1), 200

    def speed_of(name):
        return (1 + gain * (name == "v0")) * generator.gauss(100, 2)

    assert sum(tuned(settings, speed_of).winner in winners for _ in range(runs)) > least * runs


@pytest.mark.parametrize(("together", "winner"), [(120, "channels+qp4"), (90, "qp4"), (None, "qp4")])
def test_the_candidates_that_win_are_combined_and_confirmed(together, winner):
    variables = {
        "qp2": "NCCL_IB_QPS_PER_CONNECTION",
        "qp4": "NCCL_IB_QPS_PER_CONNECTION",
        "channels": "NCCL_MIN_NCHANNELS",
    }
    group = replace(GROUP, variants={name: {"env": {key: "4"}, "reason": ""} for name, key in variables.items()})
    speeds = {"current": 100, "qp2": 104, "qp4": 110, "channels": 106, "channels+qp4": together}
    assert tuned(settings_of(tune=True), speeds.get, group).winner == winner
